import hashlib
import logging

import pytest

from chatomon import ChatomonConfigError, Verdict
from chatomon.schemas import Message
from tests.core.helpers import Model, atom, banning, saying

MARKER = "MARKER-123"

EVERY_PATH = [
    Verdict.allow(MARKER, annotations={MARKER: [MARKER]}),
    Verdict.edit(f"edited {MARKER}"),
    Verdict.block(MARKER),
    Verdict.block(guidance=MARKER),
    Verdict.respond(MARKER),
    ValueError(f"cannot read {MARKER}"),
    MARKER,
]


def report_of(verdict=EVERY_PATH[0], side="input", message=MARKER, **settings):
    guarded = atom(Model(MARKER), **{f"{side}_orbitals": [saying(verdict)]}, **settings)
    return guarded.build().run_sync(message, history=[Message("user", MARKER)]).report


@pytest.mark.parametrize("side", ["input", "output"])
@pytest.mark.parametrize("verdict", EVERY_PATH)
def test_content_is_only_in_a_full_report(verdict, side, caplog):
    caplog.set_level(logging.DEBUG, "chatomon")
    hidden = [
        report_of(verdict, side),
        report_of(verdict, side, capture_content="hash"),
        report_of(verdict, side, capture_content="full", redactor=lambda t: t.replace("MARK", "")),
        report_of(verdict, side, capture_content="full", redactor=int),
    ]
    assert MARKER not in "".join(report.to_json() + repr(report) for report in hidden)
    assert MARKER in report_of(verdict, side, capture_content="full").to_json()
    assert caplog.records
    assert MARKER not in repr([vars(record) for record in caplog.records])


@pytest.mark.parametrize("side", ["input", "output"])
@pytest.mark.parametrize("verdict", EVERY_PATH)
def test_content_can_be_limited_to_turns_that_were_not_answered(verdict, side):
    report = report_of(verdict, side, capture_content="full", capture_turns="unanswered")
    assert (MARKER in report.to_json()) == (report.outcome != "answered")


def test_an_unanswered_turn_does_not_capture_the_turns_before_it():
    guarded = atom(
        input_orbitals=[banning("walrus")], capture_content="full", capture_turns="unanswered"
    )
    history = [Message("user", MARKER), Message("assistant", MARKER)]
    report = guarded.build().run_sync("walrus", history=history).report
    assert (len(report.history), report.input[0].message) == (1, "walrus")
    assert MARKER not in report.to_json()


def test_capture_turns_needs_content_and_does_not_limit_tools():
    with pytest.raises(ChatomonConfigError, match="capture_turns needs capture_content"):
        atom(capture_turns="unanswered").build()
    limited = atom(capture_content="hash", capture_turns="unanswered")
    assert limited.unobserved("full").build().run_sync("hi").report.message == "hi"


def test_a_hash_is_keyed(monkeypatch):
    def hashed(**settings):
        return report_of(message="yes", capture_content="hash", **settings).message

    assert hashed(capture_key="a") == hashed(capture_key=b"a") != hashed(capture_key="b")
    assert hashlib.sha256(b"yes").hexdigest()[:16] not in hashed()
    assert hashed() == hashed() != hashed(capture_key="a")
    monkeypatch.setenv("CHATOMON_CAPTURE_KEY", "a")
    assert hashed() == hashed(capture_key="a")


def test_the_log_gives_outcome_and_reasons(caplog):
    caplog.set_level(logging.INFO, "chatomon")
    report = report_of(Verdict.block(reason="rude"), "output")
    assert caplog.messages == [f"Turn {report.turn_id} of 'bot': blocked, output:check=block(rude)"]
