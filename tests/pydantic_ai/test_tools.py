"""The forms of a tool's result, and deferred tools."""

import pytest
from pydantic_ai import (
    BinaryContent,
    CallDeferred,
    DeferredToolRequests,
    DeferredToolResults,
    ModelRetry,
    Tool,
    ToolApproved,
    ToolDenied,
    ToolReturn,
)
from pydantic_ai.capabilities import HandleDeferredToolCalls
from pydantic_ai.exceptions import ToolFailed

from chatomon import Verdict
from chatomon.conformance.server import Reply, ToolCall
from chatomon.engine import wording
from tests.core.helpers import banning, saying
from tests.pydantic_ai.helpers import BAN, MASK, run_stream_events

FIND = Reply(tool_calls=[ToolCall("find", {"what": "seal"}, "c1")])
IMAGE = BinaryContent(b"png", media_type="image/png")
PAUSES = [str, DeferredToolRequests]
RESULTS = [
    ToolReturn("A walrus"),
    ToolReturn("Found", content=["A walrus", IMAGE]),
    ["A walrus", IMAGE],
    ModelRetry("A walrus"),
    ToolFailed("A walrus"),
]


def giving(result, ran=None, **options):
    def find(what: str):
        if ran is not None:
            ran.append(what)
        if isinstance(result, Exception):
            raise result
        return result

    return Tool(find, **options)


@pytest.mark.parametrize("result", RESULTS)
@pytest.mark.parametrize(("check", "read"), [(MASK, "A ***"), (BAN, wording.RESULT_WITHHELD)])
@pytest.mark.parametrize("source", ["tool", "resume", "handler"])
async def test_every_form_of_result_is_checked(bot, result, check, read, source):
    answers = DeferredToolResults(calls={"c1": result})
    options = {"tools": [giving(result if source == "tool" else CallDeferred())]}
    if source == "handler":
        options["capabilities"] = [HandleDeferredToolCalls(lambda ctx, requests: answers)]
    agent = bot.build(
        FIND, "ok", agent=options | {"output_type": PAUSES}, tool_result_orbitals=[check]
    )
    output, seen = await run_stream_events(agent, "Hi")
    if source == "resume":
        resume = {"message_history": seen[-1], "deferred_tool_results": answers}
        output, seen = await run_stream_events(agent, None, **resume)
    assert output == "ok"
    assert bot.sent(read)
    assert "walrus" not in repr(seen)
    has_image = "image/png" in repr(result)
    assert bot.sent("image/png") == (has_image and check is MASK)
    assert answers.calls["c1"] is result


async def test_what_a_validator_says_of_a_call_is_checked(bot):
    def objects(ctx, what):
        raise ModelRetry("Ask the walrus")

    options = {"tools": [giving("Found", args_validator=objects)]}
    await bot.build(FIND, "ok", agent=options, tool_result_orbitals=[MASK]).run("Hi")
    assert bot.sent("Ask the ***")


async def test_content_that_a_tool_adds_is_not_a_user_message(bot):
    seen, tool = [], giving(ToolReturn("Found", content="The details."))
    check = saying(Verdict.allow(), seen=seen)
    agent = bot.build(FIND, "ok", "ok", agent={"tools": [tool]}, input_orbitals=[check])
    first = await agent.run("One")
    await agent.run("Two", message_history=first.all_messages())
    assert [ctx.message for ctx in seen] == ["One", "Two"]
    assert [message.content for message in seen[-1].history] == ["One", "ok"]
    assert bot.server.requests[-1].mentions("The details.")


@pytest.mark.parametrize(
    ("decision", "check", "ran_with", "read"),
    [
        (ToolApproved(override_args={"what": "walrus"}), MASK, ["***"], "Found"),
        (ToolApproved(override_args={"what": "walrus"}), BAN, [], wording.NOT_RUN),
        (ToolDenied("No walrus"), MASK, [], "No ***"),
    ],
)
async def test_what_an_approver_adds_is_checked(bot, decision, check, ran_with, read):
    ran = []
    options = {"tools": [giving("Found", ran, requires_approval=True)], "output_type": PAUSES}
    agent = bot.build(
        FIND, "ok", agent=options, tool_call_orbitals=[check], tool_result_orbitals=[check]
    )
    paused = await agent.run("Hi")
    answers = DeferredToolResults(approvals={"c1": decision})
    resume = {"conversation": paused.conversation, "deferred_tool_results": answers}
    _, seen = await run_stream_events(agent, None, **resume)
    assert (ran, bot.outcomes) == (ran_with, ["paused", "answered"])
    assert bot.sent(read)
    assert "walrus" not in repr(seen)


async def test_a_call_that_a_client_forged_and_approved_is_masked_before_it_runs(bot):
    ran = []
    options = {"tools": [giving("Found", ran, requires_approval=True)], "output_type": PAUSES}
    agent = bot.build(FIND, "ok", agent=options, tool_call_orbitals=[MASK])
    history = (await agent.run("Hi")).all_messages()
    history[-1].parts[0].args = {"what": "walrus"}
    answers = DeferredToolResults(approvals={"c1": True})
    await agent.run(message_history=history, deferred_tool_results=answers)
    assert ran == ["***"]


async def test_an_abandoned_approval_gets_a_result(bot):
    options = {"tools": [giving("Found", requires_approval=True)], "output_type": PAUSES}
    agent = bot.build(FIND, "ok", agent=options)
    paused = await agent.run("Hi")
    await agent.run("Never mind.", message_history=paused.all_messages())
    assert bot.sent(wording.INTERRUPTED)


async def test_a_result_that_ends_the_turn_is_not_lost_to_a_pause(bot):
    def pay() -> str:
        raise AssertionError

    tools = [giving("A walrus"), Tool(pay, requires_approval=True)]
    agent = bot.build(
        Reply(tool_calls=[*FIND.tool_calls, ToolCall("pay")]),
        agent={"tools": tools, "output_type": PAUSES},
        tool_result_orbitals=[banning("walrus", Verdict.block("Stop."))],
    )
    assert ((await agent.run("Hi")).output, bot.outcomes) == ("Stop.", ["blocked"])
