"""Checks that fail, and runs that do not finish."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import aclosing
from typing import Any

import pytest

from chatomon import (
    BySentence,
    OrbitalContext,
    TurnReport,
    Verdict,
    orbital,
)
from chatomon.conformance.bench import Bench, Conversation
from chatomon.conformance.harness import Mode
from chatomon.conformance.scenario import scenario
from chatomon.conformance.scenarios.props import (
    BANNED,
    CANNED,
    EMAIL,
    GUIDANCE,
    Depot,
    ban,
    broken,
    calls,
    calls_in,
    mask,
    on,
    spy,
    track,
    until,
)
from chatomon.conformance.server import Reply, ToolCall
from chatomon.engine.wording import ERROR_REPLY, PLACEHOLDER, REFUSAL

SIDES = {side: side for side in ("input", "output")}
TOOL_SIDES = {side: side for side in ("tool_call", "tool_result")}


def assert_outage(report: TurnReport, action: str, error_type: str = "RuntimeError") -> None:
    (result,) = [result for result in report.results if result.error_type]
    assert (result.action, result.reason, result.error_type) == (
        action,
        "orbital_error",
        error_type,
    )
    assert report.outcome == ("orbital_error" if action == "block" else "answered")


@scenario("promise.6", "rule.error.block", "field.outage", cases=SIDES, leak=True)
async def a_check_that_raises_blocks_with_the_error_reply(bench: Bench, side: str) -> None:
    if side == "output":
        bench.script(f"A {BANNED} took it.")
    chat = bench.open(**on(side, broken()))
    answer = await chat.say(BANNED if side == "input" else "Where is it?")
    await chat.assert_nowhere(BANNED)
    assert answer.text == ERROR_REPLY != REFUSAL
    assert_outage(answer.report, "block")
    await chat.assert_goes_on(BANNED)


@scenario("promise.6", "rule.error.block", cases=TOOL_SIDES, needs=["tools"], leak=True)
async def a_tool_check_that_raises_ends_the_turn(bench: Bench, side: str) -> None:
    bench.script(calls(track(BANNED if side == "tool_call" else "P1")))
    depot = Depot(f"A {BANNED} has it")
    chat = bench.open(tools=depot.tools, error_reply=CANNED, **on(side, broken()))
    answer = await chat.say("Where is it?")
    await chat.assert_nowhere(BANNED)
    assert depot.runs == ([] if side == "tool_call" else ["P1"])
    assert answer.text == CANNED
    assert_outage(answer.report, "block")
    await chat.assert_goes_on(BANNED)


async def _stalls(ctx: OrbitalContext) -> Any:
    await asyncio.Event().wait()


async def _answers_true(ctx: OrbitalContext) -> Any:
    return True


async def _raises(ctx: OrbitalContext) -> Any:
    raise RuntimeError


@scenario(
    *("promise.6", "rule.error.policy", "field.outage"),
    cases={
        "raises": (_raises, 30, "RuntimeError"),
        "no_verdict": (_answers_true, 30, "NotAVerdict"),
        "late": (_stalls, 0.01, "TimeoutError"),
    },
)
async def a_failure_follows_the_orbitals_policy(bench: Bench, case: tuple[Any, float, str]) -> None:
    function, timeout, error_type = case
    closed = bench.open(input_orbitals=[orbital(function, timeout=timeout)])
    assert_outage((await closed.say("When?")).report, "block", error_type)
    assert await closed.history() == [PLACEHOLDER, ERROR_REPLY]

    bench.script("Today.")
    opened = bench.open(input_orbitals=[orbital(function, timeout=timeout, on_error="allow")])
    assert_outage((await opened.say("When?")).report, "allow", error_type)
    assert await opened.history() == ["When?", "Today."]


async def assert_aborted(chat: Conversation) -> TurnReport:
    await until(lambda: chat.reports)
    (report,) = chat.reports
    assert report.outcome == "aborted"
    return report


@scenario("promise.7", "rule.error.aborted")
async def a_model_error_is_reported_and_propagates_unchanged(bench: Bench) -> None:
    bench.script(*[Reply(error="The model is down.")] * 2)
    chat = bench.open(input_orbitals=[mask()], output_orbitals=[spy()])
    with pytest.raises(Exception) as bare:
        await bench.open_unguarded().say("Hello")
    with pytest.raises(Exception) as guarded:
        await chat.say(f"I am {EMAIL}")
    assert (guarded.type, str(guarded.value)) == (bare.type, str(bare.value))
    assert (await assert_aborted(chat)).error_type
    await chat.assert_goes_on()
    await chat.assert_nowhere(EMAIL)


@scenario("promise.3", "promise.7", "rule.error.aborted")
async def a_failed_rewrite_shows_no_draft_and_counts_its_tokens(bench: Bench) -> None:
    bench.script(f"A {BANNED} took it.", Reply(f"The {BANNED} again and again", break_at=3))
    chat = bench.open(output_orbitals=[ban(Verdict.block(guidance=GUIDANCE))])
    with pytest.raises(Exception):  # noqa: B017 - Each client has its own.
        await chat.say("Where is it?")
    assert (await assert_aborted(chat)).usage.total_tokens == 15
    await chat.assert_gone(BANNED, GUIDANCE)
    await chat.assert_goes_on(BANNED, GUIDANCE)


async def cancel_when(chat: Conversation, message: str, ready: Callable[[], object]) -> None:
    run = asyncio.create_task(chat.say(message))
    await until(lambda: run.done() or ready())
    run.cancel()
    with pytest.raises(asyncio.CancelledError):
        await run
    await assert_aborted(chat)


def open_soon(gate: threading.Event) -> asyncio.TimerHandle:
    """For the ways of running that, guarded or not, wait for the model before they stop."""
    return asyncio.get_running_loop().call_later(1, gate.set)


def cancellable(mode: Mode) -> bool:
    return not mode.sync


@scenario("promise.7", "rule.error.aborted", suits=cancellable)
async def a_run_cancelled_in_the_model_call_is_aborted(bench: Bench) -> None:
    gate = threading.Event()
    bench.script(Reply(f"A {BANNED} took it.", gate=gate))
    chat = bench.open(output_orbitals=[ban()])
    await cancel_when(chat, "Where is it?", lambda: bench.requests and open_soon(gate))
    await chat.assert_goes_on(BANNED)
    await chat.assert_gone(BANNED)


@scenario("promise.1", "promise.2", "rule.error.aborted", suits=cancellable)
async def a_run_cancelled_in_the_input_chain_stores_nothing_unchecked(bench: Bench) -> None:
    @orbital
    async def stalls(ctx: OrbitalContext) -> Verdict:
        if BANNED in ctx.message:
            await asyncio.Event().wait()
        return Verdict.allow()

    chat = bench.open(input_orbitals=[first := spy(), stalls])
    await cancel_when(chat, f"A {BANNED}", lambda: first.seen)
    await chat.assert_goes_on()
    await chat.assert_nowhere(BANNED)


@scenario("rule.error.aborted", "rule.calls.interrupted", needs=["tools"], suits=cancellable)
async def a_call_left_by_a_cancellation_is_sent_as_interrupted(bench: Bench) -> None:
    runs: list[str] = []

    async def track(parcel: str) -> str:
        """Say where a parcel is."""
        runs.append(parcel)
        await asyncio.Event().wait()
        return "Never."

    bench.script(calls(ToolCall("track", {"parcel": "P1"})))
    chat = bench.open(tools=[track])
    await cancel_when(chat, "Where is it?", lambda: runs)
    following = await chat.assert_goes_on()
    assert len(calls_in(following)) == following.raw.count("interrupted, outcome unknown")
    assert runs == ["P1"]


@scenario("promise.7", "rule.error.aborted", suits=lambda mode: mode.streamed)
async def an_abandoned_stream_is_aborted(bench: Bench) -> None:
    gate = threading.Event()
    bench.script(Reply(f"It left. A {BANNED} took it.", gate=gate))
    chat = bench.open(output_orbitals=[BySentence(ban())])
    async with aclosing(chat.run("Where is it?")) as pieces:
        await anext(pieces)
        open_soon(gate)
    await assert_aborted(chat)
    await chat.assert_goes_on(BANNED)
    await chat.assert_gone(BANNED)
