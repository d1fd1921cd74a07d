"""A policy file of version 1 means the same in every later release."""

from pathlib import Path

from chatomon import Atom, BySentence, Parallel, Shadow, Verdict, When, orbital
from chatomon.connectors.function import FunctionConnector
from chatomon.orbitals import (
    JudgeOrbital,
    LinksOrbital,
    MessageLengthOrbital,
    PIIOrbital,
    ProvenanceOrbital,
    TurnLimitOrbital,
    WordsOrbital,
)
from chatomon.schemas import OrbitalContext, ToolCall
from chatomon.vault import MemoryVault

MODEL, VAULT, REPLY = FunctionConnector(str), MemoryVault(), "I can only help with our own parcels."


def read():
    return Atom.from_policy(
        Path(__file__).with_name("policy-1.yaml"),
        connector=MODEL,
        orbitals=[orbital(name="no_promises")(lambda ctx: Verdict.allow())],
        vault=VAULT,
        objects={"cheap": MODEL, "is_own_parcel": len, "is_public": bool},
    )


def outline(step):
    if isinstance(step, Parallel):
        return f"parallel({' '.join(map(outline, step.members))})"
    if isinstance(step, Shadow | When | BySentence):
        return f"{type(step).__name__}({outline(step.member)})"
    return step.name


def test_the_options_and_chains():
    atom = read()
    assert atom.instructions == "You support the customers of a parcel courier.\nBe brief.\n"
    texts = atom.name, atom.refusal, atom.error_reply, atom.placeholder
    assert texts == ("courier", "Not here.", "Please try again.", "[withheld]")
    assert (atom.max_retries, atom.check_history) == (1, False)
    assert (atom.capture_content, atom.capture_turns) == ("hash", "unanswered")
    assert list(atom.report_metadata) == ["plan"]
    sides = "input", "output", "tool_call", "tool_result"
    assert [" ".join(map(outline, getattr(atom, f"{side}_orbitals"))) for side in sides] == [
        "turn_limit invisible_text pii parallel(message_length rivals Shadow(rude))",
        "links When(BySentence(scope)) When(no_promises)",
        "tool_policy provenance When(prompt_leak)",
        "secrets",
    ]
    judged = atom.output_orbitals[1].predicate
    plans = ({"plan": "admin"}, {"plan": "free"})
    assert [judged(OrbitalContext("output", "", "1", metadata=m)) for m in plans] == [False, True]


def test_the_settings():
    in_python = [
        TurnLimitOrbital(max_turns=20, warn_before=2),
        MessageLengthOrbital(max_words=200, max_chars=2000),
        PIIOrbital(
            types=["EMAIL", "PHONE"],
            regions=["NO"],
            fields={"member_no": "MEMBER_ID"},
            vault=VAULT,
            reveal={"send_receipt": ["to"]},
        ),
        WordsOrbital(["SpeedyPost", "no", "007"], name="rivals", reply=REPLY),
        WordsOrbital(["darn"], name="rude", reply=REPLY),
        LinksOrbital(allow=["example.com"], timeout=2.5, on_error="allow"),
        JudgeOrbital(name="scope", policies={"scope": "Parcels only."}, connector=MODEL),
        ProvenanceOrbital(arguments={"send_receipt": ["to"]}, trusted=["track"]),
    ]
    from_file = read().engine().orbitals
    assert [from_file[each.name].config() for each in in_python] == [o.config() for o in in_python]


async def test_the_limits_on_arguments():
    policy = read().tool_call_orbitals[0]
    usual, actions = {"amount": 100, "currency": "EUR", "parcel": "P-1"}, []
    for change in ({}, {"amount": 101}, {"amount": -1}, {"currency": "USD"}, {"parcel": "1"}):
        call = ToolCall("refund", usual | change, "1")
        actions.append((await policy.check(OrbitalContext("tool_call", "", "1", tool=call))).action)
    assert actions == ["allow", "block", "block", "block", "block"]


def test_the_tenants():
    atom = read()
    acme = atom.for_tenant("acme")
    assert (acme.instructions, acme.refusal) == ("You speak for Acme.", Atom.refusal)
    _, rivals, rude = acme.input_orbitals[-1].members
    assert (rivals.words, rivals.reply, rude.words) == (("FastShip",), REPLY, ("darn",))
    assert (acme.tool_result_orbitals, atom.tenants["42"]) == ((), {})
