"""The guarded chat model."""

import subprocess
import sys
from functools import reduce
from operator import add

import pytest
from langchain.agents import create_agent
from langchain_core.caches import InMemoryCache
from langchain_core.globals import set_llm_cache
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from pydantic import BaseModel

from chatomon import ChatomonConfigError, TurnRefused, Verdict, orbital, turn_scope
from chatomon.connectors.langchain import LangChainConnector
from tests.langchain.support import (
    EMAIL,
    PLACEHOLDER,
    REFUSAL,
    Heard,
    atom,
    calls,
    say,
    scripted,
    texts,
)


class Order(BaseModel):
    note: str


def guarded(model, **settings):
    return atom(LangChainConnector.from_agent(model), **settings).build()


def lookup(who: str):
    """Look someone up."""
    return f"Ask {EMAIL}"


async def joined(chunks):
    return reduce(add, [chunk async for chunk in chunks])


async def last_output(events):
    events = [event async for event in events]
    assert EMAIL not in repr(events)
    return events[-1]["data"]["output"]


WAYS = {
    "invoke": lambda m, text, c: m.invoke(text, c),
    "ainvoke": lambda m, text, c: m.ainvoke(text, c),
    "stream": lambda m, text, c: reduce(add, m.stream(text, c)),
    "astream": lambda m, text, c: joined(m.astream(text, c)),
    "batch": lambda m, text, c: m.batch([text], c)[0],
    "events": lambda m, text, c: last_output(m.astream_events(text, c)),
    "bound_events": lambda m, text, c: last_output(m.bind(seed=1).astream_events(text, c)),
    "generate": lambda m, text, c: m.generate([[HumanMessage(text)]], **c).generations[0][0],
}


@pytest.mark.parametrize("way", WAYS)
async def test_every_way_of_calling_it_is_one_guarded_run(way):
    model, heard = scripted("a walrus", f"Ask {EMAIL}"), Heard()
    with turn_scope() as scope:
        reply = WAYS[way](guarded(model), f"I am {EMAIL}", {"callbacks": [heard]})
        reply = await reply if hasattr(reply, "__await__") else reply
    assert reply.text == "Ask [email]"
    assert [report.attempts for report in scope.reports] == [2]
    assert "I am [email]" in heard.text
    assert EMAIL not in model.sent + heard.text
    assert "walrus" not in heard.text


def test_in_a_chain_its_instructions_follow_the_prompts():
    model = scripted("Fine.")
    prompt = ChatPromptTemplate([("system", "Be brief."), ("user", "{question}")])
    chain = prompt | guarded(model, instructions="Be kind.") | StrOutputParser()
    assert chain.invoke({"question": "a walrus"}) == REFUSAL
    assert chain.invoke({"question": "Hello"}) == "Fine."
    assert [m.text for m in model.requests[0][0]] == ["Be brief.\n\nBe kind.", "Hello"]


def test_in_a_hand_built_graph_the_model_reads_no_raw_message_or_result():
    model = scripted(calls("lookup", who=EMAIL), "Done.", "Welcome.")
    bound = guarded(model).bind_tools([lookup])
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [bound.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode([lookup])).add_edge(START, "model").add_edge("tools", "model")
    graph = graph.add_conditional_edges("model", tools_condition).compile()
    with turn_scope() as scope:
        state = graph.invoke(say(f"I am {EMAIL}"))
        state = graph.invoke({"messages": [*state["messages"], "Thanks"]})
    assert texts(state)[-3:] == ["Done.", "Thanks", "Welcome."]
    assert [report.outcome for report in scope.reports] == ["paused", "answered", "answered"]
    assert EMAIL not in model.sent


def test_streamed_tool_calls_are_the_checked_ones():
    chunks = guarded(scripted(calls("lookup", who=EMAIL))).bind_tools([lookup]).stream("Go")
    assert reduce(add, chunks).tool_calls[0]["args"] == {"who": "[email]"}


def test_a_rewrite_is_offered_no_tools():
    model = scripted("a walrus", "Fine.")
    history = ["Go", calls("lookup", who="Kim"), ToolMessage("Found.", tool_call_id="call-1")]
    guarded(model).bind_tools([lookup], tool_choice="auto").invoke(history)
    assert [sorted(options) for _, options in model.requests] == [
        ["max_tokens", "tool_choice", "tools"],
        ["max_tokens"],
    ]


def test_structured_output_passes_the_output_chain():
    model = scripted(calls("Order", note="a walrus"), calls("Order", note=EMAIL))
    typed = guarded(model, tool_call_orbitals=[]).with_structured_output(Order)
    assert typed.invoke("Hello") == Order(note="[email]")
    with pytest.raises(TurnRefused):
        typed.invoke("a walrus")


def test_create_agents_output_tool_is_known_for_what_it_is():
    model = guarded(scripted(calls("Order", note=EMAIL)), tool_call_orbitals=[])
    state = create_agent(model, response_format=Order).invoke(say("Hello"))
    assert state["structured_response"] == Order(note="[email]")


def test_a_cached_draft_is_checked_like_any_other():
    model = guarded(scripted(f"Ask {EMAIL}"))
    set_llm_cache(InMemoryCache())
    try:
        with turn_scope() as scope:
            replies = [model.invoke("Hello").text for _ in range(2)]
    finally:
        set_llm_cache(None)
    assert replies == ["Ask [email]"] * 2
    assert [len(report.output) for report in scope.reports] == [2, 2]


def test_a_question_has_its_own_limit_and_nothing_that_the_user_bound():
    @orbital
    async def judge(ctx):
        return Verdict.edit(f"{ctx.max_tokens} {await ctx.ask('Well?', max_tokens=7)}")

    model = scripted("Fine.", "Judged.", max_tokens=400)
    reply = guarded(model.bind_tools([lookup]), output_orbitals=[judge]).invoke("Hello")
    assert (reply.text, model.requests[1][1]) == ("400 Judged.", {"max_tokens": 7})


def test_the_stream_that_cannot_be_guarded_is_refused():
    model = guarded(scripted())
    assert isinstance(model, BaseChatModel)
    for start in (model.stream_events, model.astream_events):
        with pytest.raises(ChatomonConfigError, match="astream_events"):
            start("a walrus", version="v3")


async def test_its_chat_keeps_what_was_admitted():
    chat = atom(LangChainConnector.from_agent(scripted("Fine."))).chat()
    await chat.send("a walrus")
    assert [text async for text in chat.stream(f"I am {EMAIL}")] == ["Fine."]
    stored = [message.content for message in await chat.history()]
    assert stored == [PLACEHOLDER, REFUSAL, "I am [email]", "Fine."]


def test_it_needs_only_langchain_core():
    program = """
import sys
sys.modules.update(langchain=None, langgraph=None)
from langchain_core.language_models import FakeListChatModel
from chatomon import Atom
from chatomon.connectors.langchain import LangChainConnector
connector = LangChainConnector.from_agent(FakeListChatModel(responses=["Fine."]))
print(Atom(name="bot", connector=connector).build().invoke("Hello").text)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "Fine.\n"
