"""The chat model that takes the place of the user's, and holds the model gate."""

from collections.abc import Sequence
from contextlib import aclosing
from typing import Any, Self

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import RunnableBinding
from langchain_core.runnables.config import var_child_runnable_config
from pydantic import Field, InstanceOf

from chatomon import blocking
from chatomon.connectors.langchain import _compat
from chatomon.connectors.langchain.binding import Binding
from chatomon.connectors.langchain.inner_model import InnerModel, Model
from chatomon.connectors.langchain.model import ModelCall
from chatomon.connectors.langchain.run_state import current_run


class ModelProxy(BaseChatModel):
    """A chat model that looks like the inner one, to callbacks and to `create_agent`."""

    binding: InstanceOf[Binding] = Field(repr=False, exclude=True)
    model_name: str | None = None
    """With `profile`, this chooses the strategy for typed output."""

    @classmethod
    def around(cls, model: Model, schema: Any = None, **fields: Any) -> Self:
        inner = InnerModel.of(model)
        own, bound = vars(inner.model), model.config if isinstance(model, RunnableBinding) else {}
        return cls(
            **fields,
            binding=Binding(model, inner, schema),
            model_name=inner.name if isinstance(inner.model, BaseChatModel) else None,
            name=own.get("name") or type(inner.model).__name__,
            profile=own.get("profile"),
            callbacks=bound.get("callbacks") or own.get("callbacks"),
            tags=bound.get("tags") or own.get("tags"),
            metadata=bound.get("metadata") or own.get("metadata"),
            output_version="v1" if own.get("output_version") == "v1" else None,
            cache=False,  # A cached reply would pass no gate.
        )

    def bind_tools(self, tools: Sequence[Any], **kwargs: Any) -> Self:
        return self.model_copy(update={"binding": self.binding.with_tools(tools, kwargs)})

    def get_num_tokens_from_messages(self, *args: Any, **kwargs: Any) -> int:
        return int(self.binding.model.get_num_tokens_from_messages(*args, **kwargs))

    def __repr__(self) -> str:
        return f"{type(self).__name__}(name={self.name!r}, model_name={self.model_name!r})"

    @property
    def _llm_type(self) -> str:
        return "chatomon"

    def _get_invocation_params(self, stop: list[str] | None = None, **kw: Any) -> dict[str, Any]:
        inner = self.binding.prepared
        return _compat.invocation_params(inner.model, {"stop": stop, **inner.keywords, **kw})

    def _get_ls_params(self, stop: list[str] | None = None, **kwargs: Any) -> Any:
        inner = self.binding.prepared
        return _compat.langsmith_params(inner.model, {"stop": stop, **inner.keywords, **kwargs})


class GatedModel(ModelProxy):
    """The model as a run sees it: each call gives one response, which has passed the gate.

    It has no `_stream`, or LangChain would store the sum of the chunks in place of that response.
    """

    run: Any = Field(default=None, repr=False, exclude=True)
    """If None, the run of the graph that calls this model."""
    call_config: Any = Field(default=None, repr=False, exclude=True)
    """It chooses among configurable models. If None, the config of the node that calls."""

    def bind(self, **kwargs: Any) -> Any:
        return super().bind(**kwargs) if kwargs else self

    def _generate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kw: Any
    ) -> ChatResult:
        return blocking.run(_respond(self._call(messages, stop, kw, sync=True), run_manager))

    async def _agenerate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kw: Any
    ) -> ChatResult:
        call = self._call(messages, stop, kw, sync=False)
        return await call.run.tracked(_respond(call, run_manager))

    def _call(
        self, messages: list[BaseMessage], stop: Any, kw: dict[str, Any], sync: bool
    ) -> ModelCall:
        run = self.run or current_run()
        config = self.call_config or var_child_runnable_config.get() or {}
        keywords = {**kw, "stop": stop} if stop else kw
        return ModelCall(run, self.binding, messages, keywords, config, sync)


async def _respond(call: ModelCall, run_manager: Any) -> ChatResult:
    if not (run_manager and call.prepared.should_stream(call.sync, run_manager=run_manager)):
        return ChatResult(generations=[ChatGeneration(message=await call.respond())])
    async with aclosing(call.pieces()) as pieces:
        async for piece in pieces:
            if isinstance(piece, AIMessageChunk):
                chunk = ChatGenerationChunk(message=piece)
                if sending := run_manager.on_llm_new_token(chunk.text, chunk=chunk):
                    await sending
    return ChatResult(generations=[ChatGeneration(message=piece)])
