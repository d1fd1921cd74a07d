"""The shapes of function that FunctionConnector takes."""

import pytest

from chatomon import Atom, ChatomonConfigError, Verdict
from chatomon.connectors.function import FunctionConnector, Session
from chatomon.schemas import Draft, Message, Usage
from tests.core.helpers import atom, saying, streamed


async def returns(prompt):
    return "a b"


async def yields(prompt):
    yield "a "
    yield "b"


def yields_with_usage(prompt):
    yield from ("a ", "b", Draft(usage=Usage(1, 2)))


def build(function, **settings):
    return Atom(name="bot", connector=FunctionConnector(function), **settings).build()


@pytest.mark.parametrize(
    "function",
    [
        returns,
        yields,
        yields_with_usage,
        lambda prompt: "a b",
        lambda prompt: Draft("a b"),
        lambda prompt: returns(prompt),
    ],
)
async def test_every_shape_works_in_every_way_of_running(function):
    agent = build(function)
    assert (await agent.run("hi")).text == agent.run_sync("hi").text == "a b"
    assert "".join(await streamed(agent)) == "".join(agent.stream_sync("hi")) == "a b"


def test_a_closing_draft_reports_tokens():
    assert build(yields_with_usage).run_sync("hi").report.usage.nucleus == Usage(1, 2)


def test_the_prompt_converts_to_chat_completion_messages():
    agent = build(lambda prompt: repr(prompt.as_dicts()), instructions="Help.")
    expected = [{"role": "system", "content": "Help."}, {"role": "user", "content": "hi"}]
    assert agent.run_sync("hi").text == repr(expected)


@pytest.mark.parametrize("value", [None, {"content": "hi"}])
def test_a_function_that_gives_no_text_is_named(value):
    with pytest.raises(TypeError, match=f"gave {type(value).__name__}, not text"):
        build(lambda prompt: value).run_sync("hi")


@pytest.mark.parametrize(
    "options",
    [
        {"history": [{"role": "user", "content": "hi"}]},
        {"history": [Message("user", "hi"), Message("system", "unchecked")]},
        {"history": [Message("user", "hi")], "session": Session()},
    ],
)
def test_wrong_history_is_refused(options):
    with pytest.raises(ChatomonConfigError, match="history"):
        build(returns).run_sync("hi", **options)


@pytest.mark.parametrize(
    ("turn_metadata", "error"),
    [(lambda context: context["x"], TypeError), (str, ChatomonConfigError)],
)
async def test_a_run_whose_metadata_fails_is_reported(turn_metadata, error):
    reports = []
    connector = FunctionConnector(returns, turn_metadata=turn_metadata)
    with pytest.raises(error):
        await Atom(name="bot", connector=connector, on_turn=reports.append).build().run("hi")
    assert [(r.outcome, r.error_type) for r in reports] == [("aborted", error.__name__)]


def test_a_blank_message_gets_the_atoms_own_refusal_if_it_has_one():
    assert build(returns, refusal="Non.").run_sync(" ").text == "Non."


@pytest.mark.parametrize("chain", ["tool_call_orbitals", "tool_result_orbitals"])
def test_tool_orbitals_that_could_never_run_are_refused(chain):
    with pytest.raises(ChatomonConfigError, match="sees no tools"):
        atom(**{chain: [saying(Verdict.allow())]}).build()


def test_tool_orbitals_are_refused_for_any_connector_that_sees_no_tools():
    class Blind(FunctionConnector):
        def build(self, guard):
            return object()

    with pytest.raises(ChatomonConfigError, match="Blind sees no tools"):
        Atom(name="bot", connector=Blind(str), tool_call_orbitals=[saying(Verdict.allow())]).build()
