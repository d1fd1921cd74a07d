"""The many places and forms in which a node puts a model's text, or takes the user's."""

import json
import operator
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, ChatMessage, HumanMessage
from langgraph.graph import MessagesState, add_messages
from langgraph.types import Command, Send, interrupt
from pydantic import BaseModel

from chatomon.connectors.langchain import inner_graph
from tests.langchain.graphs import answering, everything_in, guarded, in_a_row, watch
from tests.langchain.support import EMAIL, REFUSAL, calls, say, scripted, texts


async def check_both_drafts(builder, memory, input, **options):
    """Run a graph whose model first writes an address, and then a blocked word."""
    graph = guarded(builder.compile(memory), **options)
    masked, blocked = await watch(graph, input), await watch(graph, input)
    assert "Please ask [email]" in repr(masked.state)
    assert blocked.pieces[-1] == REFUSAL
    for unwanted in (EMAIL, "one walrus"):
        assert unwanted not in repr([masked, blocked]) + everything_in(memory)
    return masked.state


DRAFTS = f"Please ask {EMAIL}", "It is one walrus"


@pytest.fixture
def write():
    model = scripted(*DRAFTS)
    return lambda: model.invoke("Write.").text


class Exchange(TypedDict):
    question: str
    answer: str


class Validated(BaseModel):
    question: str
    answer: str = ""


@pytest.mark.parametrize(("schema", "put"), [(Exchange, operator.setitem), (Validated, setattr)])
async def test_a_node_may_change_its_state_in_place_and_return_it(memory, write, schema, put):
    def generate(state):
        put(state, "answer", write())
        return state

    builder = in_a_row(generate, state=schema)
    keys = {"input_key": "question", "reply_key": "answer"}
    await check_both_drafts(builder, memory, {"question": "Hi"}, **keys)


async def test_a_typed_reply_that_is_changed_in_place_is_checked(memory, write):
    class State(TypedDict):
        question: str
        answer: dict

    def generate(state):
        state["answer"]["text"] = write()
        return state

    builder = in_a_row(lambda state: {"answer": {"text": ""}}, generate, state=State)
    graph = guarded(builder.compile(memory), input_key="question", reply_key="answer")
    run = await watch(graph, {"question": "Hi"})
    assert run.state["answer"] == {"text": "Please ask [email]"}
    assert EMAIL not in repr(run) + everything_in(memory)


class Notes(MessagesState):
    notes: Annotated[list, add_messages]
    log: Annotated[list, operator.add]
    last: str


def as_dict(text):
    return {"role": "assistant", "content": text}


UPDATES = {
    "a dict under another key": lambda text: {"notes": [as_dict(text)]},
    "a ChatMessage": lambda text: {"messages": ChatMessage(text, role="assistant")},
    "a copy in a list": lambda text: {"messages": AIMessage(text), "log": [text]},
    "a copy in an earlier command": lambda text: [
        Command(update={"last": text}),
        Command(update={"messages": AIMessage(text)}),
    ],
    "a quote in a user message": lambda text: {
        "messages": ("user", f"A reviewer has read your essay. Revise it like this: {text}")
    },
}


@pytest.mark.parametrize("form", UPDATES)
async def test_a_draft_is_checked_in_each_form_of_update(memory, write, form):
    builder = in_a_row(lambda state: UPDATES[form](write()), state=Notes)
    await check_both_drafts(builder, memory, say("Hi"))


async def test_a_copy_of_the_reply_keys_text_is_masked_with_it(memory, write):
    builder = in_a_row(lambda state: dict.fromkeys(["answer", "question"], write()), state=Exchange)
    keys = {"input_key": "question", "reply_key": "answer"}
    await check_both_drafts(builder, memory, {"question": "Hi"}, **keys)


@pytest.mark.parametrize(
    ("pack", "unpack"),
    [
        (AIMessage, lambda message: message),
        (lambda text: [AIMessage(text)], lambda messages: messages),
        (lambda text: {"messages": AIMessage(text)}, lambda state: state["messages"]),
        (
            lambda text: {"messages": [as_dict(text)]},
            lambda state: AIMessage(state["messages"][0]["content"]),
        ),
    ],
)
async def test_a_send_is_checked_and_keeps_its_form(memory, write, pack, unpack):
    builder = in_a_row(lambda state: Command(goto=Send("store", pack(write()))))
    builder.add_node("store", lambda sent: {"messages": unpack(sent)})
    await check_both_drafts(builder, memory, say("Hi"))


@pytest.mark.parametrize(
    ("pack", "unpack"),
    [
        (lambda text: calls("Review", text=text), lambda m: m.tool_calls[0]["args"]),
        (lambda text: json.dumps({"text": text}), lambda m: json.loads(m.text)),
    ],
)
async def test_a_field_of_structured_output_in_a_user_message_is_checked(memory, pack, unpack):
    critic = scripted(*map(pack, DRAFTS))
    builder = in_a_row(lambda state: {"messages": HumanMessage(unpack(critic.invoke("?"))["text"])})
    await check_both_drafts(builder, memory, say("Hi"))


@pytest.mark.parametrize("reducer", [operator.add, add_messages])
async def test_a_plain_text_that_a_node_adds_is_checked(memory, reducer):
    class Texts(TypedDict):
        messages: Annotated[list, reducer]

    drafts = iter(DRAFTS)  # As from a client that LangChain does not know.
    builder = in_a_row(lambda state: {"messages": [next(drafts)]}, state=Texts)
    state = await check_both_drafts(builder, memory, {"messages": ["Hi"]})
    assert [getattr(each, "text", each) for each in state["messages"]] == [
        "Hi",
        "Please ask [email]",
    ]


async def test_a_reviewers_words_beside_a_models_pass_the_input_chain(memory):
    def review(state):
        note = interrupt("Go on?")
        return {"messages": ("user", f"{critic.invoke('?').text} {note}")}

    critic = scripted("The call looks risky to me.")
    builder = in_a_row(answering(scripted(calls("track"))), review)
    graph = guarded(builder.compile(memory), {"tool_result_orbitals": [], "output_orbitals": []})
    await watch(graph, say("Hi"))
    run = await watch(graph, Command(resume=f"Ask {EMAIL}"))
    assert texts(run.state)[-1] == "The call looks risky to me. Ask [email]"


async def test_a_subgraph_has_its_own_key_and_reducer(memory, write):
    class Outer(TypedDict):
        chat: Annotated[list, add_messages]

    class Inner(TypedDict):
        messages: Annotated[list, operator.add]

    inner = in_a_row(lambda state: {"messages": [as_dict(write())]}, state=Inner)
    inner = inner_graph(inner.compile())

    def delegate(state):
        return {"chat": AIMessage(inner.invoke({"messages": []})["messages"][-1]["content"])}

    builder = in_a_row(delegate, state=Outer)
    await check_both_drafts(builder, memory, {"chat": "Hi"}, messages_key="chat")


class Answer(BaseModel):
    text: str


@pytest.mark.parametrize("in_subgraph", [False, True])
@pytest.mark.parametrize("pack", [HumanMessage, lambda text: Answer(text=text)])
async def test_a_loop_that_asks_the_user_keeps_answers_and_their_types(memory, in_subgraph, pack):
    def ask(state):
        return Command(update={"messages": ("user", interrupt("And?").text)}, goto="a")

    builder = in_a_row(answering(scripted("One", "Two", "Three")), ask)
    graph = guarded((in_a_row(builder.compile()) if in_subgraph else builder).compile(memory))

    await watch(graph, say("Hi"))
    masked = await watch(graph, Command(resume=pack(f"I am {EMAIL}")))
    blocked = await watch(graph, Command(resume=pack("a walrus")))

    assert texts(blocked.state) == ["Hi", "One", "I am [email]", "Two", REFUSAL]
    assert "Three" in (await watch(graph, say("Again"))).pieces
    for unwanted in (EMAIL, "a walrus"):
        assert unwanted not in repr([masked, blocked]) + everything_in(memory)
