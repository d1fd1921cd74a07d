"""Wrong configuration fails early, with a message that says what to change."""

import dataclasses

import pytest

from chatomon import (
    Atom,
    BySentence,
    ChatomonConfigError,
    Orbital,
    OrbitalContext,
    Parallel,
    Shadow,
    Verdict,
    When,
    orbital,
)
from chatomon.engine import Engine
from chatomon.orbitals import TurnLimitOrbital
from chatomon.schemas import Message
from tests.core.helpers import WordMask, atom, saying

ALLOW = Verdict.allow()
one = saying(ALLOW, "one")
reader = saying(ALLOW, "reader", reads=["one"])


class SyncCheck(Orbital):
    calls_model = False

    def check(self, ctx):
        return ALLOW


class Unserialisable(WordMask):
    def config(self):
        return {**super().config(), "client": object()}


class Forgetful(WordMask):
    def __init__(self):
        pass


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"input_orbitals": [one, saying(ALLOW, "one")]}, "Two orbitals are named 'one'"),
        ({"input_orbitals": [one], "output_orbitals": [saying(ALLOW, "one")]}, "named 'one'"),
        ({"input_orbitals": [one, Shadow(one)]}, "named 'one'"),
        ({"output_orbitals": [TurnLimitOrbital(max_turns=1)]}, "Move it to input_orbitals"),
        ({"input_orbitals": [reader, one]}, "Put 'one' earlier"),
        ({"input_orbitals": [Parallel(one, reader)]}, "Put 'one' earlier"),
        ({"input_orbitals": [Shadow(one), reader]}, "outside any Shadow"),
        ({"output_orbitals": [one], "tool_call_orbitals": [reader]}, "Put 'one' earlier"),
        ({"input_orbitals": one}, "must be a list"),
        ({"input_orbitals": filter(None, [one])}, "must be a list, not filter"),
        ({"input_orbitals": [lambda ctx: ALLOW]}, "Put @orbital on"),
        ({"input_orbitals": [WordMask]}, r"Pass an instance: WordMask\("),
        ({"input_orbitals": [SyncCheck()]}, "must be `async def`"),
        ({"input_orbitals": [Unserialisable()]}, "JSON-serialisable"),
        ({"input_orbitals": [Forgetful()]}, r"must call super\(\).__init__"),
        ({"max_retries": -1}, "max_retries must be an integer of at least 0"),
        ({"max_retries": True}, "max_retries"),
        ({"refusal": " "}, "refusal must be a text"),
        ({"placeholder": ""}, "placeholder"),
        ({"on_turn": "log.jsonl"}, "on_turn must be a function"),
        ({"capture_content": "all"}, "'none' or 'hash' or 'full'"),
        ({"redactor": str.upper}, 'needs capture_content="full"'),
        ({"capture_key": "k"}, 'capture_content="hash"'),
        ({"report_metadata": "tenant"}, r"such as \['tenant'\]"),
        ({"instructions": lambda: "x"}, "from_agent"),
    ],
)
def test_build_refuses(settings, says):
    with pytest.raises(ChatomonConfigError, match=says):
        atom(**settings).build()


def test_the_engine_alone_refuses_the_same():
    with pytest.raises(ChatomonConfigError, match="named 'one'"):
        Engine(atom_name="bot", input_orbitals=[one, saying(ALLOW, "one")])


def test_a_model_in_place_of_a_connector_is_named():
    with pytest.raises(ChatomonConfigError, match="connector must be a connector"):
        Atom(name="bot", connector="openai:gpt").build()


async def test_one_instance_serves_several_sides_and_is_read_from_the_input():
    agent = atom(input_orbitals=[one], output_orbitals=[reader, one]).build()
    report = (await agent.run("hi")).report
    assert [result.name for result in report.results] == ["one", "reader", "one"]


def test_an_orbital_must_say_whether_it_calls_a_model():
    class Silent(Orbital):
        async def check(self, ctx):
            return ALLOW

    with pytest.raises(ChatomonConfigError, match="calls_model = False"):
        Silent()
    assert type("Heir", (WordMask,), {})().calls_model is False
    assert (one.calls_model, saying(ALLOW, calls_model=True).calls_model) == (False, True)


@pytest.mark.parametrize(
    "options",
    [{"timeout": 0}, {"timeout": "3"}, {"on_error": "ignore"}, {"name": ""}, {"reads": "one"}],
)
def test_an_orbital_refuses_wrong_settings(options):
    with pytest.raises(ChatomonConfigError, match=next(iter(options))):
        WordMask(**options)


@pytest.mark.parametrize(
    "make",
    [
        Parallel,
        lambda: Parallel([one]),
        lambda: Shadow("one"),
        lambda: When(one, one),
        lambda: BySentence(None),
        lambda: orbital("name"),
        lambda: Verdict.block("reply", guidance="guidance"),
        lambda: Verdict.respond(" "),
        lambda: Verdict.edit(None),
        lambda: Verdict.allow(reason=3),
    ],
)
def test_groups_and_verdicts_refuse_what_they_cannot_mean(make):
    with pytest.raises(ChatomonConfigError):
        make()


def test_an_editor_in_a_parallel_is_sent_before_it():
    editor = WordMask()
    editor.edits = True
    with pytest.raises(ChatomonConfigError, match="before the group"):
        Parallel(one, When(bool, editor))
    assert Parallel(one, Shadow(editor)).members


@pytest.mark.parametrize(
    ("data", "field"),
    [
        (ALLOW, "action"),
        (Message("user", "hi"), "content"),
        (OrbitalContext(side="input", message="hi", turn_id="t"), "message"),
        (atom(), "name"),
    ],
)
def test_data_is_frozen(data, field):
    with pytest.raises(dataclasses.FrozenInstanceError):
        setattr(data, field, "other")


def test_a_verdict_keeps_its_own_annotations():
    given = {"a": 1}
    verdict = Verdict.allow(annotations=given)
    given["a"] = 2
    assert verdict.annotations == {"a": 1}
    with pytest.raises(TypeError):
        verdict.annotations["a"] = 3
