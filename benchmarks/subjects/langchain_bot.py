"""A LangChain agent, which chatomon and PIIMiddleware each guard in their own way."""

from collections.abc import AsyncIterator
from functools import cached_property
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage, convert_to_messages
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langgraph.checkpoint.memory import InMemorySaver

from benchmarks.subjects.base import Bot, History

THREAD = {"configurable": {"thread_id": "chat"}}


class FakeChatModel(BaseChatModel):
    script: Any

    @property
    def _llm_type(self) -> str:
        return "fake"

    def bind_tools(self, *_: Any, **__: Any) -> "FakeChatModel":
        return self

    def _result(self, text: str) -> ChatResult:
        call = {"name": "refund", "args": {}, "id": "1"}
        message = AIMessage("", tool_calls=[call]) if self.script.wants_tool() else AIMessage(text)
        return ChatResult(generations=[ChatGeneration(message=message)])

    def _generate(self, *_: Any, **__: Any) -> ChatResult:
        raise NotImplementedError

    async def _agenerate(self, messages: list[Any], *_: Any, **__: Any) -> ChatResult:
        self.script.hear(messages)
        return self._result(await self.script.reply())

    async def _astream(self, messages: list[Any], *_: Any, **__: Any) -> AsyncIterator[Any]:
        self.script.hear(messages)
        async for chunk in self.script.stream():
            yield ChatGenerationChunk(message=AIMessageChunk(chunk))


class LangChainBot(Bot):
    """A checkpointer is used only where the case needs a store, since it slows every graph step."""

    def graph(self, **options: Any) -> Any:
        raise NotImplementedError

    def build(self) -> None:
        self.native_model, self.saver = FakeChatModel(script=self.model), InMemorySaver()
        self.forgetful = self.graph(tools=self.model.tools())

    @cached_property
    def remembering(self) -> Any:
        return self.graph(tools=self.model.tools(), checkpointer=self.saver)

    async def begin(self, stored: History = (), passed: History = ()) -> None:
        self.saver.delete_thread("chat")
        self.agent = self.remembering if stored else self.forgetful
        self.passed = convert_to_messages(passed)
        if stored:
            await self.agent.aupdate_state(THREAD, {"messages": list(stored)}, as_node="model")

    def input(self, text: str) -> dict[str, Any]:
        return {"messages": [*self.passed, HumanMessage(text)]}

    async def send(self, text: str) -> Any:
        state = await self.agent.ainvoke(self.input(text), THREAD)
        return state["messages"][-1].content

    async def stream(self, text: str) -> AsyncIterator[str]:
        async for message, _ in self.agent.astream(
            self.input(text), THREAD, stream_mode="messages"
        ):
            if isinstance(message, AIMessage):
                yield message.text

    async def store(self) -> str:
        return repr(list(self.saver.list(THREAD)))
