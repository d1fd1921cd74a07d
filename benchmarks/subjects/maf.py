"""chatomon in Microsoft Agent Framework."""

from collections.abc import AsyncIterator
from typing import Any

import agent_framework as maf
from agent_framework.observability import ChatTelemetryLayer

from benchmarks.subjects import atoms
from benchmarks.subjects.base import INSTRUCTIONS, Bot, History, Model
from chatomon.connectors.maf import MAFConnector


class FakeClient(
    maf.FunctionInvocationLayer, maf.ChatMiddlewareLayer, ChatTelemetryLayer, maf.BaseChatClient
):
    """Has the layers of the framework's own clients."""

    def __init__(self, script: Model) -> None:
        super().__init__()
        self.script = script

    def _inner_get_response(self, *, messages: Any, stream: bool, options: Any, **_: Any) -> Any:
        self.script.hear(messages, lambda heard: repr([options, *(m.text for m in heard)]))
        return self._build_response_stream(self._updates()) if stream else self._response()

    async def _response(self) -> maf.ChatResponse:
        if self.script.wants_tool():
            content = maf.Content.from_function_call("1", "refund", arguments="{}")
        else:
            content = maf.Content.from_text(await self.script.reply())
        return maf.ChatResponse(messages=maf.Message("assistant", [content]))

    async def _updates(self) -> AsyncIterator[maf.ChatResponseUpdate]:
        async for chunk in self.script.stream():
            yield maf.ChatResponseUpdate(contents=[maf.Content.from_text(chunk)], role="assistant")


def messages(history: History) -> list[maf.Message]:
    return [maf.Message(role, [text]) for role, text in history]


class Subject(Bot):
    features = frozenset({"store", "passed", "tools", "mask", "judge"})
    judgements = atoms.JUDGEMENTS

    def build(self) -> None:
        client = FakeClient(self.model)
        options: dict[str, Any] = {"tools": self.model.tools()}
        if self.guards:
            self.agent = atoms.build(self.guards, MAFConnector(client, **options))
        else:
            self.agent = maf.Agent(client, INSTRUCTIONS, name="bot", **options)

    async def begin(self, stored: History = (), passed: History = ()) -> None:
        self.passed, self.session = messages(passed), None if passed else maf.AgentSession()
        if stored:
            self.session.state["in_memory"] = {"messages": messages(stored)}

    async def send(self, text: str) -> Any:
        response = await self.agent.run([*self.passed, text], session=self.session)
        return response.text

    async def stream(self, text: str) -> AsyncIterator[str]:
        async for update in self.agent.run(text, session=self.session, stream=True):
            yield update.text

    async def store(self) -> str:
        return repr(self.session.to_dict())
