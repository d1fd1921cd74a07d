"""Keeps what is not yet checked away from the run's callbacks, streams and checkpoints.

Whatever LangChain code runs inside a node inherits all three, through a context variable. That
would include the model that writes a draft, and any model or graph that an orbital consults.
"""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tracers.context import run_collector_var, tracing_v2_callback_var
from langsmith import tracing_context

T = TypeVar("T")


async def unobserved(work: Awaitable[T]) -> T:
    token = var_child_runnable_config.set(None)
    try:
        return await work
    finally:
        var_child_runnable_config.reset(token)


@contextmanager
def untraced() -> Iterator[None]:
    """Turns off the tracers that join every call, whichever callbacks it is given."""
    tracer, collector = tracing_v2_callback_var.set(None), run_collector_var.set(None)
    try:
        with tracing_context(enabled=False):
            yield
    finally:
        run_collector_var.reset(collector)
        tracing_v2_callback_var.reset(tracer)


@dataclass(repr=False)
class Input:
    """A run's input, which the entry gate replaces with what it has admitted."""

    value: Any
    task: asyncio.Task[Any] | None = None
    """The one in which the graph runs, once it does."""


async def echoing_admitted(events: AsyncGenerator[Any, None], given: Input) -> AsyncIterator[Any]:
    """`astream_events` puts its argument in the first event, whatever the run made of it."""
    try:
        async for event in events:
            if isinstance(event["data"], dict) and event["data"].get("input") is given:
                event["data"]["input"] = given.value
            yield event
    finally:
        await events.aclose()
