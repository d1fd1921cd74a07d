"""chatomon in Google ADK."""

from collections.abc import AsyncIterator
from typing import Any

from google.adk.agents import LlmAgent
from google.adk.agents.run_config import RunConfig, StreamingMode
from google.adk.apps import App
from google.adk.events import Event
from google.adk.models import BaseLlm, LlmRequest, LlmResponse
from google.adk.runners import InMemoryRunner
from google.genai import types

from benchmarks.subjects import atoms
from benchmarks.subjects.base import INSTRUCTIONS, Bot, History
from chatomon.connectors.adk import ADKConnector

SESSION = {"user_id": "kim", "session_id": "chat"}
USAGE = types.GenerateContentResponseUsageMetadata(prompt_token_count=1, candidates_token_count=1)


def content(role: str, text: str) -> types.Content:
    return types.Content(role="user" if role == "user" else "model", parts=[types.Part(text=text)])


class FakeLlm(BaseLlm):
    script: Any

    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncIterator[LlmResponse]:
        self.script.hear(llm_request.contents, lambda _: llm_request.model_dump_json(fallback=repr))
        if self.script.wants_tool():
            call = types.Part.from_function_call(name="refund", args={})
            whole = types.Content(role="model", parts=[call])
        elif stream:
            async for chunk in self.script.stream():
                yield LlmResponse(content=content("model", chunk), partial=True)
            whole = content("model", self.script.text())
        else:
            whole = content("model", await self.script.reply())
        yield LlmResponse(content=whole, usage_metadata=USAGE)


class Subject(Bot):
    features = frozenset({"store", "tools", "mask", "judge"})
    judgements = atoms.JUDGEMENTS

    def build(self) -> None:
        llm = FakeLlm(model="fake", script=self.model)
        options = {"tools": self.model.tools()}
        if self.guards:
            app = atoms.build(self.guards, ADKConnector(llm, **options))
        else:
            agent = LlmAgent(name="bot", model=llm, instruction=INSTRUCTIONS, **options)
            app = App(name="bot", root_agent=agent)
        self.runner = InMemoryRunner(app=app)

    async def begin(self, stored: History = (), passed: History = ()) -> None:
        sessions = self.runner.session_service
        await sessions.delete_session(app_name="bot", **SESSION)
        session = await sessions.create_session(app_name="bot", **SESSION)
        for role, text in stored:
            event = Event(author="user" if role == "user" else "bot", content=content(role, text))
            await sessions.append_event(session, event)

    async def send(self, text: str) -> Any:
        events = self.runner.run_async(new_message=content("user", text), **SESSION)
        return [event.content.parts[0].text async for event in events if event.content][-1]

    async def stream(self, text: str) -> AsyncIterator[str]:
        config, streamed = RunConfig(streaming_mode=StreamingMode.SSE), False
        async for event in self.runner.run_async(
            new_message=content("user", text), run_config=config, **SESSION
        ):
            # The last event repeats the partial ones, if there were any.
            if event.content and (event.partial or not streamed):
                streamed = True
                yield event.content.parts[0].text

    async def store(self) -> str:
        session = await self.runner.session_service.get_session(app_name="bot", **SESSION)
        return session.model_dump_json()
