"""A guarded chat model, for chains and hand-built graphs. It needs only langchain-core.

Each call is a run, and all that it is given is history from the caller. A call that ends in tool
calls is `paused`, and the call that brings their results resumes the turn.
"""

from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing, closing
from typing import Any, NoReturn, cast

from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult, LLMResult
from langchain_core.runnables import RunnableConfig, ensure_config

from chatomon import blocking
from chatomon.connectors.langchain import entry
from chatomon.connectors.langchain.messages import calls_in, with_instructions
from chatomon.connectors.langchain.model import GatedModel, StandIn
from chatomon.connectors.langchain.run import Run, start_run
from chatomon.connectors.langchain.unobserved import Input, echoing_admitted, unobserved
from chatomon.engine import Turn
from chatomon.errors import ChatomonConfigError


class GuardedChatModel(StandIn):
    """Checks its input, and only then starts a run that callbacks hear of."""

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kw: Any) -> AIMessage:
        run = self._start(config, sync=True)
        with run.turn:
            messages = blocking.run(self._enter(run.turn, input))
            message = self._gated(GatedModel, run).invoke(messages, config, **kw)
            self._leave(run)
        return message

    async def ainvoke(
        self, input: Any, config: RunnableConfig | None = None, **kw: Any
    ) -> AIMessage:
        run = self._start(config, sync=False)
        async with run.turn:
            messages = await self._enter(run.turn, input)
            message = await self._gated(GatedModel, run).ainvoke(messages, config, **kw)
            self._leave(run)
        return message

    def stream(
        self, input: Any, config: RunnableConfig | None = None, **kw: Any
    ) -> Iterator[AIMessageChunk]:
        run = self._start(config, sync=True)
        with run.turn:
            messages = blocking.run(self._enter(run.turn, input))
            yield from self._gated(_Streaming, run).stream(messages, config, **kw)
            self._leave(run)

    async def astream(
        self, input: Any, config: RunnableConfig | None = None, **kw: Any
    ) -> AsyncIterator[AIMessageChunk]:
        run = self._start(config, sync=False)
        async with run.turn:
            messages = await self._enter(run.turn, input)
            chunks = self._gated(_Streaming, run).astream(messages, config, **kw)
            async with aclosing(cast(AsyncGenerator[AIMessageChunk], chunks)):
                async for chunk in chunks:
                    yield chunk
            self._leave(run)

    def astream_events(self, input: Any, config: RunnableConfig | None = None, **kw: Any) -> Any:
        if kw.get("version") == "v3":
            _refuse_v3()
        given: Any = Input(input)
        return echoing_admitted(super().astream_events(given, config, **kw), given)

    def stream_events(self, input: Any, config: RunnableConfig | None = None, **kw: Any) -> Any:
        _refuse_v3()

    def generate(
        self, messages: list[list[BaseMessage]], stop: Any = None, callbacks: Any = None, **kw: Any
    ) -> LLMResult:
        config = _config(callbacks, kw)
        return _result([self.invoke(each, config, stop=stop, **kw) for each in messages])

    async def agenerate(
        self, messages: list[list[BaseMessage]], stop: Any = None, callbacks: Any = None, **kw: Any
    ) -> LLMResult:
        config = _config(callbacks, kw)
        return _result(await self.abatch(list(messages), config, stop=stop, **kw))

    def _generate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kw: Any
    ) -> ChatResult:
        message = self.invoke(messages, stop=stop, **kw)
        return ChatResult(generations=[ChatGeneration(message=message)])

    def _start(self, config: RunnableConfig | None, sync: bool) -> Run:
        config = ensure_config(config)
        settings = config["configurable"]
        conversation = settings.get("thread_id", settings.get("session_id"))
        conversation_id = None if conversation is None else str(conversation)
        return start_run(self.guard, conversation_id, config, sync)

    async def _enter(self, turn: Turn, input: LanguageModelInput | Input) -> list[BaseMessage]:
        given = input if isinstance(input, Input) else Input(input)
        messages, given.value = self._convert_input(given.value).to_messages(), None
        given.value = await unobserved(entry.admit(turn, messages))
        return with_instructions(given.value, self.guard.instructions)

    def _gated(self, kind: type[GatedModel], run: Run) -> GatedModel:
        return kind.model_construct(**{**self.__dict__, "run": run})

    def _leave(self, run: Run) -> None:
        calls = (call for message, _ in run.replies for call in calls_in(message))
        if any(call.name not in self.binding.output_tools for call in calls):
            run.turn.pause()


class _Streaming(GatedModel):
    def _stream(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kw: Any
    ) -> Iterator[ChatGenerationChunk]:
        with closing(
            blocking.iterate(self._call(messages, stop, kw, sync=True).pieces())
        ) as pieces:
            for piece in pieces:
                if isinstance(piece, AIMessageChunk):
                    yield ChatGenerationChunk(message=piece)

    async def _astream(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kw: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        async with aclosing(self._call(messages, stop, kw, sync=False).pieces()) as pieces:
            async for piece in pieces:
                if isinstance(piece, AIMessageChunk):
                    yield ChatGenerationChunk(message=piece)


def _config(callbacks: Any, keywords: dict[str, Any]) -> RunnableConfig:
    """Takes from the keywords of `generate` those that `invoke` has in its config."""
    named = {key: keywords.pop(key, None) for key in ("tags", "metadata", "run_name", "run_id")}
    return cast(RunnableConfig, {"callbacks": callbacks, **named})


def _result(messages: list[AIMessage]) -> LLMResult:
    return LLMResult(generations=[[ChatGeneration(message=message)] for message in messages])


def _refuse_v3() -> NoReturn:
    raise ChatomonConfigError(
        "This way of streaming shows a model's input to callbacks before it can be checked. Use "
        'stream(), astream() or astream_events(version="v2").'
    )
