"""The usual shapes of graphs. Each does what the bare one does, until an orbital acts."""

import json
import operator
from typing import Annotated, Literal, TypedDict

import pytest
from langchain.agents import create_agent
from langchain_core.documents import Document
from langchain_core.messages import (
    AIMessage,
    AnyMessage,
    BaseMessage,
    HumanMessage,
    RemoveMessage,
    SystemMessage,
    ToolMessage,
    trim_messages,
)
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph, add_messages
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.prebuilt import ToolNode, ToolRuntime, tools_condition
from langgraph.types import Command, Send, interrupt
from pydantic import BaseModel

from chatomon import turn_scope
from tests.langchain.graphs import MODES, answering, everything_in, guarded, in_a_row
from tests.langchain.support import EMAIL, REFUSAL, THREAD, calls, say, scripted

# Each pattern is given `model`, which makes a scripted model, and a text for its models to write.
# It returns a builder, the inputs of its runs, and the keywords for `from_agent`.


def supervisor(model, text):
    @tool
    def to_parcels(runtime: ToolRuntime) -> Command:
        """Hand over."""
        note = {"role": "tool", "content": "Done", "tool_call_id": runtime.tool_call_id}
        update = {**runtime.state, "messages": [*runtime.state["messages"], note]}
        return Command(goto="parcels", update=update, graph=Command.PARENT)

    boss = create_agent(model(calls("to_parcels"), "All done.", "Welcome."), [to_parcels])
    builder = StateGraph(MessagesState).add_node("boss", boss, destinations=("parcels", END))
    builder.add_node("parcels", create_agent(model(*[text] * 3), name="parcels"))
    return builder.add_edge(START, "boss").add_edge("parcels", "boss"), [say("Hi"), say("Ta")], {}


def delegation(model, text):
    @tool
    def to_parcels(job: str, runtime: ToolRuntime) -> Command:
        """Hand over."""
        sent = {**runtime.state, "messages": [{"role": "user", "content": job}]}
        return Command(goto=[Send("parcels", sent)], graph=Command.PARENT)

    boss = create_agent(model(calls("to_parcels", job="Find P1"), "All done."), [to_parcels])
    builder = StateGraph(MessagesState).add_node("boss", boss, destinations=("parcels", END))
    builder.add_node("parcels", create_agent(model(*[text] * 3)))
    return builder.add_edge(START, "boss").add_edge("parcels", "boss"), [say("Hi")], {}


class Route(BaseModel):
    next: Literal["worker", "FINISH"]


def router_and_worker(model, text):
    class State(MessagesState):
        next: str

    chooser = model(*(calls("Route", next=n) for n in ("worker", "FINISH")))
    worker = create_agent(model(text))

    def route(state) -> Command[Literal["worker", "__end__"]]:
        goto = chooser.with_structured_output(Route).invoke(state["messages"]).next
        return Command(goto=END if goto == "FINISH" else goto, update={"next": goto})

    def work(state) -> Command[Literal["route"]]:
        said = worker.invoke(state)["messages"][-1].content
        return Command(update={"messages": [HumanMessage(said, name="worker")]}, goto="route")

    builder = StateGraph(State).add_node(route).add_node("worker", work)
    return builder.add_edge(START, "route"), [say("Hi")], {}


class Subjects(BaseModel):
    subjects: list[str]


def map_reduce(model, text):
    class State(TypedDict):
        topic: str
        subjects: list
        jokes: Annotated[list, operator.add]
        best: str

    splitter = model(calls("Subjects", subjects=["big cats", "old dogs"]))
    writers = {"big cats": model("A cat sat."), "old dogs": model(text)}

    def split(state):
        return dict(splitter.with_structured_output(Subjects).invoke(state["topic"]))

    def joke(state):
        return {"jokes": [writers[state["subject"]].invoke(state["subject"]).text]}

    builder = StateGraph(State).add_node(split).add_node(joke).add_edge(START, "split")
    builder.add_node("pick", lambda state: {"best": state["jokes"][-1]}).add_edge("joke", "pick")
    builder.add_conditional_edges(
        "split", lambda state: [Send("joke", {"subject": each}) for each in state["subjects"]]
    )
    return builder, [{"topic": "pets"}], {"input_key": "topic", "reply_key": "best"}


class Grade(BaseModel):
    score: str


def agentic_rag(model, text):
    found = RunnableLambda(lambda query: [Document(f"About {query}")])

    @tool(response_format="content_and_artifact")
    def search(query: str):
        """Search."""
        documents = found.invoke(query)
        return documents[0].page_content, documents

    asker = model(calls("search", query="late"), calls("search", "call-2", query="delays"))
    grader = model(calls("Grade", score="no"), calls("Grade", score="yes"))
    writer = model("Why are parcels delayed?", text)

    def grade(state) -> Literal["rewrite", "answer"]:
        score = grader.with_structured_output(Grade).invoke(state["messages"][-1].content).score
        return "answer" if score == "yes" else "rewrite"

    def rewrite(state):
        return {"messages": [{"role": "user", "content": writer.invoke("Better?").content}]}

    builder = in_a_row(answering(asker.bind_tools([search]))).add_node(ToolNode([search]))
    builder.add_node(rewrite).add_node("answer", answering(writer)).add_edge("rewrite", "a")
    builder.add_conditional_edges("a", tools_condition).add_conditional_edges("tools", grade)
    return builder, [say("Late?")], {}


def self_rag(model, text):
    class State(TypedDict):
        question: str
        documents: list[Document]
        generation: str

    prompt = ChatPromptTemplate([("user", "{question} {documents}")])
    grader = prompt | model(json.dumps({"score": "yes"})) | StrOutputParser() | json.loads
    rewriter = prompt | model("Why are parcels delayed?") | StrOutputParser()
    writer = prompt | model(text) | StrOutputParser()
    nodes = (
        lambda state: {**state, "documents": [Document("Snow delays parcels.")]},
        lambda state: {"documents": state["documents"] * (grader.invoke(state)["score"] == "yes")},
        lambda state: {**state, "question": rewriter.invoke(state)},
        lambda state: {**state, "generation": writer.invoke(state)},
    )
    keys = {"input_key": "question", "reply_key": "generation"}
    return in_a_row(*nodes, state=State), [{"question": "Late?"}], keys


def summarising(model, text):
    class State(MessagesState):
        summary: str

    talker, summariser = model("One.", "Two.", "Three."), model(text, "The user greets.")

    def talk(state):
        system = [SystemMessage(state["summary"])] if state.get("summary") else []
        return {"messages": talker.invoke([*system, *state["messages"]])}

    def summarise(state):
        if len(state["messages"]) > 2:
            removed = [RemoveMessage(message.id) for message in state["messages"][:-2]]
            return {"summary": summariser.invoke(state["messages"]).content, "messages": removed}
        return None

    return in_a_row(talk, summarise, state=State), [say("Hi"), say("Hello"), say("Hey")], {}


def trimming(model, text):
    def trim(state):
        kept = trim_messages(state["messages"], max_tokens=3, token_counter=len, start_on="human")
        return {"messages": [RemoveMessage(REMOVE_ALL_MESSAGES), *kept]}

    builder = in_a_row(trim, answering(model("One.", text, "Three.")))
    return builder, [say("Hi"), say("Hello"), say("Hey")], {}


class Essay(BaseModel):
    messages: Annotated[list[AnyMessage], add_messages]
    draft: str = ""
    rounds: int = 0


def reflection(model, text):
    writer, critic = model(text, "A better essay."), model("Make it better.")

    def write(state: Essay):
        return {"draft": writer.invoke(state.messages).text, "rounds": state.rounds + 1}

    def reflect(state: Essay):
        return {"messages": [HumanMessage(critic.invoke(state.draft).text)]}

    builder = StateGraph(Essay).add_node(write).add_node(reflect).add_edge(START, "write")
    builder.add_node("send", lambda state: {"messages": [("ai", state.draft)]})
    builder.add_conditional_edges("write", lambda state: "send" if state.rounds > 1 else "reflect")
    return builder.add_edge("reflect", "write"), [say("Write")], {}


def approval_of_a_draft(model, text):
    class State(MessagesState):
        draft: str

    writer = model(text)

    def approve(state) -> Command[Literal["send", "__end__"]]:
        answer = interrupt({"question": "Send this?", "draft": state["draft"]})
        return Command(goto="send" if answer["action"] == "approve" else END)

    builder = in_a_row(lambda state: {"draft": writer.invoke("Write.").text}, approve, state=State)
    builder.add_node("send", lambda state: {"messages": AIMessage(state["draft"])})
    return builder, [say("Hi"), Command(resume={"action": "approve"})], {}


def approval_of_a_call(model, text):
    @tool
    def refund(amount: int) -> str:
        """Pay back."""
        return f"Paid {amount}"

    def review(state) -> Command[Literal["tools", "a"]]:
        last = state["messages"][-1]
        answer, (call,) = interrupt({"call": last.tool_calls[0]}), last.tool_calls
        if answer["action"] == "feedback":
            note = ToolMessage(answer["data"], tool_call_id=call["id"])
            return Command(goto="a", update={"messages": [note]})
        edited = {"role": "ai", "content": "", "tool_calls": [{**call, "args": answer["data"]}]}
        return Command(goto="tools", update={"messages": [{**edited, "id": last.id}]})

    asker = model(calls("refund", amount=9), calls("refund", "call-2", amount=7), text)
    builder = in_a_row(answering(asker)).add_node(review).add_node(ToolNode([refund]))
    builder.add_conditional_edges("a", tools_condition, {"tools": "review", END: END})
    answers = {"action": "feedback", "data": "Less"}, {"action": "edit", "data": {"amount": 5}}
    return builder.add_edge("tools", "a"), [say("Hi"), *(Command(resume=a) for a in answers)], {}


def own_schemas(model, text):
    class Given(TypedDict):
        question: str

    class Result(TypedDict):
        answer: str

    class Private(TypedDict):
        outline: str

    class State(Given, Result): ...

    writer = model(text, "The whole answer.")

    def outline(state: Given) -> Private:
        return {"outline": writer.invoke(state["question"]).text}

    def answer(state: Private):
        return {"answer": writer.invoke(state["outline"]).text}

    builder = in_a_row(outline, answer, state=State, input_schema=Given, output_schema=Result)
    return builder, [{"question": "Why?"}], {"input_key": "question", "reply_key": "answer"}


PATTERNS = [
    supervisor,
    delegation,
    router_and_worker,
    map_reduce,
    agentic_rag,
    self_rag,
    summarising,
    trimming,
    reflection,
    approval_of_a_draft,
    approval_of_a_call,
    own_schemas,
]


def comparable(value):
    """Without ids, and without the metadata that a guard adds."""
    if isinstance(value, BaseMessage):
        return value.type, value.text, value.name, getattr(value, "tool_calls", None)
    if isinstance(value, dict):
        return {key: comparable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(comparable, value))
    return getattr(value, "value", value)


class Played:
    """The runs of a pattern, up to the first that is refused."""

    def __init__(self, pattern, text, is_guarded=True):
        self.models, self.saver, self.events, self.states = [], InMemorySaver(), [], []
        builder, self.inputs, keys = pattern(self._model, text)
        graph = builder.compile(self.saver)
        self.graph = guarded(graph, **keys) if is_guarded else graph

    def _model(self, *script):
        self.models.append(scripted(*script))
        return self.models[-1]

    async def play(self, sync):
        options = {"stream_mode": MODES, "subgraphs": True}
        with turn_scope() as scope:
            for input in self.inputs:
                if sync:
                    self.events += self.graph.stream(input, THREAD, **options)
                else:
                    self.events += [e async for e in self.graph.astream(input, THREAD, **options)]
                state = self.graph.get_state(THREAD)
                self.states.append(comparable([state.values, state.next, state.interrupts]))
                self.outcomes = [report.outcome for report in scope.reports]
                if self.outcomes[-1:] not in ([], ["answered"], ["paused"]):
                    break
        return self

    @property
    def requests(self):
        return comparable([model.requests for model in self.models])

    @property
    def shown(self):
        return repr(self.events) + everything_in(self.saver)


@pytest.mark.parametrize("pattern", PATTERNS)
class TestEachPattern:
    async def test_it_does_what_the_bare_graph_does(self, pattern, sync):
        bare = await Played(pattern, "All is well.", is_guarded=False).play(sync)
        ours = await Played(pattern, "All is well.").play(sync)
        assert (ours.states, ours.requests) == (bare.states, bare.requests)
        assert len(ours.outcomes) == len(ours.inputs)

    async def test_masked_text_is_shown_and_stored_nowhere(self, pattern):
        played = await Played(pattern, f"Please ask {EMAIL}").play(sync=True)
        assert "Please ask [email]" in played.shown
        assert EMAIL not in played.shown
        assert played.outcomes[-1] == "answered"

    async def test_a_rejected_draft_is_shown_and_stored_nowhere(self, pattern):
        played = await Played(pattern, "It is a walrus.").play(sync=False)
        assert "walrus" not in played.shown
        values, waiting, _ = played.states[-1]
        refusals = 0 if pattern is summarising else 1  # A blocked summary is only dropped.
        assert repr(values).count(REFUSAL) == refusals and not waiting
