"""The compiled graph, with the entry gate in front of every way into it."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Sequence
from contextlib import aclosing
from copy import copy
from dataclasses import is_dataclass, replace
from typing import Any, NoReturn, cast

from langchain_core.runnables import RunnableConfig
from langgraph.channels import EphemeralValue
from langgraph.constants import END
from langgraph.errors import GraphBubbleUp, GraphInterrupt
from langgraph.types import Command, Send, StateUpdate
from pydantic import BaseModel

from chatomon import ChatomonConfigError, blocking
from chatomon.connectors.langchain import _compat, survey
from chatomon.connectors.langchain.agent import agent_in
from chatomon.connectors.langchain.callbacks import (
    InputHolder,
    with_admitted_input,
    without_callbacks,
)
from chatomon.connectors.langchain.checkpoints import StoredThread, messages_of
from chatomon.connectors.langchain.ending import REFUSAL_CHANNEL, REFUSAL_NODE, RefusalNode
from chatomon.connectors.langchain.graph_input import GraphInput
from chatomon.connectors.langchain.messages import text_of, waiting_calls
from chatomon.connectors.langchain.nodes import GATED_KINDS, Graph, gated_parts
from chatomon.connectors.langchain.resume import admit_resume, calls_under_review
from chatomon.connectors.langchain.run_state import (
    NOT_THE_GUARDED_GRAPH,
    AgentSetup,
    StateKeys,
    running,
)
from chatomon.connectors.langchain.values import texts_in, with_texts

_END = object()


def refuse_other_kinds(graph: Any) -> None:
    if isinstance(graph, GuardedGraph):
        raise ChatomonConfigError("This agent is guarded already. Put all orbitals in one atom.")
    if type(graph) not in GATED_KINDS:
        raise ChatomonConfigError(
            f"The nodes of a {type(graph).__name__} are out of reach, so it cannot be guarded. "
            "Call it from a node of a StateGraph, and pass that graph to from_agent()."
        )


def guarded_graph(graph: Graph, setup: AgentSetup) -> Graph:
    """A copy of the graph that enforces the guard. `setup` has what the user has said of it."""
    parts, keys, guard = gated_parts(graph, is_root=True), setup.keys, setup.guard
    if agent := agent_in(graph):
        if keys != StateKeys():
            raise ChatomonConfigError("The keys of create_agent's state are known. Name none.")
        system = agent.system_message and text_of(agent.system_message)
        setup = AgentSetup(
            guard, setup.model, system_prompt=system, tools_vary=agent.has_middleware
        )
    else:
        if guard.may_change_tool_steps():
            survey.refuse_unmarked_graphs(graph)
        setup = replace(setup, keys=survey.described(graph, keys), is_hand_built=True)
        reads = [REFUSAL_CHANNEL, *graph.channels.keys() & {keys.messages}]
        node = _compat.refusal_node(graph, RefusalNode(), REFUSAL_CHANNEL, reads)
        parts["nodes"][REFUSAL_NODE] = node
        parts["channels"][REFUSAL_CHANNEL] = EphemeralValue(dict, guard=False)
    parts["builder"] = builder = copy(graph.builder)
    vars(builder)["compile"] = _refuse_to_compile
    attributes = _compat.graph_arguments(graph) | parts
    return GuardedGraph(setup=setup, draw=graph.get_graph, **attributes)


def _refuse_to_compile(*args: object, **kwargs: object) -> NoReturn:
    """A second graph from the same builder would have no gates."""
    raise ChatomonConfigError(NOT_THE_GUARDED_GRAPH)


class GuardedGraph(Graph):
    """`invoke`, `batch`, the event streams and `update_state` all lead to the methods here."""

    def __init__(self, *, setup: AgentSetup, draw: Callable[..., Any], **attributes: Any) -> None:
        super().__init__(**attributes)
        self.setup, self.draw = setup, draw

    def get_graph(self, config: RunnableConfig | None = None, **kw: Any) -> Any:
        """The drawing of the graph as it was given. LangGraph cannot see edges through a gate."""
        return self.draw(config, **kw)

    async def aget_graph(self, config: RunnableConfig | None = None, **kw: Any) -> Any:
        return self.draw(config, **kw)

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
        if isinstance(input, InputHolder):
            input.task = asyncio.current_task()
        graph_run = _GraphRun(self, config, kw, sync)
        async with graph_run.run.turn:
            admitted = await graph_run.enter(input)
            if self.setup.is_hand_built and graph_run.run.turn.is_refusing():
                kw |= {"interrupt_before": [END], "interrupt_after": [END]}  # That is, nowhere.
            chunks = blocking.as_stream(start(admitted, graph_run.thread.config_for_run, **kw))
            async with aclosing(chunks):
                try:
                    while (chunk := await graph_run.step(chunks)) is not _END:
                        yield chunk
                finally:  # Closing the stream waits for the tasks, so cancel them first.
                    graph_run.run.cancel_tasks()
            await graph_run.leave()

    def astream_events(self, input: Any, config: RunnableConfig | None = None, **kw: Any) -> Any:
        if kw.get("version") == "v3":  # It does not echo its input.
            return super().astream_events(input, config, **kw)
        holder: Any = InputHolder(input)
        return with_admitted_input(super().astream_events(holder, config, **kw), holder)

    async def astream_log(
        self, input: Any, config: RunnableConfig | None = None, **kw: Any
    ) -> AsyncIterator[Any]:
        """LangChain's method lets the run go on when its reader has gone. This one aborts it."""
        holder: Any = InputHolder(input)
        patches: Any = super().astream_log(holder, config, **kw)
        async with aclosing(patches):
            try:
                while True:
                    step = asyncio.ensure_future(anext(patches, _END))
                    if (patch := await asyncio.shield(step)) is _END:
                        return
                    yield patch
            finally:
                if holder.task:
                    holder.task.cancel()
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
        """An update that brings a user's or a tool's words is checked and reported as a turn."""

        async def check(values: Any) -> Any:
            given = await GraphInput.read(values, self.setup.keys)
            if not given.needs_checks():
                return values
            graph_run = _GraphRun(self, config, {}, sync)
            async with graph_run.run.turn as turn:
                await given.admit(turn, await graph_run.thread.messages(self.setup.keys))
                return await given.written()

        async def admit(values: Any, as_node: str | None = None, *rest: Any) -> StateUpdate:
            if as_node == "__copy__" and isinstance(values, list):  # A fork, with its own updates.
                return StateUpdate(cast(Any, [(await admit(*u))[:2] for u in values]), as_node)
            return StateUpdate(await check(values), as_node, *rest)

        return [[await admit(*update) for update in step] for step in supersteps]


class _GraphRun:
    """What happens before and after one run of the graph."""

    def __init__(
        self, graph: GuardedGraph, config: RunnableConfig | None, kw: dict[str, Any], sync: bool
    ) -> None:
        self.sync = sync
        self.thread = thread = StoredThread(graph, config, sync)
        self.stops_at_nodes = bool(
            graph.interrupt_before_nodes
            or graph.interrupt_after_nodes
            or kw.get("interrupt_before")
            or kw.get("interrupt_after")
        )
        context = kw.get("context")
        context = thread.outer_context if context is None else _coerced(context, graph)
        self.run = graph.setup.start_run(thread.id, context, sync)

    async def enter(self, input: Any) -> Any:
        """The input as LangGraph may see it."""
        holder = input if isinstance(input, InputHolder) else InputHolder(input)
        raw, holder.value = holder.value, None
        run, setup = self.run, self.run.setup
        is_command = isinstance(raw, Command)
        if is_command:
            _refuse_sends(raw)
        given = await GraphInput.read(raw, setup.keys)
        if setup.is_hand_built and not is_command:
            given.refuse_unnamed_text()
        state = await self.thread.state() if raw is None or is_command else None
        stored = messages_of(state, setup.keys) if state else await self.thread.messages(setup.keys)
        resume, waiting = raw.resume if is_command else None, waiting_calls(stored or ())
        interrupts = state.interrupts if state else ()
        is_review = waiting or any(calls_under_review(each.value, []) for each in interrupts)
        if setup.is_hand_built and not is_review:  # The graph has asked the user a question.
            run.asked += await given.admit(run.turn, stored, texts_in(resume))
            resume = with_texts(resume, run.asked)
        else:
            await given.admit(run.turn, stored)
            if resume is not None:
                resume = await without_callbacks(admit_resume(run, resume, interrupts, waiting))
        run.asked.append(given.text)
        admitted = await given.written()
        holder.value = replace(admitted, resume=resume) if is_command else admitted
        return holder.value

    async def step(self, chunks: AsyncIterator[Any]) -> Any:
        """The graph's next chunk. The run is current only for this step, not for the reader."""
        task = None if self.sync else asyncio.current_task()
        cancellations = task.cancelling() if task else 0
        try:
            chunk = await blocking.with_value(running, self.run, anext(chunks, _END))
        except GraphBubbleUp as signal:  # A graph inside another pauses, or hands control back.
            if isinstance(signal, GraphInterrupt):
                self.run.turn.pause()
            await self.run.turn.close()
            raise
        if task and task.cancelling() > cancellations:  # LangGraph swallows one while it tidies up.
            raise asyncio.CancelledError
        return chunk

    async def leave(self) -> None:
        if self.stops_at_nodes and (state := await self.thread.state(latest=True)) and state.next:
            self.run.turn.pause()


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
