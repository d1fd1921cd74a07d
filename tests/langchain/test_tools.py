"""Tools, interrupts and resumes."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.types import Command, interrupt

from chatomon import Verdict, orbital, turn_scope
from chatomon.connectors.langchain import LangChainConnector
from chatomon.engine import wording
from chatomon.orbitals import PIIOrbital
from chatomon.vault import MemoryVault
from tests.langchain.support import (
    EMAIL,
    REFUSAL,
    THREAD,
    agent,
    atom,
    calls,
    dump,
    say,
    scripted,
    texts,
)


@pytest.fixture
def notes():
    return []


@pytest.fixture
def save(notes):
    def save(text: str):
        """Save a note."""
        notes.append(text)
        return "Saved."

    return save


def test_a_command_from_a_tool_is_checked(saver):
    def lookup(runtime: ToolRuntime):
        """Look someone up."""
        result = ToolMessage(f"Ask {EMAIL}", tool_call_id=runtime.tool_call_id)
        return Command(update={"messages": [result]})

    graph = agent(scripted(calls("lookup"), "Done."), tools=[lookup], checkpointer=saver)
    assert texts(graph.invoke(say("Go"), THREAD))[2] == "Ask [email]"
    assert EMAIL not in dump(saver)


def test_blocks_that_are_not_text_are_checked_as_json():
    def lookup():
        """Look someone up."""
        return [{"type": "json", "json": {"address": EMAIL}}]

    model = scripted(calls("lookup"), "Done.")
    agent(model, tools=[lookup]).invoke(say("Go"))
    assert "[email]" in model.sent
    assert EMAIL not in model.sent


def test_arguments_that_did_not_parse_are_masked_too():
    broken = {"name": "save", "args": f'{{"text": "{EMAIL}', "id": "call-1", "error": "cut"}
    state = agent(scripted(AIMessage("", invalid_tool_calls=[broken]))).invoke(say("Go"))
    assert state["messages"][-1].invalid_tool_calls[0]["args"] == '{"text": "[email]'


@pytest.mark.parametrize(
    ("result", "ending"),
    [(f"Ask {EMAIL}", ["Ask [email]"]), ("a walrus", [wording.RESULT_WITHHELD, REFUSAL])],
)
def test_a_direct_result_passes_the_output_chain(result, ending):
    direct = tool("lookup", description="Look someone up.", return_direct=True)(lambda: result)
    connector = LangChainConnector(scripted(calls("lookup")), tools=[direct])
    assert texts(atom(connector, tool_result_orbitals=[]).build().invoke(say("Go")))[2:] == ending


def test_what_resumes_a_tools_interrupt_is_checked_and_its_decision_stands(saver):
    answers = []

    def confirm():
        """Ask the user."""
        answers.append(interrupt("Sure?"))
        return "Confirmed."

    graph = agent(scripted(calls("confirm"), "Done."), tools=[confirm], checkpointer=saver)
    with turn_scope() as scope:
        graph.invoke(say("Go"), THREAD)
        graph.invoke(Command(resume={"ok": True, "to": EMAIL, "why": ["a walrus"]}), THREAD)
    assert answers == [{"ok": True, "to": "[email]", "why": [wording.NOTE_WITHHELD]}]
    assert [report.outcome for report in scope.reports] == ["paused", "answered"]
    assert EMAIL not in dump(saver)
    assert "walrus" not in dump(saver)


@pytest.mark.parametrize("mode", ["batched", "per_call"])
@pytest.mark.parametrize("allowed", [["edit"], ["edit", "reject"]])
@pytest.mark.parametrize(("text", "saved"), [(EMAIL, ["[email]"]), ("a walrus", [])])
def test_an_approvers_edit_is_checked_before_it_is_stored(
    saver, save, notes, mode, allowed, text, saved
):
    review = HumanInTheLoopMiddleware({"save": {"allowed_decisions": allowed}}, interrupt_mode=mode)
    model = scripted(calls("save", text="Hi"), "Done.")
    graph = agent(model, tools=[save], middleware=[review], checkpointer=saver)
    graph.invoke(say("Go"), THREAD)
    edit = {"type": "edit", "edited_action": {"name": "save", "args": {"text": text}}}
    state = graph.invoke(
        Command(resume=edit if mode == "per_call" else {"decisions": [edit]}), THREAD
    )
    assert (notes, texts(state)[-1]) == (saved, "Done.")
    assert text not in dump(saver) + model.sent


def test_a_vaults_value_in_an_approvers_edit_is_stored_as_its_placeholder(saver, save, notes):
    review = HumanInTheLoopMiddleware({"save": True})
    model = scripted(calls("save", text="Hi"), "Done.")
    connector = LangChainConnector(model, tools=[save], middleware=[review], checkpointer=saver)
    pii = PIIOrbital(vault=MemoryVault(), reveal={"save": ["text"]})
    graph = atom(connector, input_orbitals=[pii], tool_call_orbitals=[]).build()
    graph.invoke(say(f"I am {EMAIL}"), THREAD)
    edit = {"type": "edit", "edited_action": {"name": "save", "args": {"text": EMAIL}}}
    graph.invoke(Command(resume={"decisions": [edit]}), THREAD)
    assert notes == [EMAIL]
    assert EMAIL not in dump(saver) + model.sent


def test_a_static_interrupt_is_a_pause_and_a_call_changed_in_it_is_checked(saver, save, notes):
    model = scripted(calls("save", text="Hi"), "Done.")
    graph = agent(model, tools=[save], checkpointer=saver, interrupt_before=["tools"])
    with turn_scope() as scope:
        call = graph.invoke(say("Go"), THREAD)["messages"][-1]
        call.tool_calls[0]["args"] = {"text": "a walrus"}
        graph.update_state(THREAD, {"messages": [call]})
        state = graph.invoke(None, THREAD)
    assert (notes, texts(state)[2]) == ([], wording.NOT_RUN)
    assert [report.outcome for report in scope.reports] == ["paused", "answered"]


def test_a_guarded_agent_in_a_tool_pauses_and_resumes_with_its_caller(saver, save, notes):
    review = HumanInTheLoopMiddleware({"save": True})
    inner = agent(scripted(calls("save", text="Hi"), "Inner."), tools=[save], middleware=[review])

    def delegate():
        """Ask a colleague."""
        return inner.invoke(say("Save it"))["messages"][-1].text

    graph = agent(scripted(calls("delegate"), "Outer."), tools=[delegate], checkpointer=saver)
    with turn_scope() as scope:
        graph.invoke(say("Go"), THREAD)
        state = graph.invoke(Command(resume={"decisions": [{"type": "approve"}]}), THREAD)
    assert (notes, texts(state)[2:]) == (["Hi"], ["Inner.", "Outer."])
    assert [report.outcome for report in scope.reports] == ["paused"] * 2 + ["answered"] * 2


def test_a_sub_agents_words_reach_neither_the_subgraph_stream_nor_the_store(saver):
    inner = create_agent(scripted("a walrus"))

    def delegate():
        """Ask a colleague."""
        return inner.invoke(say("What is it?"))["messages"][-1].text

    graph = agent(scripted(calls("delegate"), "Outer."), tools=[delegate], checkpointer=saver)
    events = graph.stream(say("Go"), THREAD, stream_mode=["messages", "updates"], subgraphs=True)
    assert "walrus" not in repr(list(events))
    assert "walrus" not in dump(saver)


def test_a_resume_reads_the_steps_from_before_the_pause(saver, save):
    @orbital
    async def count(ctx):
        return Verdict.edit(" ".join(result.content for result in ctx.tool_results))

    def confirm():
        """Ask the user."""
        return interrupt("Sure?")

    model = scripted(calls("save", text="Hi"), calls("confirm", "call-2"), "Done.")
    connector = LangChainConnector(model, tools=[save, confirm], checkpointer=saver)
    graph = atom(connector, output_orbitals=[count]).build()
    graph.invoke(say("Go"), THREAD)
    assert texts(graph.invoke(Command(resume="Yes."), THREAD))[-1] == "Saved. Yes."
