"""The marks that a user puts on a model or a graph that a node's own code calls.

A marked part has gates only while a node of a guarded graph calls it. Anywhere else it acts as it
did before, so that the graph still runs without a guard.
"""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from functools import partial
from typing import Any, TypeVar, cast

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.runnables import Runnable

from chatomon import ChatomonConfigError, blocking
from chatomon.connectors.langchain import _compat
from chatomon.connectors.langchain.callbacks import current_node
from chatomon.connectors.langchain.inner_model import Marked, Model, is_chat_model
from chatomon.connectors.langchain.messages import text_of
from chatomon.connectors.langchain.node_run import call
from chatomon.connectors.langchain.proxy import GatedModel
from chatomon.connectors.langchain.run_state import current_run
from chatomon.connectors.langchain.standalone import OuterModel

AnyGraph = TypeVar("AnyGraph", bound=Runnable[Any, Any])


def reply_model(model: Model) -> BaseChatModel:
    """Mark the chat model that writes a graph's replies.

    In a guarded graph, the model then gets the atom's instructions and guidance, rewrites a
    rejected draft, and streams its text as soon as the output orbitals have settled it.
    """
    if not is_chat_model(model):
        raise ChatomonConfigError(
            f"reply_model() takes a chat model, not {type(model).__name__}. Mark the model first, "
            "and build chains and structured output on the marked model."
        )
    return ReplyModel.around(model)


def inner_graph(graph: AnyGraph) -> AnyGraph:
    """Mark a compiled graph that a node's function calls, so that it joins the outer graph's turn.

    A graph that is added as a node needs no mark.
    """
    from chatomon.connectors.langchain.nodes import InnerGraph

    return cast(AnyGraph, InnerGraph.around(graph))


class ReplyModel(OuterModel, Marked):
    @property
    def unmarked(self) -> Model:
        inner = self.binding.prepared
        return inner.model.bind(**inner.keywords)

    async def _invoke(self, input: Any, config: Any, kw: dict[str, Any], sync: bool) -> AIMessage:
        if not (node := current_node.get()):
            return cast(AIMessage, await call(self.unmarked.bind(**kw), input, config, sync))
        reply = await node.call_marked(partial(super()._invoke, input, kw=kw, sync=sync), config)
        node.reply_ids[text_of(reply)] = reply.id
        return cast(AIMessage, reply)

    async def _chunks(
        self, input: Any, config: Any, kw: dict[str, Any], sync: bool
    ) -> AsyncGenerator[AIMessageChunk, None]:
        if node := current_node.get():
            source = node.stream_marked(partial(super()._chunks, input, kw=kw, sync=sync), config)
        else:
            source = (self.unmarked.stream if sync else self.unmarked.astream)(input, config, **kw)
        texts = []
        async with aclosing(blocking.as_stream(source)) as chunks:
            async for chunk in chunks:
                texts.append(text_of(chunk))
                yield chunk
        if node:
            node.reply_ids["".join(texts)] = chunk.id

    @asynccontextmanager
    async def _run(
        self, kind: type[GatedModel], input: Any, config: Any, sync: bool
    ) -> AsyncIterator[tuple[GatedModel, list[BaseMessage]]]:
        messages = _compat.to_prompt(self, input).to_messages()
        yield self._gated(kind, current_run(), messages, config)
