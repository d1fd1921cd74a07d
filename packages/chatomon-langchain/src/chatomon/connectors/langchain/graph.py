"""The compiled graph, with the entry gate in front of every way into it."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import aclosing
from dataclasses import is_dataclass, replace
from typing import Any, cast

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphBubbleUp, GraphInterrupt
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command, Send, StateSnapshot, StateUpdate
from pydantic import BaseModel

from chatomon import blocking
from chatomon.connectors.base import Guard
from chatomon.connectors.langchain import entry, marks, updates
from chatomon.connectors.langchain.bare import each
from chatomon.connectors.langchain.messages import role_of
from chatomon.connectors.langchain.resume import admit_resume
from chatomon.connectors.langchain.run import ToolFailed, running, start_run
from chatomon.connectors.langchain.thread import Thread
from chatomon.connectors.langchain.unobserved import Input, echoing_admitted, unobserved
from chatomon.errors import ChatomonConfigError

Graph = CompiledStateGraph[Any, Any, Any, Any]
_END = object()


class GuardedGraph(Graph):
    """`invoke`, `batch`, the event streams and `update_state` all lead to the methods here."""

    def __init__(self, *, guard: Guard, **attributes: Any) -> None:
        super().__init__(**attributes)
        self.guard = guard

    @classmethod
    def round(cls, graph: Graph, guard: Guard) -> "GuardedGraph":
        """A copy, made as the graph's own `copy` makes one."""
        return cls(guard=guard, **{k: v for k, v in vars(graph).items() if k != "__orig_class__"})

    def stream(self, input: Any, config: RunnableConfig | None = None, **kw: Any) -> Iterator[Any]:
        return blocking.iterate(self._guarded(super().stream, input, config, kw, sync=True))

    def astream(
        self, input: Any, config: RunnableConfig | None = None, **kw: Any
    ) -> AsyncIterator[Any]:
        return self._guarded(super().astream, input, config, kw, sync=False)

    async def _guarded(
        self,
        start: Callable[..., Iterator[Any] | AsyncIterator[Any]],
        input: Any,
        config: RunnableConfig | None,
        kw: dict[str, Any],
        sync: bool,
    ) -> AsyncGenerator[Any, None]:
        if isinstance(input, Input):
            input.task = asyncio.current_task()
        visit = _Visit(self, config, kw, sync)
        async with visit.run.turn:
            admitted = await visit.enter(input)
            chunks = each(start(admitted, visit.thread.config_for_run(), **kw))
            async with aclosing(chunks):
                try:
                    while (chunk := await visit.step(chunks)) is not _END:
                        yield chunk
                finally:  # Before the stream is closed, which waits for them.
                    visit.run.cancel_tasks()
            await visit.leave()

    def astream_events(self, input: Any, config: RunnableConfig | None = None, **kw: Any) -> Any:
        if kw.get("version") == "v3":  # It does not echo its input.
            return super().astream_events(input, config, **kw)
        given: Any = Input(input)
        return echoing_admitted(super().astream_events(given, config, **kw), given)

    async def astream_log(
        self, input: Any, config: RunnableConfig | None = None, **kw: Any
    ) -> AsyncIterator[Any]:
        """LangChain's own lets the run go on when its reader has gone. This one aborts it."""
        given: Any = Input(input)
        patches: Any = super().astream_log(given, config, **kw)
        async with aclosing(patches):
            try:
                while True:
                    step = asyncio.ensure_future(anext(patches, _END))
                    if (patch := await asyncio.shield(step)) is _END:
                        return
                    yield patch
            finally:
                if given.task:
                    given.task.cancel()
                await asyncio.gather(step, return_exceptions=True)

    def bulk_update_state(
        self, config: RunnableConfig, supersteps: Sequence[Sequence[StateUpdate]]
    ) -> RunnableConfig:
        admitted = blocking.run(self._admit_updates(config, supersteps, sync=True))
        return super().bulk_update_state(config, admitted)

    async def abulk_update_state(
        self, config: RunnableConfig, supersteps: Sequence[Sequence[StateUpdate]]
    ) -> RunnableConfig:
        admitted = await self._admit_updates(config, supersteps, sync=False)
        return await super().abulk_update_state(config, admitted)

    async def _admit_updates(
        self, config: RunnableConfig, supersteps: Sequence[Sequence[StateUpdate]], sync: bool
    ) -> list[list[StateUpdate]]:
        """An update that brings a user's or a tool's words is checked, and reported, as a turn."""

        async def gate(given: list[BaseMessage]) -> list[BaseMessage]:
            if not any(role_of(message) in ("user", "tool") for message in given):
                return given
            visit = _Visit(self, config, {}, sync)
            async with visit.run.turn as turn:
                return await unobserved(entry.admit(turn, given, await visit.thread.messages()))

        async def admit(values: Any, as_node: str | None = None, *rest: Any) -> StateUpdate:
            if as_node == "__copy__" and isinstance(values, list):  # A fork, with its own updates.
                return StateUpdate(cast(Any, [(await admit(*u))[:2] for u in values]), as_node)
            return StateUpdate(await updates.through(gate, values), as_node, *rest)

        return [[await admit(*update) for update in step] for step in supersteps]


class _Visit:
    """What happens before and after one run of the graph."""

    def __init__(
        self, graph: GuardedGraph, config: RunnableConfig | None, kw: dict[str, Any], sync: bool
    ) -> None:
        self.sync = sync
        self.thread = thread = Thread(graph, config, sync)
        self.stops_at_nodes = bool(
            graph.interrupt_before_nodes
            or graph.interrupt_after_nodes
            or kw.get("interrupt_before")
            or kw.get("interrupt_after")
        )
        context = kw.get("context")
        context = thread.outer_context if context is None else _coerced(context, graph)
        self.run = start_run(graph.guard, thread.id, context, sync)
        self.entered = False

    async def enter(self, input: Any) -> Any:
        given = input if isinstance(input, Input) else Input(input)
        raw, given.value = given.value, None
        state = await self.thread.state() if raw is None or isinstance(raw, Command) else None
        stored = state.values.get("messages", ()) if state else await self.thread.messages()
        given.value = await unobserved(self._admit(raw, stored, state))
        return given.value

    async def _admit(
        self, input: Any, stored: Sequence[BaseMessage] | None, state: StateSnapshot | None
    ) -> Any:
        async def gate(given: list[BaseMessage]) -> list[BaseMessage]:
            self.entered = True
            return await entry.admit(self.run.turn, given, stored)

        admitted = await updates.through(gate, input)
        if not self.entered:
            await gate([])
            self.run.turn.take_up(marks.on_last_results(stored or ()))
        if isinstance(admitted, Command):
            _refuse_sends(admitted)
            if admitted.resume is not None:
                return replace(
                    admitted, resume=await admit_resume(self.run, admitted.resume, state)
                )
        return admitted

    async def step(self, chunks: AsyncIterator[Any]) -> Any:
        """The graph's next chunk. The run is current only meanwhile: the reader is not in it."""
        token = running.set(self.run)
        try:
            return await (anext(chunks, _END) if self.sync else _cancellably(anext(chunks, _END)))
        except GraphBubbleUp as signal:  # So a graph inside another pauses, or hands control back.
            if isinstance(signal, GraphInterrupt):
                self.run.turn.pause()
            await self.run.turn.close()
            raise
        except ToolFailed as failure:
            error = failure.original
        finally:
            running.reset(token)
        raise error

    async def leave(self) -> None:
        if self.stops_at_nodes and (state := await self.thread.state(latest=True)) and state.next:
            self.run.turn.pause()


async def _cancellably(step: Awaitable[Any]) -> Any:
    """LangGraph swallows a cancellation that comes while it tidies up a stream."""
    task = asyncio.current_task()
    assert task
    before = task.cancelling()
    chunk = await step
    if task.cancelling() > before:
        raise asyncio.CancelledError
    return chunk


def _coerced(context: Any, graph: Graph) -> Any:
    """The context as nodes will get it."""
    schema: Any = graph.context_schema
    is_class = isinstance(schema, type) and (is_dataclass(schema) or issubclass(schema, BaseModel))
    return schema(**context) if is_class and isinstance(context, dict) else context


def _refuse_sends(command: Command[Any]) -> None:
    targets = command.goto if isinstance(command.goto, list | tuple) else [command.goto]
    if any(isinstance(target, Send) for target in targets):
        raise ChatomonConfigError(
            "A Send gives a node its input directly, where no check sees it. Put the messages in "
            'Command(update={"messages": [...]}), and name the node in goto.'
        )
