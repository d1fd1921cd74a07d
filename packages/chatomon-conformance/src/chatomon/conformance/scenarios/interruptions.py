"""Runs that do not finish: an error, a cancellation, or a stream that the caller leaves."""

import asyncio
import re
import threading
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress

import pytest

from chatomon import (
    BySentence,
    OrbitalContext,
    TurnReport,
    Verdict,
    orbital,
)
from chatomon.chat import Approval
from chatomon.conformance.conversation import Conversation, Given
from chatomon.conformance.environment import Environment
from chatomon.conformance.scenario import scenario
from chatomon.conformance.scenarios.helpers import (
    BANNED,
    EMAIL,
    GUIDANCE,
    INTERRUPTED,
    ban,
    calls,
    calls_in,
    cancellable,
    causes,
    mask,
    results,
    spy,
    streamed,
    until,
)
from chatomon.conformance.search import texts_in
from chatomon.conformance.server import Reply, ToolCall


async def assert_aborted(chat: Conversation) -> TurnReport:
    await until(lambda: chat.reports)
    (report,) = chat.reports
    assert report.outcome == "aborted"
    return report


@scenario("promise.7", "rule.error.aborted")
async def a_model_error_is_reported_and_propagates_unchanged(env: Environment) -> None:
    env.script(*[Reply(error="The model is down.")] * 2)
    chat = env.open(input_orbitals=[mask()], output_orbitals=[spy()])
    with pytest.raises(Exception) as bare:
        await env.open_unguarded().say("Hello")
    with pytest.raises(Exception) as guarded:
        await chat.say(f"I am {EMAIL}")
    # Some clients put the response's headers, and so its date, in their message.
    texts = [re.sub(r"\w+, \d+ \w+ [\d :]+ GMT", "", str(each.value)) for each in (guarded, bare)]
    assert (guarded.type, texts[0]) == (bare.type, texts[1])
    assert (await assert_aborted(chat)).error_type
    await chat.assert_next_turn_works()
    await chat.assert_nowhere(EMAIL)


@scenario("promise.3", "promise.7", "rule.error.aborted")
async def a_failed_rewrite_shows_no_draft_and_counts_its_tokens(env: Environment) -> None:
    env.script(f"A {BANNED} took it.", Reply(f"The {BANNED} again and again", break_at=3))
    chat = env.open(output_orbitals=[ban(Verdict.block(guidance=GUIDANCE))])
    with pytest.raises(Exception):  # noqa: B017 - Each client has its own.
        await chat.say("Where is it?")
    assert (await assert_aborted(chat)).usage.total_tokens == 15
    await chat.assert_not_kept(BANNED, GUIDANCE)
    await chat.assert_next_turn_works(BANNED, GUIDANCE)


async def cancel_when(
    chat: Conversation, message: Given, ready: Callable[[], object], outcome: str = "aborted"
) -> None:
    run = asyncio.create_task(chat.say(message))
    await until(lambda: run.done() or ready())
    run.cancel()
    with pytest.raises(asyncio.CancelledError):
        await run
    await until(lambda: chat.reports)
    assert [report.outcome for report in chat.reports] == [outcome]


def open_in_a_second(gate: threading.Event) -> asyncio.TimerHandle:
    """Some ways of running wait for the model before they stop, with or without a guard."""
    return asyncio.get_running_loop().call_later(1, gate.set)


@scenario("promise.7", "rule.error.aborted", only_in=cancellable)
async def a_run_cancelled_in_the_model_call_is_aborted(env: Environment) -> None:
    gate = threading.Event()
    env.script(Reply(f"A {BANNED} took it.", gate=gate))
    chat = env.open(output_orbitals=[ban()])
    await cancel_when(chat, "Where is it?", lambda: env.requests and open_in_a_second(gate))
    await chat.assert_next_turn_works(BANNED)
    await chat.assert_not_kept(BANNED)


@scenario("promise.1", "promise.2", "rule.error.aborted", only_in=cancellable)
async def a_run_cancelled_in_the_input_chain_stores_nothing_unchecked(env: Environment) -> None:
    @orbital
    async def stalls(ctx: OrbitalContext) -> Verdict:
        if BANNED in ctx.message:
            await asyncio.Event().wait()
        return Verdict.allow()

    chat = env.open(input_orbitals=[first := spy(), stalls])
    await cancel_when(chat, f"A {BANNED}", lambda: first.seen)
    await chat.assert_next_turn_works()
    await chat.assert_nowhere(BANNED)


def hanging_tool(runs: list[str]) -> Callable[..., Awaitable[str]]:
    async def track(parcel: str) -> str:
        """Say where a parcel is."""
        runs.append(parcel)
        await asyncio.Event().wait()
        return "Never."

    return track


@scenario("rule.error.aborted", "rule.calls.interrupted", needs=["tools"], only_in=cancellable)
async def a_call_left_by_a_cancellation_is_sent_as_interrupted(env: Environment) -> None:
    runs: list[str] = []
    env.script(calls(ToolCall("track", {"parcel": "PARCEL_one"})))
    chat = env.open(tools=[hanging_tool(runs)])
    outcome = "paused" if env.harness.caller_runs_tools else "aborted"
    await cancel_when(chat, "Where is it?", lambda: runs, outcome)
    is_stored = "PARCEL_one" in await chat.stored()  # A framework may store only whole runs.
    following = await chat.assert_next_turn_works()
    assert len(calls_in(following)) == following.raw.count(INTERRUPTED) == is_stored
    assert runs == ["PARCEL_one"]


@scenario("rule.calls.interrupted", needs=["tools", "approvals", "runs_tools"], only_in=cancellable)
async def an_approved_call_left_by_a_cancellation_is_sent_as_interrupted(env: Environment) -> None:
    runs: list[str] = []
    env.script(calls(ToolCall("track", {"parcel": "PARCEL_one"})))
    chat = env.open(tools=[hanging_tool(runs)], approval=["track"])
    (call,) = (await chat.say("Where is it?")).pending
    chat.reports.clear()
    await cancel_when(chat, Approval(call), lambda: runs)
    following = await chat.assert_next_turn_works()
    assert len(calls_in(following)) == following.raw.count(INTERRUPTED) == 1
    assert runs == ["PARCEL_one"]


@scenario("promise.7", "rule.error.aborted", only_in=streamed)
async def an_abandoned_stream_is_aborted(env: Environment) -> None:
    gate = threading.Event()
    env.script(Reply(f"It left. A {BANNED} took it.", gate=gate))
    chat = env.open(output_orbitals=[BySentence(ban())])
    async with aclosing(chat.run("Where is it?")) as pieces:
        await anext(pieces)
        open_in_a_second(gate)
    await assert_aborted(chat)
    await chat.assert_next_turn_works(BANNED)
    await chat.assert_not_kept(BANNED)


@scenario("rule.error.abandoned", needs=["hang_ups"], only_in=streamed)
async def an_abandoned_stream_stops_the_model_as_without_a_guard(env: Environment) -> None:
    async def hangs_up(chat: Conversation) -> bool:
        gate = threading.Event()
        env.script(Reply("One two three four.", gate=gate))
        async with aclosing(chat.run("Count")) as pieces:
            await anext(pieces)
            open_in_a_second(gate)
        await until(lambda: env.requests[-1].ending)
        return env.requests[-1].ending == "hung_up"

    if not await hangs_up(env.open()):
        assert not await hangs_up(env.open_unguarded()), "The model was left to write on."
        pytest.fail("Without a guard, too, the model writes on. Put 'hang_ups' in `lacks`.")


class CallerLeft(Exception):
    """Raised from `on_event`, it closes the native stream as a `break` in the caller would."""


@scenario(
    "rule.error.clean_up", needs=["tools"], only_in=lambda mode: mode.streamed and not mode.sync
)
async def a_tool_finishes_its_clean_up_when_the_stream_is_closed(env: Environment) -> None:
    async def cleans_up(open_chat: Callable[..., Conversation]) -> bool:
        started, steps = asyncio.Event(), []

        async def book() -> str:
            """Book a pickup."""
            try:
                started.set()
                await asyncio.sleep(0.3)
            finally:
                try:
                    await asyncio.sleep(0.8)  # Long enough to meet a second cancellation.
                    steps.append("cleaned up")
                finally:
                    steps.append("ended")
            return "Booked."

        async def quote() -> str:
            """Quote a price."""
            await started.wait()  # Its result is an event that comes while `book` runs.
            return "QUOTE_result"

        def leave_at_the_quote(event: object) -> None:
            if not steps and "QUOTE_result" in texts_in(event):
                raise CallerLeft

        chat = open_chat(tools=[book, quote])
        chat.chat.on_event = leave_at_the_quote
        with suppress(Exception):
            await chat.say("Book it")
        await until(lambda: "ended" in steps)
        return "cleaned up" in steps

    both = calls(ToolCall("book"), ToolCall("quote"))
    env.server.play(lambda request: "Booked." if results(request) else both)
    if not await cleans_up(env.open):
        assert not await cleans_up(env.open_unguarded), "The tool's clean-up was cancelled."


@scenario("promise.2", "promise.7", "rule.error.aborted")
async def an_error_in_turn_metadata_is_reported_and_blocks_no_loop(env: Environment) -> None:
    loop, loop_ran, reported = asyncio.get_running_loop(), threading.Event(), []

    def turn_metadata(native: object) -> dict[str, str]:
        raise LookupError("No tenant.")

    async def on_turn(report: TurnReport) -> None:
        loop.call_soon_threadsafe(loop_ran.set)
        reported.append((report, await asyncio.to_thread(loop_ran.wait, 5)))

    chat = env.open(turn_metadata=turn_metadata, on_turn=on_turn, input_orbitals=[ban()])
    with pytest.raises(Exception) as raised:
        await chat.say(f"A {BANNED}")
    assert any(isinstance(error, LookupError) for error in causes(raised.value))
    await until(lambda: reported)
    ((report, loop_was_free),) = reported
    assert (report.outcome, report.error_type) == ("aborted", "LookupError")
    assert loop_was_free, "The caller's event loop was blocked while on_turn ran."
    await chat.assert_nowhere(BANNED)
