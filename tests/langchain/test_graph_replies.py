"""The input and the replies of hand-built graphs, with marked and unmarked models."""

from unittest.mock import MagicMock

import pytest
from langchain_core.callbacks import UsageMetadataCallbackHandler, dispatch_custom_event
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.tracers.context import collect_runs
from langgraph.cache.memory import InMemoryCache
from langgraph.config import get_stream_writer
from langgraph.func import entrypoint
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.graph.message import push_message
from langgraph.types import CachePolicy, RetryPolicy
from langsmith import Client, tracing_context

from chatomon import BySentence, ChatomonConfigError, Verdict, orbital
from chatomon.connectors.langchain import reply_model
from chatomon.orbitals import TurnLimitOrbital
from tests.langchain.graphs import answering, everything_in, guarded, in_a_row, unchanged, watch
from tests.langchain.support import (
    EMAIL,
    PLACEHOLDER,
    REFUSAL,
    THREAD,
    no_walrus,
    say,
    scripted,
    texts,
)


class Noted(MessagesState):
    note: str


def must_not_run(state):
    raise AssertionError("It ran.")


@pytest.mark.parametrize("pauses", [None, "*"])
async def test_a_refused_turn_runs_no_node_and_no_router(memory, sync, pauses):
    builder = StateGraph(MessagesState).add_node("a", must_not_run)
    builder.add_conditional_edges(START, must_not_run)
    graph = guarded(builder.compile(memory, interrupt_before=pauses))

    run = await watch(graph, say("a walrus"), sync)

    assert (texts(run.state), run.pieces) == ([PLACEHOLDER, REFUSAL], [REFUSAL])
    assert (run.nodes, run.report.outcome) == (["chatomon"], "blocked")
    assert run.state["messages"][-1].response_metadata["chatomon"]["outcome"] == "blocked"
    assert graph.get_state(THREAD).next == ()
    assert "a walrus" not in repr(run) + everything_in(memory)


async def test_an_unmarked_reply_is_checked_before_it_is_stored_or_streamed(memory, sync):
    def answer(state):
        reply = model.invoke(state["messages"])
        return {"messages": [reply], "note": reply.text}

    model = scripted(f"Write to {EMAIL} today.")
    graph = guarded(in_a_row(answer, state=Noted).compile(memory))

    run = await watch(graph, say(f"I am {EMAIL}"), sync)

    assert texts(run.state) == ["I am [email]", "Write to [email] today."]
    assert run.pieces == [run.state["note"]] == ["Write to [email] today."]
    assert EMAIL not in repr(run) + everything_in(memory) + model.sent


async def test_an_unmarked_reply_reaches_the_event_stream_whole():
    graph = guarded(in_a_row(answering(scripted(f"Ask {EMAIL}"))).compile())
    events = [event async for event in graph.astream_events(say("Hi"))]
    chunks = [e["data"]["chunk"].text for e in events if e["event"] == "on_chat_model_stream"]
    assert chunks == ["Ask [email]"]
    assert EMAIL not in repr(events)


@pytest.mark.parametrize("mark", [lambda model: model, reply_model], ids=["unmarked", "marked"])
async def test_a_blocked_reply_reaches_no_router_and_the_next_turn_works(memory, sync, mark):
    def answer(state):
        reply = model.invoke(state["messages"])
        return {"messages": [reply], "note": reply.text.upper()}

    model = mark(scripted("a walrus", "END"))
    builder = in_a_row(answer, state=Noted)
    builder.add_conditional_edges("a", lambda state: state["note"], {"END": END})
    graph = guarded(builder.compile(memory), {"max_retries": 0})

    run = await watch(graph, say("Hi"), sync)

    assert (texts(run.state), run.pieces) == (["Hi", REFUSAL], [REFUSAL])
    assert "a walrus" not in (repr(run) + everything_in(memory)).lower()
    assert texts((await watch(graph, say("Hi"), sync)).state)[-1] == "END"


async def test_a_marked_model_rewrites_streams_and_gets_the_instructions(memory, sync):
    model = scripted("a walrus.", "It left. It is near.")
    prompt = ChatPromptTemplate([("system", "Be brief."), ("placeholder", "{messages}")])
    chain = prompt | reply_model(model) | StrOutputParser()
    graph = in_a_row(lambda state: {"messages": [("ai", chain.invoke(state))]}).compile(memory)
    settings = {"output_orbitals": [BySentence(no_walrus)], "instructions": "Be kind."}

    run = await watch(guarded(graph, settings), say("Hi"), sync)

    assert run.pieces[:2] == ["It left. ", "It is near."]
    assert "".join(run.pieces) == texts(run.state)[-1] == "It left. It is near."
    assert model.requests[0][0][0].text == "Be brief.\n\nBe kind."
    assert (run.report.attempts, run.report.usage.nucleus.total_tokens) == (2, 30)
    assert "a walrus" not in repr(run) + everything_in(memory)


@pytest.mark.parametrize(
    ("draft", "shown"),
    [("It left. It is near.",) * 2, ("It left. a walrus.", f"It left. {REFUSAL}")],
)
async def test_a_node_may_stream_its_marked_model(draft, shown):
    async def answer(state):
        first, *rest = [chunk async for chunk in model.astream(state["messages"])]
        return {"messages": [sum(rest, first)]}

    model = reply_model(scripted(draft))
    graph = guarded(in_a_row(answer).compile(), {"output_orbitals": [BySentence(no_walrus)]})
    run = await watch(graph, say("Hi"), sync=False)
    assert "".join(run.pieces) == texts(run.state)[-1] == shown


async def test_no_fallback_or_error_handler_answers_in_place_of_a_refusal(sync):
    def answer(state):
        try:
            return {"messages": [model.invoke(state["messages"])]}
        except Exception:
            return must_not_run(state)

    spare = scripted("Spare.")
    model = reply_model(scripted("a walrus")).with_fallbacks([spare])
    run = await watch(guarded(in_a_row(answer).compile(), {"max_retries": 0}), say("Hi"), sync)
    assert (texts(run.state), spare.requests) == (["Hi", REFUSAL], [])


def test_without_a_guard_a_marked_model_is_the_bare_one():
    graph = in_a_row(answering(reply_model(scripted("a walrus", "a walrus")))).compile()
    guarded(graph)
    assert texts(graph.invoke(say("a walrus"))) == ["a walrus"] * 2
    assert [m.text for m, _ in graph.stream(say("Hi"), stream_mode="messages")][:2] == [
        "a ",
        "walrus",
    ]


async def test_routers_and_graders_are_hidden_unchecked_and_counted(sync):
    helper, counter = scripted("walrus route", "walrus grade"), UsageMetadataCallbackHandler()

    def route(state):
        return helper.invoke("Where to?") and "a"

    def grade(state):
        return {"note": str(len(helper.invoke(state["messages"]).text))}

    builder = StateGraph(Noted).add_node("a", answering(scripted("Fine."))).add_node(grade)
    builder.add_conditional_edges(START, route).add_edge("a", "grade")
    graph = guarded(builder.compile().with_config(callbacks=[counter]))

    run = await watch(graph, say("Hi"), sync)

    assert "walrus" not in repr(run)
    assert (run.pieces, len(run.report.output)) == (["Fine."], 2)
    assert run.report.usage.nucleus.total_tokens == 45
    assert counter.usage_metadata["scripted"]["total_tokens"] == 45


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize("version", ["v1", "v2", "v3"])
async def test_no_version_of_events_shows_an_unchecked_draft(version):
    nodes = (
        answering(scripted(f"Ask {EMAIL}")),
        answering(reply_model(scripted("a walrus", "Fine."))),
    )
    events = guarded(in_a_row(*nodes).compile()).astream_events(say(EMAIL), version=version)
    shown = repr([event async for event in (await events if version == "v3" else events)])
    assert "Ask [email]" in shown and "Fine." in shown
    assert EMAIL not in shown and "walrus" not in shown


async def test_a_nodes_retries_timeout_and_error_handler_still_work():
    def handle(state):
        return {"messages": AIMessage(f"Ask {EMAIL}")}

    async def answer(state):
        return {"messages": await model.ainvoke(state["messages"])}

    model, retry = (
        scripted(ConnectionError(), ConnectionError()),
        RetryPolicy(0, max_attempts=2, jitter=False),
    )
    builder = StateGraph(MessagesState).add_edge(START, "answer")
    builder.add_node(answer, retry_policy=retry, timeout=30, error_handler=handle)
    state = await guarded(builder.compile()).ainvoke(say("Hi"))
    assert (len(model.requests), texts(state)) == (2, ["Hi", "Ask [email]"])


async def test_with_only_input_orbitals_an_unmarked_model_streams_as_before():
    sides = {f"{side}_orbitals": [] for side in ("output", "tool_call", "tool_result")}
    run = await watch(
        guarded(in_a_row(answering(scripted("It left."))).compile(), sides), say("Hi")
    )
    assert (run.pieces, run.report.usage.nucleus.total_tokens) == (["It ", "left."], 15)


async def test_tracers_see_the_marked_call_and_no_unchecked_one():
    client = MagicMock(spec=Client, otel_exporter=None)
    marked = reply_model(scripted("Marked.", name="Writer"))
    graph = guarded(in_a_row(answering(scripted(EMAIL)), answering(marked)).compile())
    with tracing_context(enabled=True, client=client), collect_runs() as tracer:
        await graph.ainvoke(say("Hello"))
    assert "Writer" in {call.kwargs["name"] for call in client.create_run.mock_calls}
    for sent in (client.mock_calls, [run.model_dump() for run in tracer.traced_runs]):
        assert "Marked." in repr(sent)
        assert EMAIL not in repr(sent)


async def test_a_nodes_custom_events_and_writer_still_work(sync):
    def work(state):
        dispatch_custom_event("progress", "halfway")
        get_stream_writer()("nearly")

    run = await watch(guarded(in_a_row(work).compile()), say("Hi"), sync)
    assert ("halfway" in run.heard.text, run.of("custom")) == (True, ["nearly"])


def appends(state):
    state["messages"].append(AIMessage(f"Ask {EMAIL}"))
    return state


def pushes(state):
    push_message(AIMessage(f"Ask {EMAIL}", id="1"))


def speaks_as_a_user(state):
    return {"messages": [HumanMessage(scripted(f"Ask {EMAIL}").invoke("Who?").text, name="a")]}


def writes_a_dict(state):
    return {"messages": {"role": "assistant", "content": f"Ask {EMAIL}"}}


@pytest.mark.parametrize("node", [appends, pushes, speaks_as_a_user, writes_a_dict])
async def test_every_way_of_writing_a_reply_is_checked(memory, sync, node):
    run = await watch(guarded(in_a_row(node).compile(memory)), say("Hi"), sync)
    assert texts(run.state) == ["Hi", "Ask [email]"]
    assert EMAIL not in repr(run) + everything_in(memory)


async def test_a_node_that_returns_the_whole_state_costs_no_check(memory):
    graph = guarded(in_a_row(answering(scripted("One.", "Two.")), unchanged).compile(memory))
    await watch(graph, say("1"))
    assert len((await watch(graph, say("2"))).report.output) == 2


def test_the_turn_limit_counts_turns_that_a_node_has_trimmed(memory):
    def trim(state):
        return {"messages": [RemoveMessage(m.id) for m in state["messages"][:-1]]}

    graph = in_a_row(trim, answering(scripted(*"abc"))).compile(memory)
    graph = guarded(graph, {"input_orbitals": [TurnLimitOrbital(max_turns=2, reply="Bye.")]})
    assert [texts(graph.invoke(say("Hi"), THREAD))[-1] for _ in range(3)] == ["a", "b", "Bye."]


@orbital
async def judge(ctx):
    return Verdict.block(guidance=await ctx.ask("Well?"))


class Bot:
    def __init__(self, model):
        self.model = model

    def answer(self, state):
        return {"messages": [self.model.invoke(state["messages"])]}


@pytest.mark.parametrize("node", [answering, lambda model: Bot(model).answer])
async def test_the_graphs_own_model_judges_and_writes_a_guided_refusal(sync, node):
    model = scripted("Decline.", "Only parcels.")
    graph = guarded(in_a_row(node(model)).compile(), {"input_orbitals": [judge]})
    run = await watch(graph, say("Hi"), sync)
    assert (texts(run.state), run.nodes) == ([PLACEHOLDER, "Only parcels."], ["chatomon"])
    assert ("".join(run.pieces), run.report.outcome) == ("Only parcels.", "guided_refusal")


async def test_without_a_model_a_guided_refusal_is_the_plain_one_and_a_judge_says_why():
    @orbital
    async def declines(ctx):
        return Verdict.block(guidance="Decline.")

    graph = in_a_row(must_not_run).compile()
    run = await watch(guarded(graph, {"input_orbitals": [declines]}), say("Hi"))
    assert (texts(run.state)[-1], run.report.outcome) == (REFUSAL, "fallback_refusal")

    run = await watch(
        guarded(graph, {"input_orbitals": [judge], "capture_content": "full"}), say("Hi")
    )
    assert "from_agent(graph, model=" in run.report.input[0].error

    named = guarded(graph, {"input_orbitals": [judge]}, model=scripted("Decline.", "No."))
    assert texts(named.invoke(say("Hi")))[-1] == "No."


def test_the_drawing_is_the_same_and_the_given_graph_is_unchanged():
    builder = in_a_row(answering(scripted("a walrus")))
    graph = builder.add_conditional_edges("a", lambda state: END, ["a", END]).compile()
    assert guarded(graph).get_graph().draw_mermaid() == graph.get_graph().draw_mermaid()
    assert texts(builder.compile().invoke(say("a walrus"))) == ["a walrus"] * 2


def test_what_cannot_be_guarded_is_refused_at_build():
    cached = StateGraph(MessagesState).add_node("a", unchanged, cache_policy=CachePolicy())
    named = StateGraph(MessagesState).add_node("chatomon", unchanged).add_edge(START, "chatomon")
    for graph, advice in [
        (cached.add_edge(START, "a").compile(cache=InMemoryCache()), "cache_policy"),
        (named.compile(), "node name 'chatomon'"),
        (entrypoint()(lambda input: input), "from a node of a StateGraph"),
        (in_a_row(unchanged), "compile it"),
        (in_a_row(unchanged, state=list).compile(), "named keys"),
    ]:
        with pytest.raises(ChatomonConfigError, match=advice):
            guarded(graph)
    with pytest.raises(ChatomonConfigError, match="takes a chat model"):
        reply_model(scripted() | StrOutputParser())
