"""Small hand-built graphs, and ways to run one that keep all that it shows."""

from itertools import pairwise

from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from chatomon import turn_scope
from chatomon.connectors.langchain import LangChainConnector
from tests.langchain.support import THREAD, Heard, atom

MODES = ["values", "updates", "messages", "custom", "checkpoints", "tasks", "debug", "tools"]


def guarded(graph, settings=(), **options):
    return atom(LangChainConnector.from_agent(graph, **options), **dict(settings)).build()


def answering(model):
    return lambda state: {"messages": [model.invoke(state["messages"])]}


def unchanged(state):
    return state


def in_a_row(*nodes, state=MessagesState, **schemas):
    """A builder whose nodes are named a, b, c and so on."""
    builder = StateGraph(state, **schemas)
    for name, node in zip("abcdef", nodes, strict=False):
        builder.add_node(name, node)
    for start, end in pairwise([START, *builder.nodes]):
        builder.add_edge(start, end)
    return builder


def with_tools(model, tools):
    """The usual loop. `tools` is a list of functions, or the node that runs them."""
    builder = in_a_row(answering(model))
    builder.add_node("tools", ToolNode(tools) if isinstance(tools, list) else tools)
    return builder.add_conditional_edges("a", tools_condition).add_edge("tools", "a")


class Watched:
    """One run, in every stream mode and with a callback."""

    def __init__(self):
        self.heard, self.events = Heard(), []

    def __repr__(self):
        return repr(self.events) + self.heard.text

    def of(self, mode):
        return [event for _, kind, event in self.events if kind == mode]

    @property
    def pieces(self):
        """The text of the replies, as a front end gets it."""
        messages = [message for message, _ in self.of("messages")]
        return [m.text for m in messages if m.type in ("ai", "AIMessageChunk") and m.text]

    @property
    def state(self):
        return [event for path, kind, event in self.events if kind == "values" and not path][-1]

    @property
    def nodes(self):
        return [name for update in self.of("updates") for name in update]


async def watch(graph, input, sync=True):
    run = Watched()
    arguments = input, {**THREAD, "callbacks": [run.heard]}
    options = {"stream_mode": MODES, "subgraphs": True}
    with turn_scope() as scope:
        if sync:
            run.events += graph.stream(*arguments, **options)
        else:
            run.events += [event async for event in graph.astream(*arguments, **options)]
    (run.report,) = scope.reports
    return run


def everything_in(saver):
    """Every checkpoint and pending write in an `InMemorySaver`, raw."""
    return repr([saver.storage, saver.writes, saver.blobs])
