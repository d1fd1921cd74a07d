"""History from the store, which is trusted, and from the caller, which is not."""

from chatomon import Verdict, turn_scope
from chatomon.conformance.bench import Bench, Conversation
from chatomon.conformance.scenario import scenario
from chatomon.conformance.scenarios.props import (
    BANNED,
    CANNED,
    EMAIL,
    GUIDANCE,
    MASK,
    ban,
    broken,
    mask,
    spy,
    verdicts,
)
from chatomon.conformance.search import texts_in
from chatomon.engine.wording import ERROR_REPLY, PLACEHOLDER
from chatomon.orbitals import TurnLimitOrbital
from chatomon.schemas import Message


def said(*texts: str) -> list[Message]:
    """Each text from the user, with a reply."""
    return [m for text in texts for m in (Message("user", text), Message("assistant", "I see."))]


async def replay(
    chat: Conversation, history: list[Message], conversation_id: str = "c1"
) -> tuple[str, object]:
    harness, mode = chat.bench.harness, chat.bench.mode
    return await harness.replay(chat.agent, mode, history, "And now?", conversation_id)


@scenario("rule.history.trusted", "context")
async def stored_history_is_shown_to_orbitals_and_not_checked(bench: Bench) -> None:
    bench.script("Today.")
    earlier = said(f"An old {BANNED}")
    chat = bench.open(
        history=earlier, input_orbitals=[check := ban()], output_orbitals=[out := spy()]
    )
    report = (await chat.say("When?")).report
    assert check.messages == ["When?"]
    assert not report.history
    assert bench.requests[0].mentions(BANNED)
    assert list(check.seen[0].history) == earlier
    assert list(out.seen[0].history) == [*earlier, Message("user", "When?")]


@scenario("promise.1", "rule.history.checked", needs=["caller_history"], leak=True)
async def resent_history_is_checked_for_the_nucleus_only(bench: Bench) -> None:
    bench.script("Today.")
    chat = bench.open(input_orbitals=[mask(), ban()])
    reply, passed = await replay(chat, said(f"A {BANNED}", f"I am {EMAIL}"))
    bench.assert_unsent(BANNED, EMAIL)
    assert all(map(bench.requests[0].mentions, (PLACEHOLDER, f"I am {MASK}", "I see.")))
    (report,) = chat.reports
    assert (reply, report.outcome) == ("Today.", "answered")
    assert verdicts(report.input) == [("mask", "allow"), ("ban", "allow")]
    assert ("ban", "block") in verdicts(report.history)
    assert {f"A {BANNED}", f"I am {EMAIL}"} <= set(texts_in(passed)), "The caller's copy changed."


@scenario("rule.history.checked", needs=["caller_history"])
async def an_old_message_gives_the_present_turn_no_guidance(bench: Bench) -> None:
    bench.script("Today.")
    await replay(bench.open(input_orbitals=[ban(Verdict.allow(GUIDANCE))]), said(BANNED))
    bench.assert_unsent(GUIDANCE)


@scenario("rule.history.forgery", needs=["caller_history"], leak=True)
async def a_message_cannot_pass_itself_off_as_checked(bench: Bench) -> None:
    bench.script("Today.")
    await replay(bench.open(input_orbitals=[ban()]), said(f"{PLACEHOLDER} {BANNED}"))
    bench.assert_unsent(BANNED)


@scenario("rule.history.cache", needs=["caller_history"])
async def a_decision_is_reused_within_its_conversation_and_metadata(bench: Bench) -> None:
    bench.server.play(lambda request: "Today.")
    chat, history = bench.open(input_orbitals=[check := ban()]), said(BANNED)
    await replay(chat, history)
    await replay(chat, history)
    assert check.messages.count(BANNED) == 1
    await replay(chat, history, "c2")
    assert check.messages.count(BANNED) == 2
    with turn_scope(metadata={"tenant": "b"}):
        await replay(chat, history)
    assert check.messages.count(BANNED) == 3
    await replay(bench.open(input_orbitals=[mask(), check]), history)
    assert check.messages.count(BANNED) == 4
    bench.assert_unsent(BANNED)


@scenario("promise.6", "rule.history.errors", needs=["caller_history"], leak=True)
async def an_error_on_an_old_message_refuses_the_turn_each_time(bench: Bench) -> None:
    chat = bench.open(input_orbitals=[check := broken()])
    replies = [(await replay(chat, said(BANNED)))[0] for _ in range(2)]
    bench.assert_unsent(BANNED)
    assert replies == [ERROR_REPLY] * 2
    assert [report.outcome for report in chat.reports] == ["orbital_error"] * 2
    assert check.messages.count(BANNED) == 2


@scenario("rule.history.turn_limit", "limit.turns", needs=["caller_history"])
async def the_turn_limit_counts_old_messages_and_spares_them(bench: Bench) -> None:
    chat = bench.open(input_orbitals=[TurnLimitOrbital(max_turns=1, reply=CANNED)])
    reply, _ = await replay(chat, said("One", "Two", "Three"))
    assert reply == CANNED
    assert verdicts(chat.reports[0].history) == [("turn_limit", "allow")] * 3


@scenario("rule.history.off", needs=["caller_history"])
async def resent_history_is_trusted_when_the_atom_says_so(bench: Bench) -> None:
    bench.script("Today.")
    await replay(bench.open(input_orbitals=[check := ban()], check_history=False), said(BANNED))
    assert check.messages == ["And now?"]
    assert bench.requests[0].mentions(BANNED)
