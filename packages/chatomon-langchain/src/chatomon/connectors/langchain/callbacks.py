"""Keeps unchecked text away from the run's callbacks, streams and tracers."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Iterator
from contextlib import ExitStack, aclosing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

from langchain_core.callbacks import BaseCallbackHandler, UsageMetadataCallbackHandler
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tracers.context import tracing_v2_callback_var
from langsmith import tracing_context
from langsmith.utils import tracing_is_enabled

from chatomon.connectors.langchain._compat import GLOBAL_CALLBACKS

T = TypeVar("T")

_IGNORES_ALL = BaseCallbackHandler()

current_node: ContextVar[Any] = ContextVar("chatomon_langchain_node", default=None)
"""The `NodeRun` of the node whose own code is running. None inside a gate or a tool."""


async def in_scope(config: Any, node: Any, work: Awaitable[T]) -> T:
    """Await `work` with this config to inherit, and this node for marked parts to belong to."""
    outer_config, outer_node = var_child_runnable_config.set(config), current_node.set(node)
    try:
        return await work
    finally:
        current_node.reset(outer_node)
        var_child_runnable_config.reset(outer_config)


def without_callbacks(work: Awaitable[T]) -> Awaitable[T]:
    """Await a gate. LangChain code that it runs, an orbital's too, inherits nothing of the run."""
    return in_scope(None, None, work)


@contextmanager
def without_tracers(count_tokens: bool = False) -> Iterator[None]:
    """Turn off the handlers that join every call, whichever callbacks the call is given."""
    with ExitStack() as undo:
        if tracing_is_enabled():
            undo.enter_context(tracing_context(enabled=False))
        undo.callback(tracing_v2_callback_var.reset, tracing_v2_callback_var.set(None))
        for variable, _, _, environment_switch in GLOBAL_CALLBACKS:
            handler = variable.get()
            is_kept = count_tokens and isinstance(handler, UsageMetadataCallbackHandler)
            if (handler or environment_switch) and not is_kept:
                # With the variable empty, the switch would make LangChain create a new handler.
                stand_in = _IGNORES_ALL if environment_switch else None
                undo.callback(variable.reset, variable.set(stand_in))
        yield


@dataclass(repr=False)
class InputHolder:
    """Holds a run's input, which the entry gate replaces with what it has admitted."""

    value: Any
    task: asyncio.Task[Any] | None = None
    """The task in which the graph runs, once it does."""


async def with_admitted_input(
    events: AsyncGenerator[Any, None], holder: InputHolder
) -> AsyncIterator[Any]:
    """`astream_events` puts its argument in the first event, whatever the run made of it."""
    async with aclosing(events):
        async for event in events:
            if isinstance(event["data"], dict) and event["data"].get("input") is holder:
                event["data"]["input"] = holder.value
            yield event
