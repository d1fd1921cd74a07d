"""Tools, subgraphs, branches and pauses in hand-built graphs."""

import asyncio
import re

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, create_react_agent
from langgraph.types import Command, Send, interrupt

from chatomon import ChatomonConfigError, Verdict, orbital
from chatomon.connectors.langchain import inner_graph, reply_model
from chatomon.engine import wording
from chatomon.orbitals import PIIOrbital
from chatomon.vault import MemoryVault
from tests.langchain.graphs import (
    answering,
    everything_in,
    guarded,
    in_a_row,
    unchanged,
    watch,
    with_tools,
)
from tests.langchain.support import EMAIL, REFUSAL, THREAD, Scripted, calls, say, scripted, texts


@pytest.fixture
def asked():
    return []


@pytest.fixture
def lookup(asked):
    @tool
    def lookup(who: str):
        """Look someone up."""
        asked.append(who)
        return f"Ask {EMAIL}"

    return lookup


def by_hand(function):
    """The tool node of LangGraph's first tutorial."""
    return lambda state: {"messages": list(map(function.invoke, state["messages"][-1].tool_calls))}


class OwnToolNode(ToolNode): ...


TOOL_NODES = {
    "ToolNode": lambda function: ToolNode([function]),
    "subclass": lambda function: OwnToolNode([function]),
    "with_fallbacks": lambda function: ToolNode([function]).with_fallbacks(
        [RunnableLambda(unchanged)]
    ),
    "by_hand": by_hand,
}
tool_nodes = pytest.mark.parametrize("node", TOOL_NODES.values(), ids=TOOL_NODES)


@tool_nodes
async def test_an_unmarked_models_calls_and_their_results_are_checked_once(
    memory, sync, lookup, asked, node
):
    model = scripted(calls("lookup", who=EMAIL), "Done.")
    run = await watch(guarded(with_tools(model, node(lookup)).compile(memory)), say("Go"), sync)
    assert (asked, texts(run.state)) == (["[email]"], ["Go", "", "Ask [email]", "Done."])
    assert (len(run.report.tool_calls), len(run.report.tool_results)) == (2, 2)
    assert EMAIL not in repr(run) + everything_in(memory) + model.sent


@tool_nodes
async def test_a_blocked_call_of_an_unmarked_model_ends_the_turn(memory, lookup, asked, node):
    graph = with_tools(scripted(calls("lookup", who="a walrus")), node(lookup)).compile(memory)
    run = await watch(guarded(graph), say("Go"))
    assert (asked, texts(run.state)) == ([], ["Go", REFUSAL])
    assert "a walrus" not in repr(run) + everything_in(memory)


@tool_nodes
async def test_a_result_that_ends_the_turn_is_followed_by_the_reply(sync, lookup, node):
    @orbital
    async def hand_over(ctx):
        return Verdict.block("Call us.")

    graph = with_tools(scripted(calls("lookup", who="Kim")), node(lookup)).compile()
    run = await watch(guarded(graph, {"tool_result_orbitals": [hand_over]}), say("Go"), sync)
    assert (texts(run.state)[2:], run.pieces) == (
        [wording.RESULT_WITHHELD, "Call us."],
        ["Call us."],
    )


@tool_nodes
async def test_a_tool_gets_the_real_value_from_a_vault(memory, sync, node):
    vault, sent = MemoryVault(), []

    @tool
    @vault.reveal
    def send(to: str) -> str:
        """Send a receipt."""
        sent.append(to)
        return f"Sent to {to}."

    class Mailer(Scripted):
        def _generate(self, messages, *args, **options):
            to = re.search(r"\[EMAIL_\w+\]", messages[-1].text)[0]
            self.script.append("Done." if messages[-1].type == "tool" else calls("send", to=to))
            return super()._generate(messages, *args, **options)

    model = Mailer(script=[])
    graph = with_tools(model, node(send)).compile(memory)
    graph = guarded(graph, {"input_orbitals": [PIIOrbital(vault=vault)]})
    run = await watch(graph, say(f"Mail {EMAIL}"), sync)
    assert (sent, texts(run.state)[-1]) == ([EMAIL], "Done.")
    assert EMAIL not in repr(run) + everything_in(memory) + model.sent


def test_a_tool_node_handles_only_the_errors_that_it_did_before():
    def lookup():
        """Look someone up."""
        raise KeyError("Down.")

    node = ToolNode([lookup], handle_tool_errors=(ValueError,))
    with pytest.raises(KeyError):
        guarded(with_tools(scripted(calls("lookup")), node).compile()).invoke(say("Go"))


@pytest.mark.filterwarnings("ignore:create_react_agent")
async def test_langgraphs_own_prebuilt_agent(memory, sync, lookup, asked):
    model = scripted(calls("lookup", who=EMAIL), "a walrus")
    run = await watch(
        guarded(create_react_agent(model, [lookup], checkpointer=memory)), say("Go"), sync
    )
    assert (asked, texts(run.state)) == (["[email]"], ["Go", "", "Ask [email]", REFUSAL])
    assert EMAIL not in repr(run) + everything_in(memory)


def calling(graph):
    return lambda state: {"messages": graph.invoke(state)["messages"]}


NESTINGS = {
    "as_a_node": lambda graph: graph,
    "twice": lambda graph: in_a_row(graph).compile(),
    "in_a_chain": lambda graph: RunnableLambda(unchanged) | graph,
    "marked": lambda graph: calling(inner_graph(graph)),
}
INNER_GRAPHS = {
    "hand_built": lambda model, tools: with_tools(reply_model(model), tools).compile(),
    "create_agent": create_agent,
    "create_agent_marked": lambda model, tools: create_agent(reply_model(model), tools),
}
nestings = pytest.mark.parametrize("nest", NESTINGS.values(), ids=NESTINGS)
inner_graphs = pytest.mark.parametrize("inner", INNER_GRAPHS.values(), ids=INNER_GRAPHS)


@nestings
@inner_graphs
async def test_a_subgraph_is_part_of_the_turn(memory, sync, lookup, asked, nest, inner):
    model = scripted(calls("lookup", who=EMAIL), "a walrus", "Done.")
    graph = guarded(in_a_row(nest(inner(model, [lookup]))).compile(memory))

    run = await watch(graph, say("Go"), sync)

    assert (asked, texts(run.state)) == (["[email]"], ["Go", "", "Ask [email]", "Done."])
    assert (run.pieces, "tools" in run.nodes) == (["Done."], True)
    report = run.report
    assert [len(report.tool_calls), len(report.tool_results), len(report.output)] == [2, 2, 3]
    assert report.usage.nucleus.total_tokens == 45
    for unwanted in (EMAIL, "a walrus"):
        assert unwanted not in repr(run) + everything_in(memory)


@nestings
@inner_graphs
async def test_a_refusal_in_a_subgraph_stops_the_outer_graph(memory, sync, nest, inner, lookup):
    later = scripted("Later.")
    graph = in_a_row(nest(inner(scripted("a walrus"), [lookup])), answering(later))
    run = await watch(guarded(graph.compile(memory), {"max_retries": 0}), say("Go"), sync)
    assert (texts(run.state), run.pieces, later.requests) == (["Go", REFUSAL], [REFUSAL], [])


async def test_an_unmarked_graph_in_a_function_is_hidden_like_a_model(memory, sync):
    inner = in_a_row(answering(scripted(f"Ask {EMAIL}"))).compile()
    run = await watch(guarded(in_a_row(calling(inner)).compile(memory)), say("Go"), sync)
    assert texts(run.state) == ["Go", "Ask [email]"]
    assert EMAIL not in repr(run) + everything_in(memory)


async def test_an_unmarked_graph_with_tools_is_refused_before_any_tool_runs(sync, lookup, asked):
    inner = create_agent(scripted(calls("lookup", who="Kim")), [lookup])
    with pytest.raises(ChatomonConfigError, match=r"node 'a'.*inner_graph"):
        guarded(in_a_row(calling(inner)).compile())

    agents = {"out of sight": inner}
    graph = guarded(in_a_row(lambda state: agents["out of sight"].invoke(state)).compile())
    with pytest.raises(ChatomonConfigError, match=r"node 'a'.*inner_graph"):
        await watch(graph, say("Go"), sync)
    assert asked == []


async def test_a_handoff_from_a_tool_to_another_agent(memory, sync):
    def transfer(runtime: ToolRuntime):
        """Hand over to billing."""
        result = ToolMessage(f"Ask {EMAIL}", tool_call_id=runtime.tool_call_id)
        update = {"messages": [*runtime.state["messages"], result]}
        return Command(update=update, goto="billing", graph=Command.PARENT)

    builder = in_a_row(create_agent(scripted(calls("transfer")), [transfer]))
    builder.add_node("billing", create_agent(scripted("Paid.")))
    run = await watch(guarded(builder.compile(memory)), say("Go"), sync)
    assert (texts(run.state), run.report.outcome) == (
        ["Go", "", "Ask [email]", "Paid."],
        "answered",
    )
    assert EMAIL not in repr(run) + everything_in(memory)


@pytest.mark.parametrize("nest", [lambda graph: graph, calling], ids=["as_a_node", "unmarked"])
@pytest.mark.parametrize(
    ("reply", "said"), [(f"Ask {EMAIL}", ["Ask [email]", "Paid."]), ("a walrus", [REFUSAL])]
)
async def test_a_command_to_the_parent_is_checked(sync, nest, reply, said):
    command = Command(update={"messages": AIMessage(reply)}, goto="billing", graph=Command.PARENT)
    builder = in_a_row(nest(in_a_row(lambda state: command).compile()))
    builder.add_node("billing", answering(scripted("Paid.")))
    assert texts((await watch(guarded(builder.compile()), say("Go"), sync)).state)[1:] == said


async def test_a_message_in_a_send_is_checked(memory, sync):
    builder = in_a_row(lambda state: Command(goto=Send("echo", {"messages": [AIMessage(EMAIL)]})))
    run = await watch(guarded(builder.add_node("echo", unchanged).compile(memory)), say("Go"), sync)
    assert texts(run.state) == ["Go", "[email]"]
    assert EMAIL not in repr(run) + everything_in(memory)


async def test_each_branch_of_a_map_is_checked_once(memory, sync):
    def write(task):
        return {"messages": [reply_model(scripted(f"{task} {EMAIL}")).invoke("Go")]}

    builder = StateGraph(MessagesState).add_node(write)
    builder.add_conditional_edges(START, lambda state: [Send("write", n) for n in "ABC"])
    run = await watch(guarded(builder.compile(memory)), say("Go"), sync)
    assert texts(run.state)[1:] == ["A [email]", "B [email]", "C [email]"]
    assert len(run.report.output) == 6
    assert EMAIL not in repr(run) + everything_in(memory)


async def test_a_join_waits_for_both_branches_in_the_turn_after_a_refusal(memory, sync):
    def first_steps(state):
        """The left branch is a step ahead in the first turn, and a step behind in the second."""
        return ["left", "to_right"] if len(state["messages"]) == 1 else ["to_left", "right"]

    builder = StateGraph(MessagesState).add_conditional_edges(START, first_steps)
    for name, model in [("left", scripted("L", "L")), ("right", scripted("a walrus", "R"))]:
        builder.add_node(name, answering(model)).add_node(f"to_{name}", unchanged)
        builder.add_edge(f"to_{name}", name)
    builder.add_node("join", lambda state: {"messages": AIMessage(" ".join(texts(state)[-2:]))})
    graph = guarded(builder.add_edge(["left", "right"], "join").compile(memory))
    assert texts((await watch(graph, say("Go"), sync)).state) == ["Go", "L", REFUSAL]
    assert texts((await watch(graph, say("Go"), sync)).state)[4:] == ["R", "L", "R L"]


async def test_calls_that_a_refusal_in_another_branch_cuts_off_are_answered(sync, lookup, asked):
    def blocked_later(state):
        return {"messages": AIMessage("a walrus")}

    builder = in_a_row(
        answering(scripted(calls("lookup", who="Kim"))), unchanged, ToolNode([lookup])
    )
    builder.add_node(blocked_later).add_edge("a", "blocked_later")
    run = await watch(guarded(builder.compile()), say("Go"), sync)
    assert (asked, texts(run.state)) == ([], ["Go", "", wording.NOT_RUN, REFUSAL])


def asks_the_user(state):
    return {"messages": [HumanMessage(interrupt("Which parcel?"))]}


@pytest.mark.parametrize("nest", [lambda node: node, lambda node: in_a_row(node).compile()])
@pytest.mark.parametrize(
    ("answer", "said", "outcome"),
    [
        (f"That of {EMAIL}", ["That of [email]", "Found."], "answered"),
        ("a walrus", [REFUSAL], "blocked"),
    ],
)
async def test_an_answer_to_an_interrupt_passes_the_input_chain(
    memory, sync, nest, answer, said, outcome
):
    graph = in_a_row(nest(asks_the_user), answering(scripted("Found."))).compile(memory)
    graph = guarded(graph, {"tool_result_orbitals": []})

    assert (await watch(graph, say("Go"), sync)).report.outcome == "paused"
    run = await watch(graph, Command(resume=answer), sync)

    assert (texts(run.state)[1:], run.report.outcome) == (said, outcome)
    assert answer not in repr(run) + everything_in(memory)
    assert graph.get_state(THREAD).next == ()


async def test_a_reviewers_words_pass_the_input_chain_if_they_become_a_message(memory):
    def review(state):
        feedback = interrupt("Well?")["feedback"]
        return {"messages": [ToolMessage("Denied.", tool_call_id="call-1"), HumanMessage(feedback)]}

    model = scripted(calls("lookup"), "Done.")
    graph = in_a_row(answering(model), review, answering(model)).compile(memory)
    graph = guarded(graph, {"tool_result_orbitals": []})
    await watch(graph, say("Go"))
    run = await watch(graph, Command(resume={"ok": False, "feedback": f"Ask {EMAIL}"}))
    assert texts(run.state)[-2:] == ["Ask [email]", "Done."]


@tool_nodes
async def test_a_call_that_a_node_edits_is_checked_again(lookup, asked, node):
    def edit(state):
        state["messages"][-1].tool_calls[0]["args"] = {"who": EMAIL}
        return {"messages": state["messages"][-1]}

    graph = in_a_row(answering(scripted(calls("lookup", who="Kim"))), edit, node(lookup))
    await watch(guarded(graph.compile()), say("Go"))
    assert asked == ["[email]"]


@nestings
async def test_an_approval_in_a_subgraph_resumes_with_the_steps_before_it(
    memory, sync, lookup, asked, nest
):
    @orbital
    async def count(ctx):
        return Verdict.edit(f"{len(ctx.tool_results)} results.")

    def save(text: str):
        """Save a note."""
        asked.append(text)

    model = scripted(calls("lookup", who="Kim"), calls("save", "call-2", text="Hi"), "Done.")
    inner = create_agent(
        model, [lookup, save], middleware=[HumanInTheLoopMiddleware({"save": True})]
    )
    graph = guarded(in_a_row(nest(inner)).compile(memory), {"output_orbitals": [count]})
    edit = {"type": "edit", "edited_action": {"name": "save", "args": {"text": EMAIL}}}

    assert (await watch(graph, say("Go"), sync)).report.outcome == "paused"
    run = await watch(graph, Command(resume={"decisions": [edit]}), sync)

    assert (asked, texts(run.state)[-1]) == (["Kim", "[email]"], "2 results.")
    assert EMAIL not in repr(run) + everything_in(memory)


async def test_a_refusal_outlasts_a_pause_in_another_branch(memory):
    async def blocked_second(state):
        await has_asked.wait()
        return {"messages": AIMessage("a walrus")}

    async def asks(state):
        has_asked.set()
        interrupt("Sure?")

    has_asked = asyncio.Event()
    graph = in_a_row(blocked_second).add_node(asks).add_edge(START, "asks").compile(memory)
    await watch(guarded(graph), say("Go"), sync=False)
    run = await watch(guarded(graph), Command(resume=True), sync=False)
    assert (texts(run.state), run.pieces) == (["Go", REFUSAL], [REFUSAL])


async def test_a_static_interrupt_is_a_pause_and_a_call_changed_in_it_is_checked(
    memory, lookup, asked
):
    builder = with_tools(scripted(calls("lookup", who="Kim"), "Done."), [lookup])
    graph = guarded(builder.compile(memory, interrupt_before=["tools"]))
    run = await watch(graph, say("Go"))
    graph.update_state(
        THREAD,
        {
            "messages": run.state["messages"][-1].model_copy(
                update={"tool_calls": calls("lookup", who="a walrus").tool_calls}
            )
        },
    )
    resumed = await watch(graph, None)
    assert (run.report.outcome, asked) == ("paused", [])
    assert texts(resumed.state)[2:] == [wording.NOT_RUN, "Done."]
