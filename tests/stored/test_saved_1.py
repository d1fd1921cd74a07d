"""Saved from the chatomon studio. The drafts and tool results are as recorded."""

import sys
from pathlib import Path

from chatomon.testing import Call, Rehearsal, Response

sys.path.insert(0, str((Path(__file__).parent / ".").resolve()))

from atom_1 import atom


def test_conversation():
    rehearsal = Rehearsal(atom, metadata={"tenant": "a"})

    turn = rehearsal.send(
        'I\'m ana@example.com.\nRefund "A1".',
        Call("refund", {"amount": 500}),
        Call("refund", {"amount": 50}, result="paid", needs_approval=True),
    )
    turn.expect(
        "paused",
        verdicts=[("input", "pii", "edit"), ("tool_call", "tool_policy", "block")],
        stored='I\'m [EMAIL].\nRefund "A1".',
    )

    turn = rehearsal.resume("I have refunded 50.", approved=True)
    turn.expect("answered", verdicts=[])

    turn = rehearsal.send(
        "Where is A2?",
        Call("track", {"order": "A2"}, result="In Leeds.", is_reply=True),
    )
    turn.expect("answered", verdicts=[])

    turn = rehearsal.send(
        "When?",
        Response(text="It is close. I promise Friday. ", streamed=True),
    )
    turn.expect(
        "blocked",
        decided_by="no_promises",
        verdicts=[("output", "no_promises", "block")],
    )
