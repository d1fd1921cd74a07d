"""The CPU time that a guard adds to a turn of a hand-built LangGraph graph.

    uv run python -m benchmarks.graph

The graph has a router, an agent and a `ToolNode`, on a model that answers at once. Three cheap
checks stand on the input and three on the output. The variants take turns, in rounds.
"""

import asyncio
from collections.abc import Awaitable, Callable
from statistics import median
from time import process_time
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, convert_to_messages
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from chatomon import Atom, OrbitalContext, Verdict, orbital
from chatomon.connectors.langchain import LangChainConnector, reply_model

ROUNDS, TURNS = 15, 20
EARLIER = [("user", "Where is it?"), ("ai", "It is near.")]
CASES: dict[str, list[Any]] = {
    "a reply": ["Hello"],
    "a tool call, then a reply": ["Track it"],
    "a reply after 200 messages from the caller": [*EARLIER * 100, "Hello"],
}


class InstantModel(BaseChatModel):
    @property
    def _llm_type(self) -> str:
        return "instant"

    def _generate(self, messages: list[Any], *_: Any, **__: Any) -> ChatResult:
        message = AIMessage("It arrives today.")
        if messages[-1].text == "Track it":
            message = AIMessage("", tool_calls=[{"name": "track", "args": {}, "id": "1"}])
        return ChatResult(generations=[ChatGeneration(message=message)])

    async def _agenerate(self, messages: list[Any], *_: Any, **__: Any) -> ChatResult:
        return self._generate(messages)


async def track() -> str:
    """Say where the parcel is."""
    return "In transit."


def graph_on(model: BaseChatModel) -> Any:
    router_model = InstantModel()

    async def router(state: MessagesState) -> None:
        await router_model.ainvoke("Which agent?")

    async def route(state: MessagesState) -> str:
        return "agent"

    async def agent(state: MessagesState) -> dict[str, Any]:
        return {"messages": [await model.ainvoke(state["messages"])]}

    builder = StateGraph(MessagesState).add_node(router).add_node(agent)
    builder.add_node(ToolNode([track])).add_edge(START, "router").add_edge("tools", "agent")
    builder.add_conditional_edges("router", route).add_conditional_edges("agent", tools_condition)
    return builder.compile()


def guarded(graph: Any) -> Any:
    async def check(ctx: OrbitalContext) -> Verdict:
        return Verdict.block() if "walrus" in ctx.message else Verdict.allow()

    checks = [orbital(check, name=f"check_{number}") for number in range(3)]
    connector = LangChainConnector.from_agent(graph)
    atom = Atom(name="bot", connector=connector, input_orbitals=checks, output_orbitals=checks)
    return atom.build()


async def microseconds(turn: Callable[[Any], Awaitable[Any]], messages: list[Any]) -> float:
    began = process_time()
    for _ in range(TURNS):
        await turn({"messages": messages})
    return (process_time() - began) / TURNS * 1e6


async def main() -> None:
    graphs = {
        "bare": graph_on(InstantModel()),
        "unmarked": guarded(graph_on(InstantModel())),
        "marked": guarded(graph_on(reply_model(InstantModel()))),
    }
    for case, given in CASES.items():
        messages = convert_to_messages(given)
        rounds = [
            {name: await microseconds(graph.ainvoke, messages) for name, graph in graphs.items()}
            for _ in range(ROUNDS)
        ]
        added = {name: median(each[name] - each["bare"] for each in rounds) for name in graphs}
        print(
            f"{case}: bare {median(each['bare'] for each in rounds):,.0f} µs, "
            f"unmarked {added['unmarked']:+,.0f}, marked {added['marked']:+,.0f}"
        )


if __name__ == "__main__":
    asyncio.run(main())
