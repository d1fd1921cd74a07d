"""Calls `create_agent` with the gates in place, and finds the arguments of an existing agent."""

from collections.abc import Mapping
from graphlib import TopologicalSorter
from itertools import pairwise
from typing import Any, NoReturn

from langchain.agents import create_agent
from langchain_core.messages import SystemMessage

from chatomon import ChatomonConfigError
from chatomon.connectors.base import Guard
from chatomon.connectors.langchain import _compat
from chatomon.connectors.langchain.graph import Graph, GuardedGraph
from chatomon.connectors.langchain.messages import text_of, with_instructions
from chatomon.connectors.langchain.middleware import (
    ChatomonModel,
    ChatomonReplies,
    has_hook,
    with_checked_nodes,
)
from chatomon.connectors.langchain.proxy import GatedModel
from chatomon.connectors.langchain.run_state import NOT_THE_GUARDED_GRAPH, AgentSetup
from chatomon.connectors.langchain.tools import ChatomonCalls, ChatomonResults

_INSTEAD = (
    "Pass its chat model to from_agent() and build the graph on the guarded model, or pass the "
    "arguments of create_agent to LangChainConnector(model, ...)."
)


def guarded_agent(model: Any, guard: Guard, options: Mapping[str, Any]) -> Graph:
    """Each middleware costs time in every turn, so an agent gets only those that it needs."""
    options = dict(options)
    own = list(options.pop("middleware", ()))
    prompt = options.get("system_prompt")
    system = [SystemMessage(prompt) if isinstance(prompt, str) else prompt] if prompt else []
    system = with_instructions(system, guard.instructions)
    changes_requests = any(has_hook(each, "wrap_model_call") for each in own)
    setup = AgentSetup(guard, text_of(system[0]) if system else None, changes_requests)

    middleware = [with_checked_nodes(each, guard) for each in own]
    if changes_requests:
        middleware.insert(0, ChatomonReplies(guard))
    if changes_requests or guard.instructions_vary or options.get("response_format") is not None:
        middleware.append(ChatomonModel(guard))
    else:
        model = GatedModel.around(model, guard)
        options["system_prompt"] = system[0] if system else None
    if options.get("tools") or any(
        getattr(each, "tools", None) or has_hook(each, "wrap_tool_call") for each in own
    ):
        middleware = [ChatomonResults(guard), *middleware, ChatomonCalls(guard)]
    graph = create_agent(model, middleware=middleware, **options)
    vars(graph.builder)["compile"] = _refuse_to_compile
    return GuardedGraph(setup=setup, **_compat.graph_arguments(graph))


def _refuse_to_compile(*args: object, **kwargs: object) -> NoReturn:
    """A second graph from the same builder would store its input before any check."""
    raise ChatomonConfigError(NOT_THE_GUARDED_GRAPH)


def arguments_of(graph: Graph) -> dict[str, Any]:
    """The arguments from which `create_agent` makes this graph again."""
    if isinstance(graph, GuardedGraph):
        raise ChatomonConfigError("This agent is guarded already. Put all orbitals in one atom.")
    try:
        arguments, orders = _compat.agent_arguments(graph)
    except (AttributeError, KeyError, TypeError) as error:
        raise ChatomonConfigError(
            "This graph was not made by create_agent, so its model calls cannot be found and "
            f"guarded. {_INSTEAD}"
        ) from error
    for name in ("context_schema", "checkpointer", "store", "cache", "debug"):
        arguments[name] = getattr(graph, name)
    arguments.update(
        middleware=_merged(orders),
        state_schema=graph.builder.state_schema,
        interrupt_before=graph.interrupt_before_nodes,
        interrupt_after=graph.interrupt_after_nodes,
    )
    if _shape(create_agent(**arguments)) != _shape(graph):
        raise ChatomonConfigError(
            f"This graph was changed after create_agent made it, and cannot be rebuilt. {_INSTEAD}"
        )
    return arguments


def _merged(orders: list[list[Any]]) -> list[Any]:
    """One list of middleware that keeps the order of each given list."""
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
