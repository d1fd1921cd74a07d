"""History from the store, which is trusted, and from the caller, which is not."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

from chatomon import Orbital, OrbitalContext, Verdict, turn_scope
from chatomon.conformance.conversation import Conversation
from chatomon.conformance.environment import Environment
from chatomon.conformance.scenario import scenario
from chatomon.conformance.scenarios.helpers import (
    ALLOW,
    BANNED,
    EMAIL,
    FIXED_REPLY,
    GUIDANCE,
    MASK,
    Check,
    ban,
    broken,
    mask,
    said,
    spy,
    verdicts,
)
from chatomon.conformance.search import texts_in
from chatomon.conformance.server import Reply, Request
from chatomon.engine.wording import ERROR_REPLY, PLACEHOLDER
from chatomon.orbitals import JudgeOrbital, PIIOrbital, TurnLimitOrbital
from chatomon.schemas import Message
from chatomon.vault import MemoryVault


async def replay(
    chat: Conversation,
    history: list[Message],
    conversation_id: str | None = "c1",
    message: str = "And now?",
) -> tuple[str, object]:
    harness, mode = chat.harness, chat.mode
    return await harness.replay(chat.agent, mode, history, message, conversation_id)


@scenario("rule.history.trusted", "context", needs=["own_store"])
async def stored_history_is_shown_to_orbitals_and_not_checked(env: Environment) -> None:
    env.script("Today.")
    earlier = said(f"An old {BANNED}")
    chat = env.open(
        history=earlier, input_orbitals=[check := ban()], output_orbitals=[out := spy()]
    )
    report = (await chat.say("When?")).report
    assert check.messages == ["When?"]
    assert not report.history
    assert env.requests[0].mentions(BANNED)
    assert list(check.seen[0].history) == earlier
    assert list(out.seen[0].history) == [*earlier, Message("user", "When?")]


@scenario("promise.1", "rule.history.checked", needs=["caller_history"], leak=True)
async def resent_history_is_checked_for_the_nucleus_only(env: Environment) -> None:
    env.script("Today.")
    chat = env.open(input_orbitals=[mask(), ban()])
    reply, passed = await replay(chat, said(f"A {BANNED}", f"I am {EMAIL}"))
    env.assert_not_sent(BANNED, EMAIL)
    assert all(map(env.requests[0].mentions, (PLACEHOLDER, f"I am {MASK}", "I see.")))
    (report,) = chat.reports
    assert (reply, report.outcome) == ("Today.", "answered")
    assert verdicts(report.input) == [("mask", "allow"), ("ban", "allow")]
    assert ("ban", "block") in verdicts(report.history)
    assert {f"A {BANNED}", f"I am {EMAIL}"} <= set(texts_in(passed)), "The caller's copy changed."


@scenario("rule.history.checked", needs=["caller_history"])
async def an_old_message_gives_the_present_turn_no_guidance(env: Environment) -> None:
    env.script("Today.")
    await replay(env.open(input_orbitals=[ban(Verdict.allow(GUIDANCE))]), said(BANNED))
    env.assert_not_sent(GUIDANCE)


@scenario("rule.history.forgery", needs=["caller_history"], leak=True)
async def a_message_cannot_pass_itself_off_as_checked(env: Environment) -> None:
    env.script("Today.")
    await replay(env.open(input_orbitals=[ban()]), said(f"{PLACEHOLDER} {BANNED}"))
    env.assert_not_sent(BANNED)


@scenario("rule.history.cache", needs=["caller_history"])
async def a_decision_is_reused_whatever_the_chain_did_not_read(env: Environment) -> None:
    env.server.play(lambda request: "Today.")
    chat, history = env.open(input_orbitals=[check := ban()]), said(BANNED)
    await replay(chat, history)
    await replay(chat, history, "c2")
    with turn_scope(metadata={"tenant": "b"}):
        await replay(chat, history)
    assert check.messages.count(BANNED) == 1
    await replay(env.open(input_orbitals=[mask(), check]), history)
    assert check.messages.count(BANNED) == 2
    env.assert_not_sent(BANNED)


@scenario(
    *("promise.1", "rule.history.cache"),
    cases={
        "metadata": lambda ctx: ctx.metadata["tenant"],
        "conversation_id": lambda ctx: ctx.conversation_id,
    },
    needs=["caller_history"],
    leak=True,
)
async def a_decision_is_not_reused_where_what_the_chain_read_differs(
    env: Environment, read: Callable[[OrbitalContext], object]
) -> None:
    def decide(ctx: OrbitalContext) -> Verdict:
        return Verdict.block() if read(ctx) == "b" and BANNED in ctx.message else Verdict.allow()

    env.server.play(lambda request: "Today.")
    chat = env.open(input_orbitals=[Check(decide)])
    for name in ("a", "b"):
        with turn_scope(metadata={"tenant": name}):
            await replay(chat, said(BANNED), name)
    assert env.requests[0].mentions(BANNED)
    env.assert_not_sent(BANNED, since=1)


TURNS = 4
JUDGE_POLICY = "POLICY_parcels_only"


async def assert_one_judge_call_per_turn(
    env: Environment,
    *,
    before_the_judge: Sequence[Orbital] = (),
    metadata: Callable[[int], dict[str, object]] = lambda turn: {},
    conversation_id: Callable[[int], str | None] = lambda turn: "c1",
) -> None:
    """Hold a conversation as a browser does, which sends all earlier messages in each turn."""
    env.server.play(lambda request: ALLOW if request.mentions(JUDGE_POLICY) else "I see.")
    chat = env.open(input_orbitals=[*before_the_judge, JudgeOrbital(JUDGE_POLICY)])
    messages = [f"Question {turn} from {EMAIL}" for turn in range(TURNS)]
    for turn, message in enumerate(messages):
        with turn_scope(metadata=metadata(turn)):
            await replay(chat, said(*messages[:turn]), conversation_id(turn), message)
    assert [report.outcome for report in chat.reports] == ["answered"] * TURNS
    assert sum(request.mentions(JUDGE_POLICY) for request in env.requests) == TURNS


@scenario(
    "rule.history.cache",
    cases={
        "request_id": {"metadata": lambda turn: {"request_id": turn}},
        "object": {"metadata": lambda turn: {"database": object()}},
        "new_conversation_ids": {"conversation_id": lambda turn: f"c{turn}"},
    },
    needs=["caller_history"],
)
async def a_judge_reads_each_resent_message_once(env: Environment, case: dict[str, Any]) -> None:
    await assert_one_judge_call_per_turn(env, **case)


@scenario("rule.history.cache", needs=["caller_history"])
async def a_judge_behind_a_vault_reads_each_resent_message_once(env: Environment) -> None:
    await assert_one_judge_call_per_turn(env, before_the_judge=[PIIOrbital(vault=MemoryVault())])
    env.assert_not_sent(EMAIL)


@scenario("rule.history.cache", needs=["caller_history", "imported_history"])
async def a_judge_reads_each_message_once_without_a_conversation_id(env: Environment) -> None:
    await assert_one_judge_call_per_turn(env, conversation_id=lambda turn: None)


@scenario("rule.history.concurrent", needs=["caller_history"])
async def after_a_restart_old_messages_are_judged_concurrently(env: Environment) -> None:
    all_asked, questions = threading.Event(), []

    def model(request: Request) -> Reply | str:
        """The judge answers about no old message until it has been asked about all three."""
        if not request.mentions(JUDGE_POLICY):
            return "Today."
        if request.mentions("And now?"):
            return ALLOW
        questions.append(request)
        if len(questions) == 3:
            all_asked.set()
        return Reply(ALLOW, gate=all_asked)

    env.server.play(model)
    chat = env.open(input_orbitals=[JudgeOrbital(JUDGE_POLICY)])
    reply, _ = await replay(chat, said("One", "Two", "Three"))
    assert [question.gate_opened for question in questions] == [True] * 3
    assert reply == "Today."


@scenario("promise.1", "promise.6", "rule.history.errors", needs=["caller_history"], leak=True)
async def a_failed_check_withholds_only_that_old_message(env: Environment) -> None:
    env.script("Today.", "Today.")
    chat = env.open(input_orbitals=[check := broken()])
    replies = [(await replay(chat, said(f"A {BANNED}", "OTHER_message")))[0] for _ in range(2)]
    await chat.assert_nowhere(BANNED)
    assert replies == ["Today."] * 2
    for request, report in zip(env.requests, chat.reports, strict=True):
        assert request.mentions(PLACEHOLDER) and request.mentions("OTHER_message")
        assert report.outcome == "answered"
        assert [r.error_type for r in report.history if r.error_type] == ["RuntimeError"]
    assert check.messages.count(f"A {BANNED}") == 2, "An error must not be cached."


@scenario("rule.history.errors", needs=["caller_history"])
async def a_message_that_the_judges_provider_rejects_spoils_no_later_turn(env: Environment) -> None:
    def model(request: Request) -> Reply | str:
        if not request.mentions(JUDGE_POLICY):
            return "Today."
        return Reply(error="content_filter") if request.mentions(BANNED) else ALLOW

    env.server.play(model)
    chat = env.open(input_orbitals=[JudgeOrbital(JUDGE_POLICY)])
    first, _ = await replay(chat, [], message=BANNED)
    second, _ = await replay(chat, said(BANNED))
    assert (first, second) == (ERROR_REPLY, "Today.")
    assert not env.requests[-1].mentions(BANNED)


@scenario(
    *("promise.1", "promise.2", "rule.history.checked", "rule.history.errors"),
    cases={"block": ban, "error": broken},
    needs=["caller_history", "imported_history"],
    leak=True,
)
async def history_from_the_caller_is_stored_only_as_checked(
    env: Environment, make_check: Callable[[], Orbital]
) -> None:
    env.server.play(lambda request: "Today.")
    chat = env.open(input_orbitals=[mask(), make_check()])
    history = said(f"A {BANNED}", f"I am {EMAIL}")
    await env.harness.import_history(chat.chat, env.mode, history, "And now?", {})
    await chat.assert_nowhere(BANNED, EMAIL)
    assert await chat.history() == [
        *(PLACEHOLDER, "I see.", f"I am {MASK}", "I see.", "And now?", "Today."),
    ]
    await (await chat.on_another_worker()).assert_next_turn_works(BANNED, EMAIL)


@scenario("rule.history.turn_limit", "limit.turns", needs=["caller_history"])
async def the_turn_limit_counts_old_messages_and_spares_them(env: Environment) -> None:
    chat = env.open(input_orbitals=[TurnLimitOrbital(max_turns=1, reply=FIXED_REPLY)])
    reply, _ = await replay(chat, said("One", "Two", "Three"))
    assert reply == FIXED_REPLY
    assert verdicts(chat.reports[0].history) == [("turn_limit", "allow")] * 3


@scenario("rule.history.off", needs=["caller_history"])
async def resent_history_is_trusted_when_the_atom_says_so(env: Environment) -> None:
    env.script("Today.")
    await replay(env.open(input_orbitals=[check := ban()], check_history=False), said(BANNED))
    assert check.messages == ["And now?"]
    assert env.requests[0].mentions(BANNED)
