"""Calls the user's chat model without callbacks, which would see rejected drafts."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from langchain_core.language_models import BaseChatModel, FakeListChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.runnables import Runnable, RunnableBinding, RunnableWithFallbacks
from langchain_core.runnables.configurable import DynamicRunnable

from chatomon import blocking
from chatomon.connectors.langchain import _compat, providers
from chatomon.connectors.langchain.callbacks import without_tracers
from chatomon.connectors.langchain.drafts import draft_of
from chatomon.connectors.langchain.messages import with_instructions
from chatomon.connectors.langchain.providers import Keywords
from chatomon.schemas import Draft, Question

Model = Runnable[Any, Any]

STRUCTURED_OUTPUT = "ls_structured_output_format"
"""A keyword that `with_structured_output` binds for tracers, and no provider takes."""
_ANY_STREAMING_MODEL = FakeListChatModel(responses=[])


def is_chat_model(model: object) -> bool:
    """Whether this is a chat model, or stands for one as a model with fallbacks does."""
    return isinstance(model, Runnable) and hasattr(model, "bind_tools")


class Marked:
    """A chat model from `reply_model`. A gate that is given one calls the model inside it."""

    @property
    def unmarked(self) -> Model:
        raise NotImplementedError


@dataclass(frozen=True)
class InnerModel:
    """A model, and the keywords that are bound to it."""

    model: Model
    """A chat model, or something that stands for one, such as a model with fallbacks."""
    keywords: Keywords

    @classmethod
    def of(cls, model: Model, **keywords: Any) -> "InnerModel":
        while isinstance(model, RunnableBinding) and not model.config.get("configurable"):
            keywords = {**model.kwargs, **keywords}
            model = model.bound
        if isinstance(model, Marked):
            return cls.of(model.unmarked, **keywords)
        keywords.pop(STRUCTURED_OUTPUT, None)
        return cls(model, keywords)

    def each(self, change: Callable[["InnerModel"], "InnerModel"], config: Any) -> "InnerModel":
        """With a change to each chat model that may answer. `config` may choose among them."""
        model = self.model
        if isinstance(model, BaseChatModel):
            return change(self)
        if isinstance(model, RunnableWithFallbacks):
            changed = (self.of(m, **self.keywords).each(change, config) for m in model.runnables)
            first, *others = (inner.model.bind(**inner.keywords) for inner in changed)
            return self.of(model.model_copy(update={"runnable": first, "fallbacks": others}))
        if isinstance(model, RunnableBinding):
            config = {"configurable": config.get("configurable", {}) | model.config["configurable"]}
            return self.of(model.bound, **{**model.kwargs, **self.keywords}).each(change, config)
        if isinstance(model, DynamicRunnable):
            chosen = model.prepare(config)[0]
        elif (chosen := _compat.configured(model, config)) is model:
            return change(self)
        return self.of(chosen, **self.keywords).each(change, config)

    @cached_property
    def name(self) -> str | None:
        names = map(vars(self._first.model).get, ("model_name", "model", "model_id"))
        return next((name for name in names if isinstance(name, str)), None)

    @cached_property
    def max_tokens(self) -> int | None:
        for settings in (self.keywords, vars(self._first.model)):
            for name in providers.TOKEN_LIMITS:
                if isinstance(limit := settings.get(name), int) and limit > 0:
                    return limit
        return None

    @property
    def _first(self) -> "InnerModel":
        model = self.model
        return self.of(model.runnable) if isinstance(model, RunnableWithFallbacks) else self

    def should_stream(self, sync: bool, **listeners: Any) -> bool:
        """Whether the model would stream, given `stream=True` or a `run_manager`."""
        model = self.model if isinstance(self.model, BaseChatModel) else _ANY_STREAMING_MODEL
        if not _compat.should_stream(model, {**self.keywords, **listeners}, sync):
            return False
        modalities = providers.settings_of(model, self.keywords).get("modalities")
        return "audio" not in (modalities or ())  # OpenAI's chat model drops a stream's audio.

    async def call(self, messages: list[BaseMessage], sync: bool) -> Any:
        model = self.model
        if isinstance(model, BaseChatModel):
            result = _compat.generate(model, messages, self.keywords, sync)
            return (result if sync else await result).generations[0].message
        with without_tracers():
            if sync:
                return model.invoke(messages, **self.keywords)
            return await model.ainvoke(messages, **self.keywords)

    async def stream(
        self, messages: list[BaseMessage], sync: bool
    ) -> AsyncGenerator[AIMessage, None]:
        """Chunks, or one whole message from a model that cannot stream."""
        model = self.model
        if not isinstance(model, BaseChatModel):
            start = model.stream if sync else model.astream
            async with aclosing(blocking.as_stream(start(messages, **self.keywords))) as pieces:
                while True:
                    with without_tracers():
                        piece = await anext(pieces, None)
                    if piece is None:
                        return
                    yield piece
        if not self.should_stream(sync, stream=True):
            yield await self.call(messages, sync)
            return
        if model.rate_limiter:
            model.rate_limiter.acquire() if sync else await model.rate_limiter.aacquire()
        seen = []
        source = _compat.stream(model, messages, self.keywords, sync)
        async with aclosing(blocking.as_stream(source)) as chunks:
            async for chunk in chunks:
                message = chunk.message
                if chunk.generation_info:
                    message.response_metadata = chunk.generation_info | message.response_metadata
                seen.append(chunk)
                yield message
        _compat.raise_if_incomplete(model, seen)


@dataclass(frozen=True, slots=True)
class Asker:
    """Answers `ctx.ask`, with nothing bound to the model."""

    inner: InnerModel
    sync: bool = False
    """Whether the run is sync. The model's async client may then belong to another loop."""

    async def ask(self, question: Question) -> Draft:
        def unbound(inner: InnerModel) -> InnerModel:
            if not isinstance(inner.model, BaseChatModel):
                return replace(inner, keywords={})
            return InnerModel(*providers.for_question(inner.model, question.max_tokens))

        messages = with_instructions([HumanMessage(question.prompt)], question.instructions)
        asking = self.inner.each(unbound, {}).call(messages, self.sync)
        return draft_of(await (blocking.off_loop(asking) if self.sync else asking))
