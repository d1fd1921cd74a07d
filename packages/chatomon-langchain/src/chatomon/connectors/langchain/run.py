"""The run that is under way, for the gates inside a graph."""

import asyncio
from collections.abc import Awaitable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

from langchain_core.messages import BaseMessage

from chatomon.connectors.base import Guard
from chatomon.connectors.langchain.bare import SyncAsker
from chatomon.engine import Turn
from chatomon.errors import ChatomonConfigError, ChatomonError

T = TypeVar("T")

_CANCEL_AGAIN_SECONDS = 0.5


@dataclass(slots=True)
class Run:
    guard: Guard
    turn: Turn
    replies: list[tuple[BaseMessage, str]] = field(default_factory=list)
    """What the model gate has given, each with its text: a middleware may change it in place."""
    answered: set[str] = field(default_factory=set)
    """The ids of calls that an approver has answered, in words that are checked."""
    refused: set[str] = field(default_factory=set)
    """The ids of calls that must not run, because an approver's arguments were blocked."""
    tasks: set[asyncio.Task[Any]] = field(default_factory=set)
    """Those in which a model or a tool is at work."""

    async def in_task(self, work: Awaitable[T]) -> T:
        """Await `work`, which is cancelled if the run ends first."""
        task = asyncio.current_task()
        assert task
        self.tasks.add(task)
        try:
            return await work
        finally:
            self.tasks.discard(task)

    def cancel_tasks(self) -> None:
        """LangGraph leaves them running when anyio cancels it, as on a web client's disconnect."""
        for task in self.tasks:
            task.cancel()
            # Once more, since Python 3.11's wait_for can swallow a cancellation.
            task.get_loop().call_later(_CANCEL_AGAIN_SECONDS, task.cancel)


class ToolFailed(ChatomonError):
    """Carries a tool's exception out of the graph, which would save and stream its unchecked text.

    The run's caller gets the original.
    """

    def __init__(self, tool: str, original: Exception) -> None:
        super().__init__(f"{tool} raised {type(original).__name__}, whose text is withheld.")
        self.original = original


def start_run(guard: Guard, conversation_id: str | None, context: Any, sync: bool) -> Run:
    connector: Any = guard.connector
    model = SyncAsker(connector.bare) if sync else None
    return Run(guard, guard.start_turn(conversation_id, context, model))


running: ContextVar[Run | None] = ContextVar("chatomon_langchain_run", default=None)


def current_run(guard: Guard) -> Run:
    run = running.get()
    if run is None or run.guard is not guard:
        raise ChatomonConfigError(
            "A part of a guarded agent was run by itself, where its input is not checked. Run the "
            "graph that build() returned, not its nodes or a graph compiled from its builder."
        )
    return run
