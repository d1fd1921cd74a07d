"""Copies the nodes of a compiled graph, and of the graphs inside it, with a gate around each."""

from collections.abc import Iterator
from copy import deepcopy
from functools import partial
from typing import Any, Self

from langchain_core.runnables import Runnable, RunnableSequence, RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase
from langgraph.constants import START
from langgraph.errors import GraphInterrupt
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolNode

from chatomon import ChatomonConfigError, blocking
from chatomon.connectors.langchain import _compat
from chatomon.connectors.langchain.agent import ModelNode, agent_in
from chatomon.connectors.langchain.callbacks import current_node
from chatomon.connectors.langchain.ending import Edges, joins_in
from chatomon.connectors.langchain.node_run import NodeRun, Step, call
from chatomon.connectors.langchain.node_writes import NodeWrites
from chatomon.connectors.langchain.own_code import run_node
from chatomon.connectors.langchain.run_state import Reducers, RunState, current_run
from chatomon.connectors.langchain.state_updates import reducers_of
from chatomon.connectors.langchain.tools import with_tool_gate
from chatomon.connectors.langchain.values import fields_of, with_fields
from chatomon.connectors.langchain.writes import Writes

Graph = CompiledStateGraph[Any, Any, Any, Any]
Code = Runnable[Any, Any]


def gated_parts(graph: Graph, is_root: bool = False) -> dict[str, Any]:
    """The graph's `nodes` and `channels`, with gates. They work only within a guarded run."""
    in_agent, joins, nodes = bool(agent_in(graph)), joins_in(graph.channels), {}
    reducers = reducers_of(graph.builder.channels)
    for name, node in graph.nodes.items():
        if node.cache_policy or graph.cache_policy:
            raise ChatomonConfigError(
                f"The node {name!r} has a cache_policy. A cached node's update would pass no "
                "check, and a refusal would be cached too. Cache inside the node's function."
            )
        changes: dict[str, Any] = {}
        if name != START:
            changes["bound"] = _gate(node.bound, in_agent, reducers)
        if not in_agent:
            changes["writers"] = [Edges(node.writers, list(joins), is_root)]
        nodes[name] = node.copy(changes)
    return {"nodes": nodes, "channels": graph.channels | joins}


def _gate(code: Any, in_agent: bool, reducers: Reducers) -> "_Node":
    if agent := _compat.agent_of(code):
        return _Node(ModelNode(code, agent), in_agent)
    if type(code) is ToolNode:
        return _Node(with_tool_gate(code, in_agent), in_agent)
    if type(code) in GATED_KINDS:
        return _Node(Graph(**_compat.graph_arguments(code) | gated_parts(code)), in_agent)
    return _OwnCode(_with_inner_gates(code), in_agent, reducers)


def _with_inner_gates(code: Any) -> Any:
    """A copy of a chain, a retry or a fallback, with gates in its graphs and tool nodes."""
    match code:
        case ToolNode():
            return with_tool_gate(code)
        case RunnableSequence():
            return RunnableSequence(*map(_with_inner_gates, code.steps), name=code.name)
        case RunnableBindingBase():
            return code.model_copy(update={"bound": _with_inner_gates(code.bound)})
        case RunnableWithFallbacks():
            first, *others = map(_with_inner_gates, code.runnables)
            return code.model_copy(update={"runnable": first, "fallbacks": others})
    return InnerGraph.around(code) if type(code) is CompiledStateGraph else code


class _Node(Step):
    """A node that has gates inside it, so that all it writes is checked."""

    def __init__(self, code: Code, in_agent: bool) -> None:
        self.code, self.in_agent = code, in_agent
        # A paused subgraph runs none of its nodes then, but hands over what it has written so far.
        self.runs_when_refusing = in_agent or (
            type(code) is CompiledStateGraph and not agent_in(code)
        )

    async def run(self, input: Any, config: Any, sync: bool) -> Any:
        run = current_run()
        if run.turn.is_refusing() and not self.runs_when_refusing:
            return None
        try:
            return await self._run_code(run, input, config, sync)
        except GraphInterrupt:
            run.turn.pause()
            raise

    async def _run_code(self, run: RunState, state: Any, config: Any, sync: bool) -> Any:
        return await call(self.code, state, config, sync)


class _OwnCode(_Node):
    """A node of the user's. What it does is hidden, and what it writes is checked."""

    def __init__(self, code: Code, in_agent: bool, reducers: Reducers) -> None:
        super().__init__(code, in_agent)
        self.reducers = reducers

    async def _run_code(self, run: RunState, state: Any, config: Any, sync: bool) -> Any:
        node = NodeRun(run, config)
        if self.in_agent:
            gate = Writes(run, state, self.reducers)
        else:
            if run.turn.enforces("output") or run.turn.enforces("tool_call"):
                unchecked = map(fields_of(state).get, run.setup.keys.unchecked)
                state = node.working_copy.of(state, unwatched=unchecked)
            gate = NodeWrites(node, state, self.reducers)
        return await run_node(node, gate, self.code, _own_copy(state, gate), sync)


def _own_copy(state: Any, gate: Writes) -> Any:
    """A new message or reply counts only if the node returns it, and so has it checked."""
    if not (fields := dict(fields_of(state))):
        return dict(state) if isinstance(state, dict) else state
    for key, value in fields.items():
        if isinstance(value, list) and gate.has_messages(key, value):
            fields[key] = list(value)
        elif key == gate.keys.reply:
            fields[key] = deepcopy(value)
    return with_fields(state, fields)


class InnerGraph(Graph):
    """A graph that a node's code calls. In a guarded run, a copy with gates runs in its place."""

    def __init__(self, *, gated: dict[str, Any], **attributes: Any) -> None:
        super().__init__(**attributes)
        self.gated = gated

    @classmethod
    def around(cls, graph: Any) -> Self:
        if type(graph) not in GATED_KINDS:
            raise ChatomonConfigError(
                "inner_graph() takes a compiled StateGraph that has no guard of its own, not "
                f"{type(graph).__name__}."
            )
        return cls(**_compat.graph_arguments(graph) | {"gated": gated_parts(graph)})

    def stream(self, input: Any, config: Any = None, **kw: Any) -> Iterator[Any]:
        if not (node := current_node.get()):
            return super().stream(input, config, **kw)
        return blocking.iterate(
            node.stream_marked(partial(self._copy().stream, input, **kw), config)
        )

    def astream(self, input: Any, config: Any = None, **kw: Any) -> Any:
        if not (node := current_node.get()):
            return super().astream(input, config, **kw)
        return node.stream_marked(partial(self._copy().astream, input, **kw), config)

    def _copy(self) -> Graph:
        return Graph(**_compat.graph_arguments(self) | self.gated)


GATED_KINDS = (CompiledStateGraph, InnerGraph)
"""The graphs that can be copied with gates. A subclass may run its nodes in a way of its own."""
