"""What a node changes in place in its state, with a guard and without."""

import operator
import threading
import time
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import InitVar, dataclass, field
from functools import cached_property, partial
from typing import Annotated, Any, NamedTuple

import pytest
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.types import Command, RetryPolicy, Send, interrupt
from pydantic import BaseModel, PrivateAttr

from tests.langchain.graphs import everything_in, guarded, in_a_row, watch
from tests.langchain.support import EMAIL, REFUSAL, THREAD, calls, say, scripted
from tests.langchain.test_graph_notes import DRAFTS, SlowSaver, State, check_both_drafts, done


def as_bare(builder, read=operator.itemgetter("work", "log")):
    """What `read` finds in the result, which must be the same with a guard and without."""
    graph = builder.compile()
    bare = read(graph.invoke(say("Hi")))
    assert repr(read(guarded(graph).invoke(say("Hi")))) == repr(bare)
    return bare


def starting_with(make, *nodes):
    return in_a_row(lambda state: {"work": make()}, *nodes, state=State)


RETURNS = {
    "nothing": lambda state: None,
    "the message": lambda state: {"messages": state["messages"][-1]},
    "the state": lambda state: state,
}


@pytest.mark.parametrize("returns", RETURNS)
@pytest.mark.parametrize(
    ("name", "value"),
    [("name", "ann"), ("id", "mine"), ("additional_kwargs", {"a": 1}), ("tool_calls", [])],
)
def test_any_field_of_a_message_may_be_set(returns, name, value):
    def label(state):
        setattr(state["messages"][-1], name, value)
        return RETURNS[returns](state)

    builder = in_a_row(lambda state: {"messages": calls("track", parcel="P1")}, label)
    assert as_bare(builder, lambda s: [getattr(m, name) for m in s["messages"][1:]]) == [value]


@pytest.mark.parametrize("returns", ["the message", "the state"])
@pytest.mark.parametrize("id", ["mine", None])
@pytest.mark.parametrize(("text", "stored"), [("Bye", "Bye"), (f"Ask {EMAIL}", "Ask [email]")])
def test_a_message_with_a_new_id_and_text_is_stored_once(returns, id, text, stored):
    def edit(state):
        state["messages"][-1].id, state["messages"][-1].content = id, text
        return RETURNS[returns](state)

    graph = in_a_row(lambda state: {"messages": AIMessage("Hello")}, edit).compile()
    assert [m.text for m in graph.invoke(say("Hi"))["messages"]] == ["Hi", text]
    assert [m.text for m in guarded(graph).invoke(say("Hi"))["messages"]] == ["Hi", stored]


PLACES = {
    "name": lambda message, text: setattr(message, "name", text),
    "additional_kwargs": lambda message, text: message.additional_kwargs.update(gist=text),
    "response_metadata": lambda message, text: message.response_metadata.update(gist=text),
    "a block": lambda message, text: message.content[0].update(text=text),
}


@pytest.mark.parametrize("returns", RETURNS)
@pytest.mark.parametrize("place", PLACES)
async def test_a_draft_in_any_field_of_a_message_is_checked(memory, returns, place):
    model = scripted(*DRAFTS)

    def annotate(state):
        PLACES[place](state["messages"][-1], model.invoke("Write.").text)
        return RETURNS[returns](state)

    def reply(state):
        return {"messages": AIMessage([{"type": "text", "text": "Done."}])}

    graph = guarded(in_a_row(reply, annotate).compile(memory))
    masked, blocked = await watch(graph, say("Hi")), await watch(graph, say("Hi"))
    assert "ask [email]" in repr(masked.state) and blocked.pieces[-1] == REFUSAL
    for unwanted in (EMAIL, "a walrus"):
        assert unwanted not in repr([masked, blocked]) + everything_in(memory)


@pytest.mark.parametrize("returns", RETURNS)
@pytest.mark.parametrize("is_assigned", [False, True])
async def test_a_call_that_is_edited_in_place_is_checked(memory, returns, is_assigned):
    arguments = iter(DRAFTS)

    def edit(state):
        if is_assigned:
            state["messages"][-1].tool_calls = calls("send", "2", to=next(arguments)).tool_calls
        else:
            state["messages"][-1].tool_calls[0]["args"]["to"] = next(arguments)
        return RETURNS[returns](state)

    graph = guarded(in_a_row(lambda s: {"messages": calls("send", to="Kim")}, edit).compile(memory))
    masked, blocked = await watch(graph, say("Hi")), await watch(graph, say("Hi"))
    assert masked.state["messages"][-1].tool_calls[0]["args"] == {"to": "Please ask [email]"}
    assert blocked.pieces == [REFUSAL]
    for unwanted in (EMAIL, "a walrus"):
        assert unwanted not in repr([masked, blocked]) + everything_in(memory)


async def test_a_blocked_edit_of_a_call_is_not_stored_under_tool_orbitals_alone():
    def edit(state):
        state["messages"][-1].tool_calls[0]["args"]["to"] = "a walrus"
        time.sleep(0.1)

    memory, builder = SlowSaver(), in_a_row(lambda s: {"messages": calls("send", to="Kim")}, edit)
    run = await watch(guarded(builder.compile(memory), {"output_orbitals": []}), say("Hi"))
    assert run.pieces == [REFUSAL]
    assert "a walrus" not in repr(run) + everything_in(memory)


def test_a_node_that_runs_a_call_may_add_an_argument_in_place():
    def run_tool(state):
        (call,) = state["messages"][-1].tool_calls
        call["args"]["user"] = "walrus7"
        return {"messages": ToolMessage("Sent.", tool_call_id=call["id"], artifact={"tries": []})}

    def count(state):
        state["messages"][-1].artifact["tries"].append(1)

    def read(state):
        return state["messages"][1].tool_calls[0]["args"], state["messages"][2].artifact

    builder = in_a_row(lambda state: {"messages": calls("send")}, run_tool, count)
    assert as_bare(builder, read) == ({"user": "walrus7"}, {"tries": [1]})


async def test_a_block_that_other_code_edits_and_returns_is_checked_as_a_reply(memory):
    def sign(state):
        state["messages"][-1].content[0]["text"] = DRAFTS[0]
        return state

    builder = in_a_row(lambda s: {"messages": AIMessage([{"type": "text", "text": "Hi"}])}, sign)
    run = await watch(guarded(builder.compile(memory)), say("Hi"))
    assert EMAIL not in repr(run) + everything_in(memory)


def test_a_node_may_change_its_whole_state_and_return_it():
    def step(state):
        state["log"].append("step")
        state["work"].append(len(state["log"]))
        return state

    assert as_bare(starting_with(list, step, step)) == ([1, 3], ["step"] * 6)


@pytest.mark.parametrize(
    "pick",
    [
        lambda tasks: {"log": [tasks[0]]},
        lambda tasks: Command(update={"log": tasks[:1]}),
        lambda tasks: Command(goto=Send("finish", {"log": tasks[:1]})),
    ],
)
def test_an_object_that_a_node_hands_on_stays_the_same_object(pick):
    def finish(state):
        for task in state["log"]:
            task["done"] = True

    builder = starting_with(lambda: [{"done": False}], lambda state: pick(state["work"]), finish)
    assert as_bare(builder.add_node(finish))[0] == [{"done": True}]


def test_objects_that_a_node_moves_stay_the_callers_own():
    def move(state):
        state["work"].reverse()
        state["work"].append({"parents": (state["work"][0],)})

    first, second = {"n": 1}, {"n": 2}
    graph = guarded(in_a_row(move, state=State).compile())
    work = graph.invoke({**say("Hi"), "work": [first, second]})["work"]
    assert work[0] is second is work[2]["parents"][0] and work[1] is first


class Cart(BaseModel, validate_assignment=True):
    items: list[int] = []
    limit: int = 0
    _visits: int = PrivateAttr(0)
    _seen: list = PrivateAttr(default_factory=list)

    @cached_property
    def total(self):
        return sum(self.items)


@dataclass
class Tally:
    name: str

    def __post_init__(self):
        self.count = 0


def test_attributes_that_are_no_fields_are_kept():
    def change(state):
        cart, tally = state["work"]
        cart.items.append(cart.total + 1)
        cart.limit = "5"
        cart._visits += 1
        cart._seen.append(1)
        tally.count += 1

    def read(state):
        cart, tally = state["work"]
        return (
            cart.model_dump(exclude_unset=True),
            cart.total,
            cart._visits,
            cart._seen,
            tally.count,
        )

    builder = starting_with(lambda: (Cart(), Tally("a")), change, change)
    assert as_bare(builder, read) == ({"limit": 5}, 0, 2, [1, 1], 2)


@pytest.mark.parametrize("returns_it", [False, True])
def test_a_dataclass_state_is_not_initialised_again(returns_it):
    @dataclass
    class Visit:
        messages: Annotated[list, add_messages]
        log: list = field(default_factory=list)
        greeting: InitVar[str] = "Hello"

        def __post_init__(self, greeting):
            self.log.append(greeting)

    def step(state):
        return state if returns_it else {"log": state.log}

    assert as_bare(in_a_row(step, state=Visit), operator.itemgetter("log")) == ["Hello"]


@dataclass(frozen=True)
class Mode:
    name: str


@dataclass(eq=False)
class Depot:
    drafts: list = field(default_factory=list)


@dataclass
class Outbox:
    drafts: list = field(default_factory=list)
    lock: Any = field(default_factory=threading.Lock)


class Client(BaseModel):
    drafts: list = []
    _lock: Any = PrivateAttr(default_factory=threading.Lock)


@dataclass
class Handle:
    def __del__(self):
        """A copy would close what the original still needs."""


class Dotted(dict):
    __getattr__ = dict.__getitem__


@pytest.mark.parametrize("make", [partial(Mode, "fast"), Depot, Outbox, Client, Handle, Dotted])
def test_a_constant_or_a_live_object_is_not_copied(make):
    value = make()
    builder = starting_with(lambda: [value], lambda state: {"log": [state["work"][0] is value]})
    assert as_bare(builder)[1] == [True]


@pytest.mark.parametrize("kind", [Depot, Outbox, Client])
async def test_a_draft_in_a_live_object_is_checked_when_the_node_ends(kind):
    model = scripted(*DRAFTS)
    builder = starting_with(kind, lambda s: s["work"].drafts.append(model.invoke("?").text), done)
    graph = guarded(builder.compile())
    assert graph.invoke(say("Hi"))["work"].drafts == ["Please ask [email]"]
    assert graph.invoke(say("Hi"))["work"].drafts == [""]


class Page(NamedTuple):
    lines: list


COLLECTIONS = {
    "deque": (lambda: deque(["old"], maxlen=1), deque.append),
    "NamedTuple": (lambda: Page([]), lambda page, text: page.lines.append(text)),
    "set": (set, set.add),
    "OrderedDict": (OrderedDict, lambda held, text: held.update(text=text)),
    "keys": (lambda: {"old draft": 0.1}, lambda held, text: held.update({text: 0.8})),
    "Counter": (Counter, lambda held, text: held.update([text])),
    "defaultdict": (partial(defaultdict, list), lambda held, text: held["a"].append(text)),
}


@pytest.mark.parametrize("returns_it", [False, True])
@pytest.mark.parametrize("kind", COLLECTIONS)
async def test_a_draft_in_any_collection_is_checked_and_the_type_is_kept(kind, returns_it):
    model, (make, put) = scripted(*DRAFTS), COLLECTIONS[kind]

    def write(state):
        put(state["work"], model.invoke("Write.").text)
        return state if returns_it else None

    masked = await check_both_drafts(starting_with(make, write, done), SlowSaver())
    put(expected := make(), "Please ask [email]")
    assert repr(masked.state["work"]) == repr(expected)


def test_collections_keep_their_order():
    def change(state):
        recent, plain, queue, counts = state["work"]
        recent.move_to_end("a")
        plain["a"] = plain.pop("a")
        queue.appendleft(queue.pop())
        counts.update("aab")

    def make():
        return OrderedDict(a=1, b=2), {"a": 1, "b": 2}, deque([1, 2, 3]), Counter("a")

    as_bare(starting_with(make, change))


def test_parallel_nodes_keep_each_others_items_in_a_list_and_a_set():
    both_have_begun = threading.Barrier(2, timeout=30)

    def fill(state):
        both_have_begun.wait()
        state["slots"][state["n"]] = "filled"
        state["open"].remove(state["n"])

    def split(state):
        return [Send("fill", {**state["work"], "n": n}) for n in range(2)]

    builder = starting_with(lambda: {"slots": [None, None], "open": {0, 1}}).add_node(fill)
    work, _ = as_bare(builder.add_conditional_edges("a", split))
    assert work == {"slots": ["filled", "filled"], "open": set()}


async def test_a_draft_in_a_list_that_was_sent_is_checked(memory):
    model = scripted(*DRAFTS)
    builder = starting_with(list, lambda state: Command(goto=Send("write", state["work"])))
    builder.add_node("write", lambda sent: sent.append(model.invoke("Write.").text))
    await check_both_drafts(builder, memory)


def test_a_retry_sees_what_the_failed_attempt_has_changed():
    def flaky(state):
        state["work"].append("tried")
        if len(state["work"]) < 3:
            raise ConnectionError

    policy = RetryPolicy(initial_interval=0, jitter=False)
    builder = starting_with(list).add_node(flaky, retry_policy=policy).add_edge("a", "flaky")
    assert as_bare(builder)[0] == ["tried"] * 3


def test_a_subgraph_that_pauses_changes_the_state_as_without_a_guard(memory):
    def ask(state):
        state["work"].append("asked")
        state["work"].append(interrupt("How many?"))
        return state

    graph = guarded(starting_with(list, in_a_row(ask, state=State).compile()).compile(memory))
    graph.invoke(say("Hi"), THREAD, durability="sync")
    assert graph.invoke(Command(resume=2), THREAD)["work"][-2:] == ["asked", 2]


async def test_a_branch_that_finishes_after_a_refusal_keeps_its_changes():
    has_begun, was_refused = threading.Event(), threading.Event()

    def reply(state):
        has_begun.wait(30)
        return {"messages": AIMessage("a walrus")}

    def book(state):
        has_begun.set()
        was_refused.wait(30)
        state["work"].append("booked")

    class Booking(MessagesState):
        work: list

    builder = StateGraph(Booking).add_node(reply).add_node(book)
    graph = guarded(builder.add_edge(START, "reply").add_edge(START, "book").compile())
    work = []
    for _ in graph.stream({**say("Hi"), "work": work}, stream_mode="updates"):
        was_refused.set()
    assert work == ["booked"]
