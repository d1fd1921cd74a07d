"""Pauses for a person's approval, and the runs that resume them."""

from typing import Any

from chatomon import Verdict
from chatomon.chat import Approval
from chatomon.conformance.conversation import Conversation
from chatomon.conformance.environment import Environment
from chatomon.conformance.harness import Feature
from chatomon.conformance.scenario import scenario
from chatomon.conformance.scenarios.helpers import (
    BANNED,
    EMAIL,
    GUIDANCE,
    INTERRUPTED,
    MASK,
    Check,
    ParcelTools,
    always,
    ban,
    calls,
    calls_in,
    mask,
    note,
    on_every_side,
    spy,
    track,
    verdicts,
)
from chatomon.engine.wording import NOT_RUN, REFUSAL
from chatomon.orbitals import TurnLimitOrbital

APPROVALS: tuple[Feature, ...] = ("tools", "approvals")


async def paused(
    env: Environment, tools: ParcelTools, **options: Any
) -> tuple[Conversation, Approval]:
    """A conversation that waits for approval of a note, and that approval."""
    env.script(calls(note("Ring twice")))
    chat = env.open(tools=tools.functions, approval=["save_note"], **options)
    answer = await chat.say("Leave a note")
    (call,) = answer.pending
    assert (call.name, call.arguments) == ("save_note", {"text": "Ring twice"})
    return chat, Approval(call)


@scenario("promise.7", "rule.pause.paused", "rule.pause.resume", needs=[*APPROVALS, "runs_tools"])
async def a_resume_is_a_new_run_and_no_new_turn(env: Environment) -> None:
    env.script(calls(track()))
    tools, out = ParcelTools(), spy("out")
    guide = always(Verdict.allow(GUIDANCE, annotations={"language": "en"}))
    chat, approval = await paused(
        env, tools, input_orbitals=[TurnLimitOrbital(max_turns=1), guide], output_orbitals=[out]
    )
    tools.assert_ran("P1")
    env.script("Saved.")
    answer = await chat.say(approval)
    tools.assert_ran("P1", "Ring twice")
    assert [report.outcome for report in chat.reports] == ["paused", "answered"]
    assert (answer.text, answer.report.input) == ("Saved.", ())
    assert not env.requests[-1].mentions(GUIDANCE)
    assert not out.seen[-1].annotations
    assert [result.name for result in out.seen[-1].tool_results] == ["track", "save_note"]
    assert await chat.history() == ["Leave a note", "Saved."]


@scenario("rule.state", "rule.pause.resume", needs=APPROVALS)
async def another_worker_can_resume_a_pause(env: Environment) -> None:
    chat, approval = await paused(env, tools := ParcelTools(), tool_call_orbitals=[spy()])
    env.script("Saved.")
    answer = await (await chat.on_another_worker()).say(approval)
    tools.assert_ran("Ring twice")
    assert (answer.text, answer.report.outcome) == ("Saved.", "answered")


@scenario("rule.pause.resume", "promise.2", "promise.3", needs=APPROVALS, leak=True)
async def a_resumed_run_is_guarded(env: Environment) -> None:
    env.script(calls(track()), f"A {BANNED} has it.")
    chat = env.open(
        tools=ParcelTools(f"Held for {EMAIL}").functions,
        approval=["track"],
        tool_result_orbitals=[mask()],
        output_orbitals=[ban()],
    )
    (call,) = (await chat.say("Where is it?")).pending
    answer = await chat.say(Approval(call))
    await chat.assert_nowhere(EMAIL, BANNED)
    assert (answer.text, answer.report.outcome) == (REFUSAL, "blocked")


@scenario("promise.4", "rule.calls.first", needs=APPROVALS, leak=True)
async def a_call_is_checked_before_it_is_sent_for_approval(env: Environment) -> None:
    env.script(calls(note(BANNED)), calls(note(EMAIL)))
    tools = ParcelTools()
    chat = env.open(
        tools=tools.functions, approval=["save_note"], tool_call_orbitals=[ban(), mask()]
    )
    answer = await chat.say("Leave a note")
    await chat.assert_not_kept(BANNED, EMAIL)
    assert [call.arguments for call in answer.pending] == [{"text": MASK}]
    tools.assert_ran()


@scenario("promise.4", "rule.calls.approver", needs=[*APPROVALS, "approval_edits"], leak=True)
async def blocked_arguments_from_an_approver_do_not_run(env: Environment) -> None:
    chat, approval = await paused(env, tools := ParcelTools(), tool_call_orbitals=[ban()])
    env.script("I could not save it.")
    answer = await chat.say(Approval(approval.call, arguments={"text": BANNED}))
    tools.assert_ran()
    await chat.assert_nowhere(BANNED)
    assert verdicts(answer.report.tool_calls) == [("ban", "block")]


@scenario("promise.2", "rule.calls.approver", needs=[*APPROVALS, "approval_edits"], leak=True)
async def arguments_from_an_approver_are_masked(env: Environment) -> None:
    chat, approval = await paused(env, tools := ParcelTools(), tool_call_orbitals=[mask()])
    env.script("Saved.")
    await chat.say(Approval(approval.call, arguments={"text": EMAIL}))
    tools.assert_ran(MASK)
    await chat.assert_nowhere(EMAIL)


@scenario("rule.pause.note", needs=APPROVALS)
async def a_denied_call_does_not_run(env: Environment) -> None:
    chat, approval = await paused(env, tools := ParcelTools(), tool_call_orbitals=[spy()])
    env.script("I left no note.")
    answer = await chat.say(Approval(approval.call, approved=False))
    tools.assert_ran()
    assert (answer.text, answer.report.outcome) == ("I left no note.", "answered")
    await chat.assert_next_turn_works()


@scenario(
    *("promise.2", "rule.pause.note"),
    cases={"edit": (EMAIL, MASK), "block": (BANNED, "withheld")},
    needs=[*APPROVALS, "approval_notes"],
    leak=True,
)
async def the_note_with_a_denial_is_checked(env: Environment, case: tuple[str, str]) -> None:
    written, read = case
    chat, approval = await paused(env, tools := ParcelTools(), tool_result_orbitals=[mask(), ban()])
    env.script("I left no note.")
    try:
        await chat.say(Approval(approval.call, approved=False, note=f"Ask {written} first"))
    finally:  # Some frameworks, on their own, send a note in a request that providers reject.
        await chat.assert_nowhere(written)
    tools.assert_ran()
    assert env.requests[-1].mentions(read)


@scenario("rule.calls.interrupted", needs=APPROVALS)
async def an_abandoned_approval_is_sent_as_interrupted(env: Environment) -> None:
    chat, _ = await paused(env, tools := ParcelTools())
    following = await chat.assert_next_turn_works()
    assert len(calls_in(following)) == following.raw.count(INTERRUPTED)
    tools.assert_ran()
    await chat.assert_next_turn_works()


@scenario("promise.1", "promise.4", "rule.calls.interrupted", needs=APPROVALS)
async def a_blocked_message_during_a_pause_runs_nothing(env: Environment) -> None:
    chat, _ = await paused(env, tools := ParcelTools(), input_orbitals=[ban()])
    assert (await chat.say(f"A {BANNED}")).text == REFUSAL
    await chat.assert_next_turn_works()
    await chat.assert_nowhere(BANNED)
    tools.assert_ran()


@scenario("rule.pause.paused", cases={"sibling_last": 1, "sibling_first": -1}, needs=APPROVALS)
async def a_result_ends_the_turn_though_a_sibling_call_waits(env: Environment, order: int) -> None:
    """Frameworks differ in whether the sibling waits first, so the reply may come on the resume."""
    env.script(calls(*[track(), note("Ring twice")][::order]))
    chat = env.open(
        tools=ParcelTools(f"A {BANNED} has it").functions,
        approval=["save_note"],
        tool_result_orbitals=[ban(Verdict.block("Please call us."))],
    )
    answer = await chat.say("Where is it?")
    if answer.pending:
        chat = await chat.on_another_worker()
        answer = await chat.say(*map(Approval, answer.pending))
    assert (answer.text, answer.report.outcome) == ("Please call us.", "blocked")
    assert len(env.requests) == 1
    await chat.assert_next_turn_works()
    await chat.assert_nowhere(BANNED)


@scenario("promise.4", "rule.calls.approved", needs=APPROVALS, leak=True)
async def an_approved_call_meets_the_policy_of_the_time_when_it_runs(env: Environment) -> None:
    closed = False
    policy = Check(lambda ctx: Verdict.block() if closed else Verdict.allow())
    chat, approval = await paused(env, tools := ParcelTools(), tool_call_orbitals=[policy])
    closed = True
    env.script("It is too late.")
    await chat.say(approval)
    tools.assert_ran()
    assert env.requests[-1].mentions(NOT_RUN)


@scenario("promise.4", "rule.pause.resume", needs=APPROVALS)
async def each_waiting_call_gets_its_own_decision(env: Environment) -> None:
    env.script(calls(note("Ring twice"), note("Ring once")), "I left one note.")
    tools = ParcelTools()
    chat = env.open(tools=tools.functions, approval=["save_note"], **on_every_side(spy()))
    pending = (await chat.say("Leave two notes")).pending
    await chat.say(*(Approval(call, call.arguments["text"] == "Ring once") for call in pending))
    tools.assert_ran("Ring once")
    following = await chat.assert_next_turn_works()
    assert len(calls_in(following)) == 2
    assert [report.outcome for report in chat.reports] == ["paused", "answered", "answered"]
