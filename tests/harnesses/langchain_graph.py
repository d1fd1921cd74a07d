"""A hand-built LangGraph graph: a router, two agents, a review by a person, and a `ToolNode`.

START -> router -> parcels or billing -> END
                       ^        |
                     tools <- review
"""

from dataclasses import replace
from typing import Literal

from langchain.agents.structured_output import ProviderStrategy
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, SystemMessage, ToolMessage
from langchain_core.runnables import RunnableLambda
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, Send, interrupt

from chatomon.conformance.harness import Middleware
from chatomon.connectors.langchain import LangChainConnector, reply_model
from tests.harnesses.langchain import (
    LangChainHarness,
    LangChainResponsesHarness,
    OwnMiddleware,
    all_but,
)

AGENTS = ("parcels", "billing")


def router(state):
    """Its model is not marked. It runs in this process, since the scenarios script the server."""
    question = next(m for m in reversed(state["messages"]) if m.type == "human")
    choice = AIMessage("", additional_kwargs={"agent": AGENTS[len(question.text) % 2]})
    model = GenericFakeChatModel(messages=iter([choice]), disable_streaming=True)
    return {"agent": model.invoke(state["messages"]).additional_kwargs["agent"]}


def agent_node(model, tools, needs):
    hooks, schema = OwnMiddleware(needs.middleware or Middleware()), needs.output_type
    system = [SystemMessage(needs.from_agent)] if needs.from_agent else []
    if schema and not tools:
        model = model.with_structured_output(schema, include_raw=True).pick("raw")
    elif tools:
        # Given a class, the bare client would add its own `parsed_arguments` to later requests.
        model = model.bind_tools(
            tools, **ProviderStrategy(schema).to_model_kwargs() if schema else {}
        )

    def update(reply):
        if not schema or reply.tool_calls:
            return {"messages": [reply]}
        return {"messages": [reply], "structured_response": schema.model_validate_json(reply.text)}

    def answer(state):
        prompt = [*system, *state["messages"]]
        return update(hooks._cached_reply() or hooks._after_model(model.invoke(prompt)))

    async def aanswer(state):
        prompt = [*system, *state["messages"]]
        return update(hooks._cached_reply() or hooks._after_model(await model.ainvoke(prompt)))

    return RunnableLambda(answer, aanswer)


def review_node(needs):
    """It asks in the form of `HumanInTheLoopMiddleware`, which the neutral chat can answer."""

    def review(state) -> Command[Literal["tools", "parcels", "billing"]]:
        response = state["messages"][-1]
        asked = [call for call in response.tool_calls if call["name"] in needs.approval]
        if not asked:
            return Command(goto="tools")
        question = {
            "action_requests": [{"name": call["name"], "args": call["args"]} for call in asked],
            "review_configs": [{"allowed_decisions": ["approve", "edit", "reject"]}] * len(asked),
        }
        answers = zip(asked, interrupt(question)["decisions"], strict=True)
        decisions = {call["id"]: decision for call, decision in answers}
        calls, denials, sends = [], [], []
        for call in response.tool_calls:
            decision = decisions.get(call["id"], {"type": "approve"})
            calls.append(call | decision.get("edited_action", {}))
            if decision["type"] == "reject":
                note = decision.get("message") or "Denied."
                denials.append(ToolMessage(note, tool_call_id=call["id"], status="error"))
            else:
                sends.append(Send("tools", [calls[-1]]))
        edited = AIMessage(response.content, tool_calls=calls, id=response.id)
        return Command(update={"messages": [edited, *denials]}, goto=sends or state["agent"])

    return review


def tool_node(tools, needs):
    options = {"handle_tool_errors": True} if needs.detailed_errors else {}
    if needs.middleware:
        own = OwnMiddleware(needs.middleware)
        options |= {"wrap_tool_call": own.wrap_tool_call, "awrap_tool_call": own.awrap_tool_call}
    return ToolNode(tools, **options)


class LangChainGraphHarness(LangChainResponsesHarness):
    """On OpenAI's Responses API, whose replies can hold the most, and in every mode."""

    name = "LangGraph, hand-built"
    modes = LangChainHarness.modes
    lacks = all_but(LangChainResponsesHarness.lacks, "spans")
    instrumented = LangChainHarness.instrumented
    output_methods = ()

    def graph(self, needs, model):
        class State(MessagesState):
            agent: str
            structured_response: needs.output_type

        def after_agent(state):
            return "review" if state["messages"][-1].tool_calls else END

        def after_tools(state):
            result = state["messages"][-1]
            is_reply = result.name in needs.direct and result.status == "success"
            return END if is_reply else state["agent"]

        tools, graph = self.tools(needs), StateGraph(State)
        graph.add_node(router).add_edge(START, "router")
        graph.add_conditional_edges("router", lambda state: state["agent"], AGENTS)
        for name in AGENTS:
            graph.add_node(name, agent_node(model, tools, needs))
            graph.add_conditional_edges(name, after_agent, ["review", END])
        graph.add_node("review", review_node(needs)).add_node("tools", tool_node(tools, needs))
        graph.add_conditional_edges("tools", after_tools, [*AGENTS, END])
        return graph.compile(checkpointer=self.saver())

    def connector(self, needs):
        return LangChainConnector.from_agent(
            self.graph(needs, reply_model(self.model(needs))),
            turn_metadata=needs.turn_metadata,
            system_prompt=needs.from_agent,
            reply_key=needs.output_type and "structured_response",
        )

    def unguarded(self, needs):
        settings = needs.model_settings or dict(self.bare_settings)
        return self.graph(needs, self.model(replace(needs, model_settings=settings)))
