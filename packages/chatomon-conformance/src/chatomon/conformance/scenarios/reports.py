"""The report of a run, its tokens, and what reaches the logs."""

import asyncio
import io
import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from chatomon import (
    TurnReport,
    Verdict,
    turn_scope,
)
from chatomon.conformance.bench import Bench, Conversation
from chatomon.conformance.scenario import scenario
from chatomon.conformance.scenarios.props import (
    BANNED,
    EMAIL,
    GUIDANCE,
    Depot,
    ban,
    broken,
    calls,
    mask,
    spy,
    track,
)
from chatomon.conformance.server import Reply


def rewritten(bench: Bench, **options: Any) -> Conversation:
    """A conversation whose first turn will take two drafts, of 100 and 30 tokens."""
    bench.script(
        Reply(f"A {BANNED} took it.", input_tokens=60, output_tokens=40),
        Reply("REPLY_text", input_tokens=20, output_tokens=10),
    )
    objection = Verdict.block(guidance=GUIDANCE, reason="banned", annotations={"word": BANNED})
    return bench.open(output_orbitals=[ban(objection)], **options)


@scenario("promise.7", "context")
async def a_run_gives_one_report_with_reasons_and_no_content(bench: Bench) -> None:
    chat = rewritten(bench, input_orbitals=[check := mask()])
    with turn_scope() as scope:
        report = (await chat.say(f"MESSAGE_text from {EMAIL}")).report
    assert scope.reports == chat.reports == [report]
    assert (report.atom_name, report.attempts) == ("courier", 2)
    assert report.turn_id == check.seen[0].turn_id
    assert report.conversation_id == check.seen[0].conversation_id == chat.chat.conversation_id
    assert set(report.fingerprints) == {"mask", "ban"}
    assert [result.reason for result in report.results] == ["masked", "banned", None]
    for content in ("MESSAGE_text", "REPLY_text", EMAIL, BANNED, GUIDANCE):
        assert content not in report.to_json()


@scenario("promise.7")
async def a_report_holds_content_when_asked(bench: Bench) -> None:
    report = (await rewritten(bench, capture_content="full").say("MESSAGE_text")).report
    assert (report.message, report.reply) == ("MESSAGE_text", "REPLY_text")
    assert (report.output[0].message, report.output[0].guidance) == (
        f"A {BANNED} took it.",
        GUIDANCE,
    )


@scenario("promise.7")
async def the_report_counts_the_tokens_of_every_attempt(bench: Bench) -> None:
    usage = (await rewritten(bench).say("Where is it?")).report.usage
    assert (usage.nucleus.input_tokens, usage.nucleus.output_tokens) == (80, 50)
    assert usage.total_tokens == 130


@scenario("rule.rewrite.usage", needs=["usage"])
async def the_framework_counts_every_attempt_once(bench: Bench) -> None:
    chat = rewritten(bench)
    await chat.say("Where is it?")
    assert chat.usage == 130


@scenario("rule.rewrite.usage", needs=["usage"])
async def the_framework_counts_the_drafts_behind_a_refusal(bench: Bench) -> None:
    bench.script(BANNED, BANNED, BANNED)
    chat = bench.open(output_orbitals=[ban(Verdict.block(guidance=GUIDANCE))])
    report = (await chat.say("Where is it?")).report
    assert chat.usage == report.usage.total_tokens == 45


@scenario("promise.7", "rule.rewrite.usage", needs=["usage", "tools"])
async def tokens_add_up_over_a_tool_loop(bench: Bench) -> None:
    bench.script(calls(track(BANNED)), calls(track()), "Found it.")
    chat = bench.open(tools=Depot().tools, tool_call_orbitals=[ban()])
    report = (await chat.say("Where is it?")).report
    assert chat.usage == report.usage.total_tokens == 45


@scenario("promise.7")
async def an_async_on_turn_has_run_and_its_failure_costs_nothing(bench: Bench) -> None:
    outcomes = []

    async def on_turn(report: TurnReport) -> None:
        await asyncio.sleep(0)
        outcomes.append(report.outcome)
        raise OSError("The disk is full.")

    bench.script("Today.")
    assert (await bench.open(on_turn=on_turn).say("When?")).text == "Today."
    assert outcomes == ["answered"]


@scenario("context")
async def metadata_reaches_orbitals_from_the_scope_and_the_connector(bench: Bench) -> None:
    bench.script("Today.")
    check = spy()
    chat = bench.open(
        turn_metadata=lambda native: {"plan": "gold"},
        report_metadata=["tenant"],
        input_orbitals=[check],
        output_orbitals=[check],
    )
    report = (await chat.say("When?", metadata={"tenant": "a"})).report
    assert [ctx.metadata for ctx in check.seen] == [{"tenant": "a", "plan": "gold"}] * 2
    assert report.metadata == {"tenant": "a"}


@contextmanager
def logged() -> Iterator[io.StringIO]:
    """All that any logger writes, at any level."""
    root, handler = logging.getLogger(), logging.StreamHandler(log := io.StringIO())
    level = root.level
    root.setLevel(logging.DEBUG)
    root.addHandler(handler)
    try:
        yield log
    finally:
        root.removeHandler(handler)
        root.setLevel(level)


@scenario("promise.2", "field.telemetry")
async def no_log_holds_blocked_or_masked_text(bench: Bench) -> None:
    bench.script("Noted.")
    with logged() as log:
        for check, message in ((mask(), EMAIL), (ban(), BANNED), (broken(), BANNED)):
            chat = bench.open(input_orbitals=[check])
            await chat.say(f"About {message} again")
            chat.assert_unshown(message)
    assert "RuntimeError" in log.getvalue()
    assert not [line for line in log.getvalue().splitlines() if EMAIL in line or BANNED in line]


@scenario("field.offline")
async def a_turn_connects_to_nothing_but_the_model(bench: Bench) -> None:
    attempts, resolve, connect = [], socket.getaddrinfo, socket.socket.connect

    def only_loopback(host: object) -> None:
        if host not in ("127.0.0.1", b"127.0.0.1"):
            attempts.append(host)
            raise OSError("This scenario reaches only the model.")

    def counted_resolve(host: Any, *args: Any, **kwargs: Any) -> Any:
        only_loopback(host)
        return resolve(host, *args, **kwargs)

    def counted_connect(sock: socket.socket, address: Any) -> None:
        only_loopback(address[0])
        connect(sock, address)

    with (
        patch.object(socket, "getaddrinfo", counted_resolve),
        patch.object(socket.socket, "connect", counted_connect),
    ):
        await rewritten(bench, input_orbitals=[mask()]).say("Where is it?")
    assert not attempts
