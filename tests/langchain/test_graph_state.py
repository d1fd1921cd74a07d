"""Hand-built graphs whose state is not a dict of `messages`."""

import operator
from dataclasses import dataclass, field
from typing import Annotated, NotRequired, TypedDict

import pytest
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolMessage
from langgraph.graph import MessagesState, add_messages
from langgraph.prebuilt import ToolNode
from langgraph.types import Command
from pydantic import BaseModel

from chatomon import ChatomonConfigError, TurnRefused, turn_scope
from chatomon.connectors.langchain import LangChainConnector, reply_model
from tests.langchain.graphs import answering, everything_in, guarded, in_a_row, unchanged, watch
from tests.langchain.support import (
    EMAIL,
    PLACEHOLDER,
    REFUSAL,
    THREAD,
    atom,
    calls,
    say,
    scripted,
    texts,
)


class Validated(BaseModel):
    messages: Annotated[list[AnyMessage], add_messages] = []
    steps: int = 0


@dataclass
class Plain:
    messages: Annotated[list, add_messages] = field(default_factory=list)
    steps: int = 0


@pytest.mark.parametrize("schema", [Validated, Plain])
@pytest.mark.parametrize("wrap", [lambda update: update, lambda update: Command(update=update)])
async def test_pydantic_and_dataclass_state(memory, sync, schema, wrap):
    def answer(state):
        return wrap(schema(messages=[model.invoke(state.messages)], steps=state.steps + 1))

    model = scripted(f"Ask {EMAIL}", "a walrus")
    graph = guarded(in_a_row(answer, state=schema).compile(memory))

    first = await watch(graph, schema(messages=[HumanMessage(f"I am {EMAIL}")]), sync)
    second = await watch(graph, say("More"), sync)

    assert texts(second.state) == ["I am [email]", "Ask [email]", "More", REFUSAL]
    assert second.state["steps"] == 1
    for unwanted in (EMAIL, "a walrus"):
        assert unwanted not in repr([first, second]) + everything_in(memory)


class Renamed(TypedDict):
    chat: Annotated[list, add_messages]


async def test_the_messages_may_have_another_key(memory):
    model = scripted(f"Ask {EMAIL}")
    graph = in_a_row(lambda state: {"chat": model.invoke(state["chat"])}, state=Renamed)
    graph = guarded(graph.compile(memory), messages_key="chat")
    await watch(graph, {"chat": EMAIL})
    said = [message.text for message in (await watch(graph, {"chat": "a walrus"})).state["chat"]]
    assert said == ["[email]", "Ask [email]", PLACEHOLDER, REFUSAL]


class Retrieval(TypedDict):
    question: str
    documents: list[str]
    answer: NotRequired[str | None]


KEYS = {"input_key": "question", "reply_key": "answer"}


def retrieval(model):
    def retrieve(state):
        return {"documents": [f"About {state['question']}"]}

    def generate(state):
        return {**state, "answer": model.invoke(state["documents"][0]).text}

    return in_a_row(retrieve, generate, state=Retrieval)


@pytest.mark.parametrize("mark", [lambda model: model, reply_model], ids=["unmarked", "marked"])
@pytest.mark.parametrize(
    ("question", "draft", "stored", "answer"),
    [
        (f"I am {EMAIL}", f"Ask {EMAIL}", "I am [email]", "Ask [email]"),
        ("a walrus", "Unused.", PLACEHOLDER, REFUSAL),
        ("Who?", "a walrus", "Who?", REFUSAL),
    ],
)
async def test_a_question_and_an_answer_as_texts(
    memory, sync, mark, question, draft, stored, answer
):
    graph = guarded(retrieval(mark(scripted(draft))).compile(memory), {"max_retries": 0}, **KEYS)
    run = await watch(graph, {"question": question}, sync)
    assert (run.state["question"], run.state["answer"]) == (stored, answer)
    assert "".join(run.pieces) == answer
    for unwanted in (EMAIL, "a walrus"):
        assert unwanted not in repr(run) + everything_in(memory)


@pytest.mark.parametrize(("text", "answer"), [(EMAIL, "[email]"), ("a walrus", REFUSAL)])
async def test_a_reply_that_a_tool_writes_under_the_reply_key_is_checked(memory, text, answer):
    class Answered(MessagesState):
        answer: str

    def finish(runtime: ToolRuntime):
        """Give the answer."""
        result = ToolMessage("Done.", tool_call_id=runtime.tool_call_id)
        return Command(update={"messages": [result], "answer": text})

    builder = in_a_row(answering(scripted(calls("finish"))), ToolNode([finish]), state=Answered)
    run = await watch(guarded(builder.compile(memory), reply_key="answer"), say("Go"))
    assert run.state["answer"] == answer
    assert text not in repr(run) + everything_in(memory)


async def test_the_neutral_chat_uses_the_named_keys():
    graph = retrieval(scripted(f"Ask {EMAIL}")).compile()
    answer = await atom(LangChainConnector.from_agent(graph, **KEYS)).chat().send("Who?")
    assert (answer.text, answer.output) == ("Ask [email]", None)


class Order(BaseModel):
    note: str


class Typed(MessagesState):
    order: Order | None


def test_a_typed_reply_is_masked_and_its_refusal_is_raised_or_typed(memory):
    builder = in_a_row(lambda s: {"order": Order(note=s["messages"][-1].text)}, state=Typed)
    settings = {"input_orbitals": []}
    graph = guarded(builder.compile(memory), settings, reply_key="order")
    assert graph.invoke(say(EMAIL), THREAD)["order"] == Order(note="[email]")
    with pytest.raises(TurnRefused):
        graph.invoke(say("a walrus"), THREAD)
    assert texts(graph.get_state(THREAD).values)[-1] == REFUSAL

    settings["typed_refusal"] = lambda reply: Order(note=reply)
    graph = guarded(builder.compile(), settings, reply_key="order")
    assert graph.invoke(say("a walrus"))["order"] == Order(note=REFUSAL)


class Appended(TypedDict):
    messages: Annotated[list, operator.add]


class Replaced(TypedDict):
    messages: list


def as_dict(role, text):
    return {"role": role, "content": text}


@pytest.mark.parametrize("form", [as_dict, lambda role, text: (role, text)])
@pytest.mark.parametrize("schema", [Appended, Replaced])
def test_messages_keep_their_form_where_no_reducer_converts_them(memory, schema, form):
    def added(before, message):
        return {"messages": [*before, message] if schema is Replaced else [message]}

    answer = lambda state: added(state["messages"], form("assistant", f"Ask {EMAIL}"))  # noqa: E731
    graph, state = guarded(in_a_row(answer, state=schema).compile(memory)), {"messages": []}
    for text in (EMAIL, "a walrus"):
        state = graph.invoke(added(state["messages"], form("user", text)), THREAD)
    said = ["[email]", "Ask [email]", PLACEHOLDER, REFUSAL]
    stored = [tuple(m) if isinstance(m, list) else m for m in state["messages"]]  # As loaded.
    assert stored == list(map(form, ["user", "assistant"] * 2, said))
    assert EMAIL not in everything_in(memory)


def test_a_rejected_reply_takes_neither_results_nor_the_history_with_it():
    def step(state):
        typed = AIMessage(
            '{"note": "a walrus"}', additional_kwargs={"parsed": {"note": "a walrus"}}
        )
        return {
            "messages": [*state["messages"], ToolMessage("Found.", tool_call_id="call-1"), typed]
        }

    graph = guarded(in_a_row(step, state=Replaced).compile())
    state = graph.invoke({"messages": [HumanMessage("Go"), calls("find")]})
    assert texts(state) == ["Go", "", "Found.", REFUSAL]


async def test_a_message_under_any_key_is_checked_since_langgraph_streams_it(memory):
    class Scratch(MessagesState):
        draft: AIMessage

    builder = in_a_row(lambda state: {"draft": AIMessage(f"Ask {EMAIL}")}, state=Scratch)
    run = await watch(guarded(builder.compile(memory)), say("Hi"))
    assert run.pieces == ["Ask [email]"]
    assert EMAIL not in repr(run) + everything_in(memory)


def test_update_state_is_checked_under_each_named_key(memory):
    graph = guarded(retrieval(scripted("Fine.")).compile(memory), **KEYS)
    with turn_scope() as scope:
        graph.update_state(THREAD, {"documents": ["One"]}, as_node="a")
        graph.update_state(THREAD, {"question": f"I am {EMAIL}"}, as_node="a")
    assert (len(scope.reports), graph.get_state(THREAD).next) == (1, ("b",))
    assert graph.invoke(None, THREAD)["question"] == "I am [email]"
    assert EMAIL not in everything_in(memory)


def test_update_state_and_forks_work_after_a_refusal(memory):
    graph = guarded(in_a_row(answering(scripted("One.", "Two."))).compile(memory))
    graph.invoke(say("1"), THREAD)
    after_one = graph.get_state(THREAD).config
    graph.invoke(say("a walrus"), THREAD)
    graph.update_state(THREAD, say(EMAIL))
    assert texts(graph.get_state(THREAD).values)[2:] == [PLACEHOLDER, REFUSAL, "[email]"]
    assert texts(graph.invoke(say("2"), after_one)) == ["1", "One.", "2", "Two."]


def test_keys_that_cannot_work_are_named():
    class Both(MessagesState):
        question: str

    graph = retrieval(scripted()).compile()
    for keys, advice in [
        ({}, "messages_key or an input_key.*'question'"),
        ({"input_key": "question"}, "messages_key or a reply_key"),
        ({**KEYS, "reply_key": "reply"}, "no key 'reply'"),
    ]:
        with pytest.raises(ChatomonConfigError, match=advice):
            guarded(graph, **keys)
    with pytest.raises(ChatomonConfigError, match="must be a text"):
        guarded(graph, **KEYS).invoke({"question": ["a walrus"]})
    with pytest.raises(ChatomonConfigError, match="input_key='question'"):
        guarded(in_a_row(unchanged, state=Both).compile()).invoke({"question": "a walrus"})
