"""Recovers the arguments that `create_agent` was given, from the graph that it made.

A compiled graph does not list its model or middleware. They live in the closures of its nodes,
which this module, and no other, reads. It changes nothing, and refuses what it cannot recognise.
"""

from collections.abc import Iterator
from graphlib import TopologicalSorter
from inspect import getclosurevars, ismethod, unwrap
from itertools import pairwise
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware

from chatomon.connectors.langchain.graph import Graph, GuardedGraph
from chatomon.errors import ChatomonConfigError

_INSTEAD = (
    "Pass its chat model to from_agent() and build the graph on the guarded model, or pass the "
    "arguments of create_agent to LangChainConnector(model, ...)."
)


def arguments_of(graph: Graph) -> dict[str, Any]:
    if isinstance(graph, GuardedGraph):
        raise ChatomonConfigError("This agent is guarded already. Put all orbitals in one atom.")
    try:
        arguments = _read(graph)
    except (AttributeError, KeyError, TypeError) as error:
        raise ChatomonConfigError(
            "This graph was not made by create_agent, so its model calls cannot be found and "
            f"guarded. {_INSTEAD}"
        ) from error
    if _shape(create_agent(**arguments)) != _shape(graph):
        raise ChatomonConfigError(
            f"This graph was changed after create_agent made it, and cannot be rebuilt. {_INSTEAD}"
        )
    return arguments


def _read(graph: Any) -> dict[str, Any]:
    nodes = {name: spec.runnable for name, spec in graph.builder.nodes.items()}
    held = getclosurevars(nodes["model"].func).nonlocals
    hooks = (node.func or node.afunc for name, node in nodes.items() if "." in name)
    orders = [
        list(_owners(held["wrap_model_call_handler"])),
        list(_owners(nodes["tools"]._wrap_tool_call)) if "tools" in nodes else [],
        [hook.__self__ for hook in hooks],
    ]
    return {
        "model": held["model"],
        "tools": held["default_tools"],
        "system_prompt": held["system_message"],
        "response_format": held["initial_response_format"],
        "middleware": _merged(orders),
        "state_schema": graph.builder.state_schema,
        "context_schema": graph.context_schema,
        "name": getclosurevars(held["_execute_model_sync"]).nonlocals["name"],
        "checkpointer": graph.checkpointer,
        "store": graph.store,
        "cache": graph.cache,
        "debug": graph.debug,
        "interrupt_before": graph.interrupt_before_nodes,
        "interrupt_after": graph.interrupt_after_nodes,
    }


def _owners(handler: Any) -> Iterator[AgentMiddleware[Any, Any, Any]]:
    """The middleware in a chain of wrappers, outermost first."""
    if handler is None:
        return
    if ismethod(method := unwrap(handler)) and isinstance(method.__self__, AgentMiddleware):
        yield method.__self__
        return
    held = getclosurevars(handler).nonlocals
    parts = [held["outer"], held["inner"]] if "outer" in held else [held["single_handler"]]
    for part in parts:
        yield from _owners(part)


def _merged(orders: list[list[Any]]) -> list[Any]:
    """One list that keeps every order."""
    by_name = {each.name: each for order in orders for each in order}
    sorter = TopologicalSorter[str](dict.fromkeys(by_name, ()))
    for order in orders:
        for earlier, later in pairwise(order):
            if earlier is not later:
                sorter.add(later.name, earlier.name)
    return [by_name[name] for name in sorter.static_order()]


def _shape(graph: Graph) -> object:
    policies = {name: (n.retry_policy, n.cache_policy) for name, n in graph.nodes.items()}
    return policies, graph.builder.edges, graph.channels.keys()
