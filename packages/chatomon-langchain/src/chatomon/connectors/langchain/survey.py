"""Looks a graph over before it is guarded: for its keys, its model, and what cannot be guarded."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from inspect import isfunction, ismethod
from typing import Any, Union, get_args

from langchain_core.runnables import Runnable, RunnableParallel, RunnableSequence
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolNode

from chatomon import ChatomonConfigError
from chatomon.connectors.langchain import _compat
from chatomon.connectors.langchain.ending import REFUSAL_NODE
from chatomon.connectors.langchain.inner_model import Marked, is_chat_model
from chatomon.connectors.langchain.node_run import UNMARKED_GRAPH
from chatomon.connectors.langchain.nodes import Graph
from chatomon.connectors.langchain.run_state import StateKeys
from chatomon.connectors.langchain.standalone import GuardedChatModel
from chatomon.connectors.langchain.state_updates import reducers_of

_WRAPPED = ("bound", "runnable", "func", "afunc")


def described(graph: Graph, keys: StateKeys) -> StateKeys:
    """The keys that the user has named, with what the graph says of them."""
    state, given = graph.builder.channels, graph.builder.schemas[graph.builder.input_schema]
    listed = f"The state's keys are {sorted(state)}."
    if REFUSAL_NODE in graph.nodes:
        raise ChatomonConfigError(f"The guard needs the node name {REFUSAL_NODE!r} for itself.")
    if "__root__" in state:
        raise ChatomonConfigError("A graph's state needs named keys. Use MessagesState.")
    named = {keys.input, keys.reply, keys.messages} - {None, StateKeys().messages}
    if unknown := named - state.keys():
        raise ChatomonConfigError(f"The graph's state has no key {unknown.pop()!r}. {listed}")
    if (keys.input or keys.messages) not in given:
        raise ChatomonConfigError(
            f"The graph's input has no key {keys.input or keys.messages!r}, so the user's text "
            f"cannot be found. Give from_agent() a messages_key or an input_key. {listed}"
        )
    if not (keys.reply or keys.messages in state):
        raise ChatomonConfigError(
            "The graph's reply cannot be found. Give from_agent() a messages_key or a reply_key. "
            + listed
        )
    kind = state[keys.reply].ValueType if keys.reply else str
    return replace(keys, reply_type=None if _is_text(kind) else kind).within(reducers_of(state))


def _is_text(kind: Any) -> bool:
    """Whether this is `str`, perhaps optional or annotated."""
    if kind in (str, Any):
        return True
    origin = getattr(kind, "__origin__", None)
    is_container = isinstance(origin, type) and origin not in (str, Union)
    return not is_container and any(map(_is_text, get_args(kind)))


def model_of(graph: Graph) -> Any:
    """The model that writes the replies, or else any chat model that a node refers to."""
    parts = [part for _, part, _ in _parts_of(graph)]
    writers = [part for part in parts if isinstance(part, Marked)]
    writers += [agent.model for part in parts if (agent := _compat.agent_of(part))]
    model: Any = next(filter(is_chat_model, [*writers, *parts]), None)
    return model.binding.model if isinstance(model, GuardedChatModel) else model


def refuse_unmarked_graphs(graph: Graph) -> None:
    """Refuse a node whose function calls a graph with tools, since no gate can be put in there."""
    for node, part, in_function in _parts_of(graph):
        is_unmarked = in_function and type(part) is CompiledStateGraph
        if is_unmarked and any(isinstance(each, ToolNode) for _, each, _ in _parts_of(part)):
            raise ChatomonConfigError(UNMARKED_GRAPH.format(node=node))


def _parts_of(graph: Graph) -> Iterator[tuple[str, Any, bool]]:
    """What each node is made of or refers to, and whether a function's own code refers to it."""
    found = [(name, spec.runnable, False) for name, spec in graph.builder.nodes.items()]
    seen = {(id(graph), True)}
    for node, part, in_function in found:
        if (id(part), in_function) in seen:
            continue
        seen.add((id(part), in_function))
        yield node, part, in_function
        if isinstance(part, CompiledStateGraph):
            found += [(name, spec.runnable, False) for name, spec in part.builder.nodes.items()]
        else:
            is_code = in_function or isfunction(part) or ismethod(part)
            found += [(node, each, is_code) for each in _inside(part)]


def _inside(part: Any) -> list[Any]:
    match part:
        case RunnableSequence():
            return list(part.steps)
        case RunnableParallel():
            return list(part.steps__.values())
        case partial():
            return [part.func, *part.args, *part.keywords.values()]
        case Runnable() if not (isinstance(part, ToolNode) or _compat.agent_of(part)):
            return [vars(part)[name] for name in _WRAPPED if name in vars(part)]
    if not (isfunction(part) or ismethod(part)):
        return []
    own = getattr(getattr(part, "__self__", None), "__dict__", {})
    used = [*_compat.names_used_by(part), *(own[n] for n in part.__code__.co_names if n in own)]
    # The user's own helper functions are followed, and those of libraries are not.
    return [
        each
        for each in used
        if isinstance(each, Runnable) or (isfunction(each) and each.__module__ == part.__module__)
    ]
