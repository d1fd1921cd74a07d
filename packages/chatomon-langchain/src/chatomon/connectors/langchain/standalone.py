"""A guarded chat model, for chains. It needs only langchain-core.

Each call is a run, and all that it is given is history from the caller. A call that ends in tool
calls is `paused`, and the call that brings their results resumes the turn.
"""

from abc import abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager, closing
from typing import Any, NoReturn, cast

from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult, LLMResult
from langchain_core.runnables import RunnableConfig, ensure_config
from pydantic import Field

from chatomon import ChatomonConfigError, blocking
from chatomon.connectors.langchain import _compat
from chatomon.connectors.langchain.binding import with_model_replaced
from chatomon.connectors.langchain.callbacks import InputHolder, with_admitted_input
from chatomon.connectors.langchain.entry import admit_messages
from chatomon.connectors.langchain.messages import with_instructions
from chatomon.connectors.langchain.proxy import GatedModel, ModelProxy
from chatomon.connectors.langchain.run_state import AgentSetup, RunState


class OuterModel(ModelProxy):
    """A model that the user's own code calls. Each call goes on to a model with the gate."""

    def with_structured_output(self, schema: Any = None, **options: Any) -> Any:
        """The inner model's own chain for typed output, with the guarded model at its start."""

        def guarded(bound: Any) -> "OuterModel":
            return self.model_copy(update={"binding": self.binding.with_output(bound, schema)})

        chain = cast(Any, self.binding.model).with_structured_output(schema, **options)
        replaced = with_model_replaced(chain, guarded)
        return replaced or super().with_structured_output(schema, **options)

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kw: Any) -> AIMessage:
        return blocking.run(self._invoke(input, config, kw, sync=True))

    async def ainvoke(
        self, input: Any, config: RunnableConfig | None = None, **kw: Any
    ) -> AIMessage:
        return await self._invoke(input, config, kw, sync=False)

    def stream(self, input: Any, config: RunnableConfig | None = None, **kw: Any) -> Iterator[Any]:
        return blocking.iterate(self._chunks(input, config, kw, sync=True))

    def astream(self, input: Any, config: RunnableConfig | None = None, **kw: Any) -> Any:
        return self._chunks(input, config, kw, sync=False)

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

    async def _invoke(self, input: Any, config: Any, kw: dict[str, Any], sync: bool) -> AIMessage:
        async with self._run(GatedModel, input, config, sync) as (model, messages):
            if sync:
                return model.invoke(messages, config, **kw)
            return await model.ainvoke(messages, config, **kw)

    async def _chunks(
        self, input: Any, config: Any, kw: dict[str, Any], sync: bool
    ) -> AsyncGenerator[AIMessageChunk, None]:
        async with self._run(_Streaming, input, config, sync) as (model, messages):
            source = (model.stream if sync else model.astream)(messages, config, **kw)
            async with aclosing(blocking.as_stream(source)) as chunks:
                async for chunk in chunks:
                    yield chunk

    @abstractmethod
    def _run(
        self, kind: type[GatedModel], input: Any, config: Any, sync: bool
    ) -> AbstractAsyncContextManager[tuple[GatedModel, list[BaseMessage]]]:
        """Stands around one call. Gives the model to call, and the messages to call it with."""

    def _gated(
        self, kind: type[GatedModel], run: RunState, messages: list[BaseMessage], config: Any
    ) -> tuple[GatedModel, list[BaseMessage]]:
        fields = {name: getattr(self, name) for name in self.model_fields_set}
        model = kind(**fields, run=run, call_config=config)
        instructions = run.setup.guard.instructions_for(run.turn)
        return model, with_instructions(list(map(_with_text_blocks, messages)), instructions)


class GuardedChatModel(OuterModel):
    """Checks its input, and only then starts a run that is reported to callbacks."""

    guard: Any = Field(repr=False, exclude=True)

    def astream_events(self, input: Any, config: RunnableConfig | None = None, **kw: Any) -> Any:
        if kw.get("version") == "v3":
            _refuse_v3()
        holder: Any = InputHolder(input)
        return with_admitted_input(super().astream_events(holder, config, **kw), holder)

    def stream_events(self, input: Any, config: RunnableConfig | None = None, **kw: Any) -> Any:
        _refuse_v3()

    @asynccontextmanager
    async def _run(
        self, kind: type[GatedModel], input: Any, config: Any, sync: bool
    ) -> AsyncIterator[tuple[GatedModel, list[BaseMessage]]]:
        config = ensure_config(config)
        settings = config["configurable"]
        conversation = settings.get("thread_id", settings.get("session_id"))
        conversation_id = None if conversation is None else str(conversation)
        run = AgentSetup(self.guard, self.binding.model).start_run(conversation_id, config, sync)
        holder = input if isinstance(input, InputHolder) else InputHolder(input)
        async with run.turn:
            messages, holder.value = _compat.to_prompt(self, holder.value).to_messages(), None
            holder.value = await admit_messages(run.turn, messages)
            yield self._gated(kind, run, holder.value, config)
            if run.turn.has_made_calls():
                run.turn.pause()


class _Streaming(GatedModel):
    def _stream(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kw: Any
    ) -> Iterator[ChatGenerationChunk]:
        call = self._call(messages, stop, kw, sync=True)
        with closing(blocking.iterate(call.pieces())) as pieces:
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


def _with_text_blocks(message: BaseMessage) -> BaseMessage:
    """The sum of a stream can have bare texts among its blocks, which OpenAI's chat model drops."""
    if not isinstance(message, AIMessage) or isinstance(message.content, str):
        return message
    given = filter(None, message.content)
    blocks = [{"type": "text", "text": b} if isinstance(b, str) else b for b in given]
    return message.model_copy(update={"content": blocks})


def _config(callbacks: Any, keywords: dict[str, Any]) -> RunnableConfig:
    """Take from the keywords of `generate` those that `invoke` has in its config."""
    named = {key: keywords.pop(key, None) for key in ("tags", "metadata", "run_name", "run_id")}
    return cast(RunnableConfig, {"callbacks": callbacks, **named})


def _result(messages: list[AIMessage]) -> LLMResult:
    return LLMResult(generations=[[ChatGeneration(message=message)] for message in messages])


def _refuse_v3() -> NoReturn:
    raise ChatomonConfigError(
        "This way of streaming shows a model's input to callbacks before it can be checked. Use "
        'stream(), astream() or astream_events(version="v2").'
    )
