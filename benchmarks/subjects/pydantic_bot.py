"""A PydanticAI agent, which chatomon and two peers each guard in their own way."""

from collections.abc import AsyncIterator
from typing import Any

from pydantic_ai import Agent
from pydantic_ai import messages as native
from pydantic_ai.models.function import AgentInfo, FunctionModel

from benchmarks.subjects.base import INSTRUCTIONS, Bot, History


def as_native(history: History) -> list[native.ModelMessage]:
    return [
        native.ModelRequest([native.UserPromptPart(text)], conversation_id="chat")
        if role == "user"
        else native.ModelResponse([native.TextPart(text)], conversation_id="chat")
        for role, text in history
    ]


def text_in(event: object) -> str:
    """The text that an event of a stream adds. Peers' environments lack the connector's twin."""
    match event:
        case native.PartStartEvent(part=native.TextPart(content=text)):
            return text
        case native.PartDeltaEvent(delta=native.TextPartDelta(content_delta=text)):
            return text
    return ""


class PydanticBot(Bot):
    """PydanticAI has no store: what stands for one is `all_messages()` of the last result."""

    def native_model(self) -> FunctionModel:
        model = self.model

        async def reply(messages: list[Any], info: AgentInfo) -> native.ModelResponse:
            model.hear(messages)
            if model.wants_tool():
                return native.ModelResponse([native.ToolCallPart("refund", {})])
            return native.ModelResponse([native.TextPart(await model.reply())])

        def stream(messages: list[Any], info: AgentInfo) -> AsyncIterator[str]:
            model.hear(messages)
            return model.stream()

        return FunctionModel(reply, stream_function=stream)

    def native_agent(self, **options: Any) -> Agent[None, Any]:
        options = {"tools": self.model.tools()} | options
        return Agent(self.native_model(), name="bot", instructions=INSTRUCTIONS, **options)

    async def begin(self, stored: History = (), passed: History = ()) -> None:
        self.history = as_native([*stored, *passed])

    def keep(self, result: Any) -> Any:
        self.history = result.all_messages()
        return result.output

    async def send(self, text: str) -> Any:
        return self.keep(await self.agent.run(text, message_history=self.history))

    async def stream(self, text: str) -> AsyncIterator[str]:
        async with self.agent.run_stream_events(text, message_history=self.history) as events:
            async for event in events:
                if piece := text_in(event):
                    yield piece

    async def store(self) -> str:
        return repr(self.history)
