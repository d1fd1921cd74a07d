"""Streams that end early, and the order of their events."""

import threading

import pytest
from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.messages import PartStartEvent

from chatomon.conformance.server import Reply, ToolCall
from tests.pydantic_ai.helpers import MASK, REWRITE, WAYS, run_stream, run_stream_events


async def test_cancelling_a_stream_keeps_only_what_was_released(bot):
    draft = Reply(chunks=["One wal", "rus ", "three"], gate=threading.Event(), gate_at=1)
    agent = bot.build(draft, output_orbitals=[MASK])
    async with agent.run_stream("Hi") as stream:
        async for _ in stream.stream_text(delta=True, debounce_by=None):
            await stream.cancel()
    assert stream.response.text == "One "
    assert "wal" not in repr(stream.all_messages())
    assert (bot.outcomes, bot.server.requests[0].wait()) == (["aborted"], "hung_up")


async def test_run_stream_checks_the_text_that_it_takes_for_the_reply_before_a_call(bot):
    def find() -> str:
        return "Found."

    draft = Reply("Asking the walrus now.", tool_calls=[ToolCall("find")])
    agent = bot.build(draft, agent={"tools": [find]}, output_orbitals=[MASK])
    output, seen = await run_stream(agent, "Hi")
    assert output == "Asking the *** now."
    assert "walrus" not in repr(seen)


async def test_a_run_that_is_left_early_is_aborted(bot):
    agent = bot.build(Reply("One two three", gate=threading.Event()))
    async with agent.iter("Hi"):
        pass
    async with agent.run_stream("Hi"):
        pass
    assert bot.outcomes == ["aborted", "aborted"]


@pytest.mark.parametrize("way", WAYS)
async def test_an_error_in_a_rewrite_propagates_without_the_draft(bot, way):
    agent = bot.build("A walrus.", Reply(error="down"), output_orbitals=[REWRITE])
    with pytest.raises(ModelHTTPError):
        await way(agent, "Hi")
    assert (bot.outcomes, bot.reports[0].usage.nucleus.total_tokens) == (["aborted"], 15)


@pytest.mark.parametrize(
    ("orbitals", "kinds"),
    [
        ({}, ["thinking", "text", "tool-call", "text"]),
        ({"tool_call_orbitals": [REWRITE]}, ["thinking", "text", "tool-call", "text"]),
        ({"output_orbitals": [MASK]}, ["text", "tool-call", "text"]),
    ],
)
async def test_each_part_starts_once_and_reasoning_beside_a_call_stays_stored(bot, orbitals, kinds):
    def find() -> str:
        return "Found."

    draft = Reply("Let me look.", reasoning="Hmm.", tool_calls=[ToolCall("find")])
    agent = bot.build(draft, "Done.", agent={"tools": [find]}, **orbitals)
    _, seen = await run_stream_events(agent, "Hi")
    assert [e.part.part_kind for e in seen if isinstance(e, PartStartEvent)] == kinds
    assert seen[-1][1].thinking == "Hmm."
