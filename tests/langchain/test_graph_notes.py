"""A model's text that a node stores or shows outside its reply."""

import asyncio
import json
import operator
import threading
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any

import pytest
from langchain.agents import create_agent
from langchain_core.documents import Document
from langchain_core.exceptions import OutputParserException
from langchain_core.messages import AIMessage, RemoveMessage, SystemMessage
from langchain_core.output_parsers import JsonOutputParser
from langchain_core.runnables import RunnableConfig
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import (
    CachePolicy,
    Command,
    Overwrite,
    RetryPolicy,
    Send,
    StreamWriter,
    interrupt,
)
from pydantic import BaseModel, RootModel

from chatomon import ChatomonConfigError, orbital
from chatomon.connectors.langchain import reply_model
from chatomon.orbitals import MessageLengthOrbital, SecretsOrbital
from tests.langchain.graphs import answering, everything_in, guarded, in_a_row, watch
from tests.langchain.support import (
    EMAIL,
    REFUSAL,
    agent,
    calls,
    mask,
    no_walrus,
    say,
    scripted,
    texts,
)

DRAFTS = f"Please ask {EMAIL}", "a walrus"


class State(MessagesState):
    work: Any
    log: Annotated[list, operator.add]


def done(state):
    return {"messages": AIMessage("Done.")}


async def check_both_drafts(builder, memory, sync=True):
    """Run a graph whose model first writes an address, and then a blocked word."""
    graph = guarded(builder.compile(memory))
    masked, blocked = await watch(graph, say("Hi"), sync), await watch(graph, say("Hi"), sync)
    assert "ask [email]" in repr(masked)
    assert (blocked.pieces, blocked.report.decided_by) == ([REFUSAL], "no_walrus")
    assert texts(blocked.state)[-1] == REFUSAL
    for unwanted in (EMAIL, "a walrus"):
        assert unwanted not in repr([masked, blocked]) + everything_in(memory)
    return masked


UPDATES = {
    "a text": lambda reply: {"work": reply.text},
    "a list": lambda reply: {"log": [reply.text]},
    "an Overwrite": lambda reply: {"log": Overwrite([reply.text])},
    "a longer text": lambda reply: {"work": f"Draft: {reply.text}"},
    "a part of it": lambda reply: {"work": reply.text.removeprefix("Please ")},
    "lower case": lambda reply: {"work": reply.text.lower()},
    "a key": lambda reply: {"work": {"scores": {reply.text: 0.8}}},
    "a document": lambda reply: {"work": [Document(reply.text)]},
    "a nested message": lambda reply: {"work": {"steps": [{"raw": reply}]}},
    "a message as a dict": lambda reply: {"log": [{"role": "assistant", "content": reply.text}]},
    "a system message": lambda reply: {"messages": SystemMessage(f"Summary: {reply.text}")},
    "a text in a Send": lambda reply: Command(goto=Send("b", reply.text)),
    "a key of a Send": lambda reply: Command(goto=Send("b", {"subject": reply.text})),
}


@pytest.mark.parametrize("form", UPDATES)
async def test_a_draft_is_checked_wherever_a_node_writes_it(memory, form):
    model = scripted(*DRAFTS)
    builder = in_a_row(lambda state: UPDATES[form](model.invoke("Write.")), done, state=State)
    await check_both_drafts(builder, memory)


async def test_a_nested_message_from_another_client_is_checked_and_an_old_one_is_not(memory):
    drafts = iter(DRAFTS)

    def write(state):
        return {"work": {"new": AIMessage(next(drafts)), "old": state["messages"]}}

    await check_both_drafts(in_a_row(write, done, state=State), memory)
    builder = in_a_row(lambda state: {"work": {"old": state["messages"]}}, state=State)
    run = await watch(guarded(builder.compile()), {"messages": [AIMessage("Hello there"), "Hi"]})
    assert not run.report.output


@pytest.mark.parametrize(("whom", "shown", "checks"), [("Kim", "Kim", 1), (EMAIL, "[email]", 3)])
async def test_the_lines_of_a_plan_share_a_check_unless_it_edits_them(whom, shown, checks):
    planner = scripted(f"Find the parcel\nWrite to {whom}")

    def plan(state):
        return {"log": [f"Step: {line}" for line in planner.invoke("Plan.").text.splitlines()]}

    graph = guarded(in_a_row(plan, state=State).compile(), {"output_orbitals": [mask]})
    run = await watch(graph, say("Hi"))
    assert run.state["log"] == ["Step: Find the parcel", f"Step: Write to {shown}"]
    assert len(run.report.output) == checks


class Plan(BaseModel):
    drafts: list = []


@pytest.mark.parametrize("kind", [dict, Plan])
@pytest.mark.parametrize("returns_it", [False, True])
async def test_a_draft_that_is_put_into_the_state_in_place_is_checked(memory, returns_it, kind):
    model = scripted(*DRAFTS)

    def write(state):
        dict(state["work"])["drafts"].append(model.invoke("Write.").text)
        return {"work": state["work"]} if returns_it else None

    builder = in_a_row(lambda state: {"work": kind(drafts=[])}, write, done, state=State)
    await check_both_drafts(builder, memory)


class SlowSaver(InMemorySaver):
    """Reads a checkpoint only after a while, as one that waits for a connection does."""

    def put(self, *arguments):
        time.sleep(0.01)
        return super().put(*arguments)

    def put_writes(self, *arguments):
        time.sleep(0.05)
        return super().put_writes(*arguments)

    async def aput(self, *arguments):
        return await asyncio.to_thread(self.put, *arguments)

    async def aput_writes(self, *arguments):
        return await asyncio.to_thread(self.put_writes, *arguments)


@pytest.mark.parametrize("is_subgraph", [False, True])
async def test_a_save_in_the_background_gets_no_draft_that_is_put_in_place(sync, is_subgraph):
    model = scripted(*DRAFTS)

    def write(state):
        state["work"].append(model.invoke("Write.").text)
        time.sleep(0.1)

    node = in_a_row(write, state=State).compile(checkpointer=False) if is_subgraph else write
    builder = in_a_row(lambda state: {"work": []}, node, done, state=State)
    await check_both_drafts(builder, SlowSaver(), sync)


@dataclass(frozen=True, slots=True)
class Shelf:
    boxes: list


class Loose(BaseModel, extra="allow"):
    title: str = ""


def change_everything(work):
    work["list"].reverse()
    work["moved"].append(work["list"].pop())
    work["moved"][0]["n"] += 1
    work["set"].symmetric_difference_update({1, 3})
    work["pair"][1].clear()
    work["shelf"].boxes.append("box")
    work["loose"].title = "Plan"
    work["loose"].tags.append("tag")
    work["counts"]["new"].append(1)
    del work["gone"]


async def test_what_a_node_changes_in_place_is_kept_as_without_a_guard():
    def fill(state):
        work = {"list": [{"n": 1}, 2], "moved": [], "set": {1, 2}, "pair": (1, [2]), "gone": 1}
        more = {"shelf": Shelf([]), "loose": Loose(tags=[]), "counts": defaultdict(list)}
        return {"work": work | more}

    graph = in_a_row(fill, lambda s: change_everything(s["work"]), done, state=State).compile()
    bare = graph.invoke(say("Hi"))["work"]
    assert guarded(graph).invoke(say("Hi"))["work"] == bare != fill(None)["work"]


async def test_parallel_nodes_keep_each_others_changes_in_place():
    both_have_begun, builder = threading.Barrier(2, timeout=30), StateGraph(State)

    def note(name, state):
        both_have_begun.wait()
        state["work"]["names"].append(name)
        state["work"][name] = True

    for name in "ab":
        builder.add_node(name, partial(note, name)).add_edge(START, name)
    work = guarded(builder.compile()).invoke({**say("Hi"), "work": {"names": []}})["work"]
    assert (sorted(work.pop("names")), work) == (["a", "b"], {"a": True, "b": True})


@pytest.mark.parametrize("returns_it", [False, True])
async def test_a_message_that_is_edited_in_place_is_checked(memory, returns_it):
    model = scripted(*DRAFTS)

    def polish(state):
        state["messages"][-1].content = model.invoke("Polish.").text
        return state if returns_it else None

    graph = guarded(in_a_row(done, polish).compile(memory))
    masked, blocked = await watch(graph, say("Hi")), await watch(graph, say("Hi"))
    assert texts(blocked.state)[2:] == ["Hi", "Done.", REFUSAL]
    assert "Please ask [email]" in repr(masked)
    for unwanted in (EMAIL, "a walrus"):
        assert unwanted not in repr([masked, blocked]) + everything_in(memory)


async def test_a_field_of_json_in_a_code_fence_is_checked(memory):
    fenced = (f"Sure!\n```json\n{json.dumps({'text': f'{d}, café'})}\n```" for d in DRAFTS)
    chain = scripted(*fenced) | JsonOutputParser()
    builder = in_a_row(lambda state: {"work": chain.invoke("Write.")}, done, state=State)
    await check_both_drafts(builder, memory)


async def test_a_draft_that_an_error_quotes_is_checked(memory, sync):
    chain = scripted(*DRAFTS) | JsonOutputParser()
    graph = guarded(in_a_row(lambda state: chain.invoke("Write.")).compile(memory))
    with pytest.raises(OutputParserException, match=r"ask \[email\]") as raised:
        await watch(graph, say("Hi"), sync)
    assert (await watch(graph, say("Hi"), sync)).pieces == [REFUSAL]
    for unwanted in (EMAIL, "a walrus"):
        assert unwanted not in raised.value.llm_output + everything_in(memory)


@pytest.mark.parametrize("as_message", [False, True])
async def test_a_blocked_summary_is_dropped_and_the_conversation_goes_on(memory, as_message):
    summariser = scripted("Of a walrus.", "Of four more words.")

    def summarise(state):
        removed = [RemoveMessage(message.id) for message in state["messages"][:-1]]
        if not removed:
            return None
        text = summariser.invoke("Sum up.").text
        return (
            {"messages": [*removed, ("user", text)]}
            if as_message
            else {"messages": removed, "work": text}
        )

    settings = {"output_orbitals": [no_walrus, MessageLengthOrbital(max_words=3)]}
    graph = guarded(in_a_row(summarise, done, state=State).compile(memory), settings)
    _, kept, short = [await watch(graph, say(text)) for text in ("One", "Two", "Three")]
    assert texts(kept.state) == ["One", "Done.", "Two", "Done."]
    assert texts(short.state) == ["Three", *["Of four more words."] * as_message, "Done."]
    assert "a walrus" not in repr(kept) + everything_in(memory)


async def test_a_label_and_a_text_from_elsewhere_cost_no_check():
    model, found = scripted(json.dumps({"next": "billing_team", "score": "0.9"}), "Yes."), EMAIL

    def route(state):
        choice, grade = json.loads(model.invoke("Where?").text), model.invoke("Good?").text
        return {"work": choice, "log": [grade, Document(f"Yes. Write to {found}")]}

    run = await watch(guarded(in_a_row(route, state=State).compile()), say("Hi"))
    assert not run.report.output
    assert run.state["log"][1].page_content == f"Yes. Write to {EMAIL}"


async def test_a_summary_is_no_reply_to_the_length_limit_or_the_report():
    model = scripted("Fine.", "A summary of more than three words.")
    nodes = answering(model), lambda state: {"work": model.invoke("Sum up.").text}
    limit = {"output_orbitals": [MessageLengthOrbital(max_words=3)]}
    run = await watch(guarded(in_a_row(*nodes, state=State).compile(), limit), say("Hi"))
    assert (run.pieces, run.report.outcome) == (["Fine."], "answered")
    assert run.state["work"] == "A summary of more than three words."


async def test_a_key_may_be_left_unchecked():
    model = scripted(*[DRAFTS[0]] * 2)

    def extract(state):
        return {"work": model.invoke("Who?").text, "log": [model.invoke("Who?").text]}

    graph = guarded(in_a_row(extract, state=State).compile(), unchecked_keys=["work"])
    state = graph.invoke(say("Hi"))
    assert (state["work"], state["log"]) == (DRAFTS[0], ["Please ask [email]"])


async def test_a_state_that_holds_itself_is_read_once():
    model, ring = scripted(DRAFTS[0]), []
    ring += [ring, ring]
    builder = in_a_row(lambda state: {"work": ring, "log": [model.invoke("?").text]}, state=State)
    state = guarded(builder.compile()).invoke(say("Hi"))
    assert state["work"] is ring and state["log"] == ["Please ask [email]"]


class Keyring(BaseModel):
    keys: list[str]


class Steps(RootModel[list[str]]):
    def __iter__(self):
        return iter(self.root)


@dataclass
class Place:
    name: str
    roads: list = field(default_factory=list, repr=False)
    distance: float = field(init=False, repr=False)


def a_chain():
    link = {}
    for _ in range(3_000):
        link = {"parent": link}
    return link


@pytest.mark.parametrize(
    "make",
    [lambda: Keyring(keys=["front"]), lambda: Steps(["Go north"]), lambda: Place("Ely"), a_chain],
)
@pytest.mark.parametrize("orbitals", [[], [mask]])
def test_any_value_may_be_in_the_state(make, orbitals):
    model, value = scripted(DRAFTS[0]), make()
    nodes = lambda state: {"work": value}, lambda state: {"log": [model.invoke("?").text]}
    graph = guarded(in_a_row(*nodes, state=State).compile(), {"output_orbitals": orbitals})
    state = graph.invoke(say("Hi"))
    assert state["work"] is value
    assert state["log"] == ["Please ask [email]" if orbitals else DRAFTS[0]]


@pytest.mark.parametrize(("orbitals", "most_reads"), [([], 0), ([mask], 10)])
def test_a_value_that_many_paths_reach_is_not_read_once_for_each(orbitals, most_reads):
    reads = Counter()

    class Counted(Place):
        def __getattribute__(self, name):
            reads[id(self)] += name == "roads"
            return super().__getattribute__(name)

    places, model = [Counted(f"Place {n}") for n in range(6)], scripted("Go north.")
    for place in places:
        place.roads, place.distance = list(places), 0
    nodes = lambda state: {"work": places}, lambda state: {"log": [model.invoke("?").text]}
    graph = guarded(in_a_row(*nodes, state=State).compile(), {"output_orbitals": orbitals})
    assert graph.invoke(say("Hi"))["work"] is places
    assert max(reads.values()) <= most_reads


def test_a_value_whose_note_has_passed_keeps_its_type():
    model = scripted("A short summary.\n")

    def summarise(state):
        text = model.invoke("Sum up.").text
        work = defaultdict(list, today=[text.strip()])
        return {"messages": SystemMessage(f"Summary: {text.strip()}"), "work": work}

    state = guarded(in_a_row(summarise, state=State).compile()).invoke(say("Hi"))
    assert (state["work"]["today"], state["work"]["tomorrow"]) == (["A short summary."], [])


@pytest.mark.parametrize("key", ["hf_" + "qWeRtYuIoPaSdFgHj" * 2, "AKIA" + "QWERTYUI" * 2])
def test_a_key_of_only_letters_is_no_label(key):
    model = scripted(key)
    builder = in_a_row(lambda state: {"work": model.invoke("Which key?").text}, state=State)
    graph = guarded(builder.compile(), {"output_orbitals": [SecretsOrbital()]})
    assert graph.invoke(say("Hi"))["work"] == "[API_KEY]"


@pytest.mark.parametrize(
    "label", ["web-search", "agent_2", "CustomerSupportAgent", "0.875", "8/10"]
)
async def test_a_routers_choice_or_a_graders_score_costs_no_check(label):
    model = scripted(label)
    builder = in_a_row(lambda state: {"work": model.invoke("Which?").text}, state=State)
    run = await watch(guarded(builder.compile()), say("Hi"))
    assert (run.state["work"], list(run.report.output)) == (label, [])


@pytest.mark.parametrize(
    "reply", [("ai", "Done."), {"role": "assistant", "content": "Done."}, None]
)
async def test_a_node_that_trims_and_replies_is_no_summariser(memory, reply):
    model = scripted("Of a walrus.")

    def answer(state):
        messages = [RemoveMessage(state["messages"][0].id), *[reply] * bool(reply)]
        return {"messages": messages, "log": [model.invoke("Sum up.").text], "work": "Done."}

    class Replying(State):
        work: str

    keys = {} if reply else {"reply_key": "work"}
    graph = guarded(in_a_row(answer, state=Replying).compile(memory), **keys)
    run = await watch(graph, say("Hi"))
    assert (run.report.outcome, texts(run.state)) == ("blocked", ["Hi", REFUSAL])


@pytest.mark.parametrize("from_edge", [False, True])
async def test_the_notes_of_many_sends_share_a_check(from_edge):
    model = scripted("Find the parcel\nCall the depot\nWrite to Kim")

    def split(state):
        return [Send("b", {"work": line}) for line in model.invoke("Plan.").text.splitlines()]

    builder = StateGraph(State).add_node("b", lambda state: {"log": [state["work"]]})
    if from_edge:
        builder.add_conditional_edges(START, split)
    else:
        builder.add_node("a", lambda state: Command(goto=split(state))).add_edge(START, "a")
    run = await watch(guarded(builder.compile(), {"output_orbitals": [mask]}), say("Hi"))
    assert (len(run.state["log"]), len(run.report.output)) == (3, 1)


async def test_a_draft_in_an_interrupts_question_is_checked(memory, sync):
    model = scripted(*DRAFTS)
    builder = in_a_row(lambda state: interrupt({"send": model.invoke("Write.").text}))
    masked = await check_both_drafts(builder, memory, sync)
    assert masked.report.outcome == "paused"


async def test_a_draft_in_the_send_of_a_conditional_edge_is_checked(memory, sync):
    model = scripted(*DRAFTS)
    builder = StateGraph(State).add_node(done)
    builder.add_conditional_edges(
        START, lambda state: [Send("done", {**state, "work": model.invoke("Split.").text})]
    )
    await check_both_drafts(builder, memory, sync)


@pytest.mark.parametrize("text", [f"I am {EMAIL}", "a walrus"])
async def test_a_copy_of_the_users_message_in_the_input_is_masked_with_it(memory, text):
    graph = guarded(in_a_row(done, state=State).compile(memory))
    run = await watch(graph, {**say(text), "work": {"question": text}})
    assert run.state["work"] == {"question": texts(run.state)[0]}
    assert text not in repr(run) + everything_in(memory)


def a_text(model):
    write = task(lambda: model.invoke("Write.").text)
    return lambda state: {"messages": AIMessage(write().result())}


def a_message(model):
    @task
    def write(messages, config: RunnableConfig):
        return model.invoke(messages, config)

    return lambda state: {"messages": write(state["messages"]).result()}


def nested(model):
    inner = task(lambda: {"text": model.invoke("Write.").text})
    outer = task(lambda: inner().result()["text"])
    return lambda state: {"messages": AIMessage(outer().result())}


def an_argument(model):
    echo = task(lambda text: text)
    return lambda state: {"messages": AIMessage(echo(model.invoke("Write.").text).result())}


@pytest.mark.parametrize("node", [a_text, a_message, nested, an_argument])
async def test_a_tasks_result_is_checked_before_it_is_saved(memory, sync, node):
    masked = await check_both_drafts(in_a_row(node(scripted(*DRAFTS))), memory, sync)
    assert masked.pieces == ["Please ask [email]"]


async def test_an_async_tasks_result_is_checked(memory):
    model = scripted(*DRAFTS)

    @task
    async def write():
        return await model.ainvoke("Write.")

    async def answer(state):
        return {"messages": await write()}

    await check_both_drafts(in_a_row(answer), memory, sync=False)


async def test_a_task_in_a_conditional_edge_is_checked(memory, sync):
    model = scripted(*DRAFTS)
    choose = task(lambda: model.invoke("Where to?").text)
    builder = StateGraph(State).add_node(done)
    builder.add_conditional_edges(START, lambda state: choose().result() and "done")
    await check_both_drafts(builder, memory, sync)


async def test_a_marked_model_in_a_task_rewrites_and_streams_once(memory, sync):
    builder = in_a_row(a_message(reply_model(scripted("a walrus", "All is well."))))
    run = await watch(guarded(builder.compile(memory)), say("Hi"), sync)
    assert "".join(run.pieces) == texts(run.state)[-1] == "All is well."


async def test_a_task_is_not_run_again_by_a_resume_or_for_cached_arguments(memory, sync):
    ran = Counter()

    @task(cache_policy=CachePolicy())
    def book(parcel):
        ran[parcel] += 1
        return {"messages": [{"booked": parcel}]}

    def ask(state):
        booked = [book(parcel).result() for parcel in ("P1", "P2")]
        return {"work": [*booked, interrupt("Sure?")]}

    graph = guarded(in_a_row(ask, state=State).compile(memory, cache=InMemoryCache()))
    await watch(graph, say("Hi"), sync)
    run = await watch(graph, Command(resume=True), sync)
    await watch(graph, say("Again"), sync)
    assert run.state["work"] == [*({"messages": [{"booked": p}]} for p in ("P1", "P2")), True]
    assert ran == {"P1": 1, "P2": 1}


async def test_tasks_still_retry_fail_run_side_by_side_and_pause(memory, sync):
    tries = Counter()

    @task(retry_policy=RetryPolicy(initial_interval=0, jitter=False, retry_on=KeyError))
    def flaky(name, writer: StreamWriter):
        tries[name] += 1
        writer(name)
        return {2: name}[tries[name]]

    def work(state):
        results = [future.result() for future in [flaky("P1"), flaky(name="P2")]]
        with pytest.raises(ZeroDivisionError):
            task(lambda: 1 / 0)().result()
        return {"work": [*results, task(lambda: interrupt("Sure?"))().result()]}

    graph = guarded(in_a_row(work, state=State).compile(memory))
    paused, resumed = (
        await watch(graph, say("Hi"), sync),
        await watch(graph, Command(resume=1), sync),
    )
    assert (paused.report.outcome, sorted(paused.of("custom"))) == (
        "paused",
        ["P1"] * 2 + ["P2"] * 2,
    )
    assert resumed.state["work"] == ["P1", "P2", 1]


def test_a_task_in_a_tool_is_refused_since_its_result_would_be_saved_unchecked(memory):
    fetch = task(lambda: EMAIL)

    def lookup() -> str:
        """Find the customer."""
        return fetch().result()

    with pytest.raises(ChatomonConfigError, match="@task"):
        agent(scripted(calls("lookup"), "Done."), tools=[lookup]).invoke(say("Hi"))


@pytest.mark.parametrize("kind", ["marked", "agent"])
async def test_parallel_branches_give_one_refusal(memory, sync, kind):
    both_wrote = threading.Barrier(2)

    @orbital
    async def late(ctx):
        await asyncio.to_thread(both_wrote.wait, 10)
        return await no_walrus.check(ctx)

    builder = StateGraph(MessagesState)
    for name in ("left", "right"):
        model = scripted("a walrus")
        node = answering(reply_model(model)) if kind == "marked" else create_agent(model)
        builder.add_node(name, node).add_edge(START, name)
    graph = guarded(builder.compile(memory), {"output_orbitals": [late], "max_retries": 0})
    run = await watch(graph, say("Hi"), sync)
    assert (run.pieces, texts(run.state)) == ([REFUSAL], ["Hi", REFUSAL])
