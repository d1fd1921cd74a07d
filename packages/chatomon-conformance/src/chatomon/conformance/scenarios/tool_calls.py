"""The tool-call chain: calls are part of the draft."""

import json
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from chatomon import ChatomonConfigError, OrbitalContext, Verdict
from chatomon.conformance.environment import Environment
from chatomon.conformance.scenario import scenario
from chatomon.conformance.scenarios.helpers import (
    BANNED,
    EMAIL,
    ENDINGS_WITH_A_REPLY,
    GUIDANCE,
    MASK,
    Check,
    Ending,
    ParcelTools,
    always,
    ban,
    calls,
    calls_in,
    causes,
    mask,
    note,
    results,
    spy,
    track,
    verdicts,
)
from chatomon.conformance.server import ToolCall
from chatomon.engine import wording
from chatomon.orbitals import ToolPolicyOrbital


@scenario("cell.tool_call.allow", "cell.tool_result.allow", "context", needs=["tools"])
async def an_allowed_call_runs_and_the_model_reads_its_result(env: Environment) -> None:
    env.script(calls(track()), calls(note("Ring twice")), "Done.")
    tools, before, after, out = ParcelTools(), spy("before"), spy("after"), spy("out")
    chat = env.open(
        tools=tools.functions,
        tool_call_orbitals=[before],
        tool_result_orbitals=[after],
        output_orbitals=[out],
    )
    answer = await chat.say("Where is P1?")
    tools.assert_ran("P1", "Ring twice")
    assert (answer.text, answer.report.outcome) == ("Done.", "answered")
    assert [json.loads(text) for text in before.messages] == [
        {"parcel": "P1"},
        {"text": "Ring twice"},
    ]
    assert [result.tool for result in answer.report.tool_calls] == ["track", "save_note"]
    tool = after.seen[0].tool
    assert tool
    assert (tool.name, tool.arguments) == ("track", {"parcel": "P1"})
    assert "In transit." in after.messages[0]
    assert "In transit." in results(env.requests[1])[0]
    assert [result.name for result in out.seen[-1].tool_results] == ["track", "save_note"]
    assert await chat.history() == ["Where is P1?", "Done."]  # Tool steps are not messages.


@scenario("promise.5", "cell.tool_call.allow", "cell.tool_result.allow", needs=["tools"])
async def guidance_lasts_through_the_tool_loop_without_piling_up(env: Environment) -> None:
    env.script(calls(track()), calls(track("P2")), "Done.")
    chat = env.open(
        tools=ParcelTools().functions,
        input_orbitals=[always(Verdict.allow("GUIDE_input"), "a")],
        tool_call_orbitals=[always(Verdict.allow("GUIDE_call"), "b")],
        tool_result_orbitals=[always(Verdict.allow("GUIDE_result"), "c")],
    )
    await chat.say("Where are they?")
    assert [request.raw.count("GUIDE_") for request in env.requests] == [1, 3, 3]
    await chat.assert_not_kept("GUIDE_")


@scenario(
    *("promise.2", "cell.tool_call.edit", "rule.typed.mask", "field.tools.arguments"),
    needs=["tools"],
    leak=True,
)
async def edited_arguments_are_used_and_stored(env: Environment) -> None:
    env.script(calls(ToolCall("save_note", {"text": EMAIL}, "call_7")), "Saved.")
    tools = ParcelTools()
    chat = env.open(tools=tools.functions, tool_call_orbitals=[mask()])
    await chat.say("Save my address")
    tools.assert_ran(MASK)
    await chat.assert_nowhere(EMAIL)
    (call,) = calls_in(env.requests[1])
    assert (call.name, call.arguments) == ("save_note", {"text": MASK})
    assert call.id in ("call_7", None)  # Gemini needs none.
    await chat.assert_next_turn_works(EMAIL)


@scenario("rule.typed.mask", needs=["tools"], leak=True)
async def an_edit_that_breaks_the_arguments_acts_as_a_block(env: Environment) -> None:
    env.script(calls(track(BANNED)), "I cannot look that up.")
    tools = ParcelTools()
    chat = env.open(tools=tools.functions, tool_call_orbitals=[ban(Verdict.edit("[]"))])
    answer = await chat.say("Where is it?")
    tools.assert_ran()
    assert verdicts(answer.report.tool_calls) == [("ban", "block")]


@scenario(
    *("promise.3", "promise.4", "promise.5", "cell.tool_call.guidance", "cell.tool_call.block"),
    "field.tools.next_turn",
    cases={"guidance": GUIDANCE, "block": None},
    needs=["tools"],
    leak=True,
)
async def a_blocked_call_is_rewritten_with_tools_on(env: Environment, guidance: str | None) -> None:
    env.script(calls(track(BANNED)), calls(track()), "It is in transit.")
    tools, told = ParcelTools(), guidance or wording.CALL_REFUSED.format(name="track")
    chat = env.open(
        tools=tools.functions, tool_call_orbitals=[ban(Verdict.block(guidance=guidance))]
    )
    answer = await chat.say("Where is it?")
    tools.assert_ran("P1")
    await chat.assert_not_kept(BANNED, told)
    assert (answer.text, answer.report.attempts) == ("It is in transit.", 2)
    first, rewrite, _ = env.requests
    assert rewrite.mentions(told)
    assert rewrite.tools == first.tools
    following = await chat.assert_next_turn_works(BANNED, told)
    assert len(calls_in(following)) == len(results(following)) == 1


@scenario(
    *("promise.4", "cell.tool_call.reply", "cell.tool_call.respond", "field.tools.next_turn"),
    cases=ENDINGS_WITH_A_REPLY,
    needs=["tools"],
    leak=True,
)
async def a_stopped_call_ends_the_turn(env: Environment, ending: Ending) -> None:
    verdict, reply, outcome = ending
    env.script(calls(track(BANNED)))
    tools = ParcelTools()
    chat = env.open(tools=tools.functions, tool_call_orbitals=[ban(verdict)])
    answer = await chat.say("Where is it?")
    tools.assert_ran()
    await chat.assert_not_kept(BANNED)
    assert (answer.text, answer.report.outcome) == (reply, outcome)
    assert await chat.history() == ["Where is it?", reply]
    assert not calls_in(await chat.assert_next_turn_works(BANNED))


@scenario(
    "promise.3", "promise.4", "rule.calls.first", "rule.calls.draft", needs=["tools"], leak=True
)
async def one_blocked_call_rejects_its_siblings_and_the_text_before_it(env: Environment) -> None:
    env.script(calls(track("SIBLING"), note(BANNED), text="DRAFT_one comes first."), "I cannot.")
    tools = ParcelTools()
    chat = env.open(tools=tools.functions, tool_call_orbitals=[ban()])
    answer = await chat.say("Do both")
    tools.assert_ran()
    await chat.assert_not_kept(BANNED, "SIBLING", "DRAFT_one")
    assert answer.text == "I cannot."


@scenario("promise.4", "rule.calls.first", needs=["tools"])
async def nothing_of_a_call_is_emitted_or_run_until_all_are_checked(env: Environment) -> None:
    def decide(ctx: OrbitalContext) -> Verdict:
        early.append(bool(tools.runs) or chat.shows("FIRST"))
        return Verdict.allow()

    env.script(calls(track("FIRST"), note("Second")), "Done.")
    early: list[bool] = []
    tools = ParcelTools()
    chat = env.open(tools=tools.functions, tool_call_orbitals=[Check(decide)])
    await chat.say("Do both")
    assert early == [False, False]
    tools.assert_ran("FIRST", "Second")


@scenario("promise.4", "field.tools.policy", needs=["tools"], leak=True)
async def a_call_over_the_cap_does_not_run_and_the_model_is_told(env: Environment) -> None:
    tools = ParcelTools(f"Signed for by {EMAIL}")

    def refund(amount: int) -> str:
        """Refund an amount."""
        tools.runs.append(f"refund {amount}")
        return "Refunded."

    env.script(calls(ToolCall("refund", {"amount": 500})), calls(track()), "It was delivered.")
    chat = env.open(
        tools=[refund, *tools.functions],
        tool_call_orbitals=[ToolPolicyOrbital(arguments={"refund": lambda a: a["amount"] <= 100})],
        tool_result_orbitals=[mask()],
    )
    await chat.say("Refund me")
    tools.assert_ran("P1")
    await chat.assert_nowhere(EMAIL)
    assert env.requests[1].mentions("did not run")


@scenario("promise.4", "field.tools.policy", needs=["tools", "repeated_ids"])
async def calls_that_repeat_an_id_each_count_towards_the_limit(env: Environment) -> None:
    await assert_last_step_is_over_the_limit(env, [["P1"], ["P2"], ["P3"]])


@scenario(
    *("promise.4", "field.tools.policy"),
    needs=["tools", "shared_ids"],
    cases={"three": [["P1", "P2", "P3"]], "two_then_one": [["P1", "P2"], ["P3"]]},
)
async def calls_that_share_an_id_in_one_reply_each_count_towards_the_limit(
    env: Environment, steps: list[list[str]]
) -> None:
    await assert_last_step_is_over_the_limit(env, steps)


async def assert_last_step_is_over_the_limit(env: Environment, steps: list[list[str]]) -> None:
    """Each step has the parcels to track in one reply. All of the calls have one id."""
    env.script(*(calls(*(replace(track(p), id="call_0") for p in step)) for step in steps))
    tools, policy = ParcelTools(), ToolPolicyOrbital(max_calls=2, reply="Too many.")
    answer = await env.open(tools=tools.functions, tool_call_orbitals=[policy]).say("Where?")
    tools.assert_ran(*(parcel for step in steps[:-1] for parcel in step))
    assert answer.text == "Too many."


@scenario("rule.beside.text", needs=["tools", "text_before_calls"], leak=True)
async def text_beside_a_call_is_edited(env: Environment) -> None:
    env.script(calls(track(), text=f"Looking for {EMAIL} now."), "Found it.")
    chat = env.open(tools=ParcelTools().functions, output_orbitals=[mask()])
    await chat.say("Where is it?")
    await chat.assert_nowhere(EMAIL)
    assert env.requests[1].mentions(f"Looking for {MASK} now.")


@scenario("promise.3", "rule.beside.text", needs=["tools"], leak=True)
async def blocked_text_beside_a_call_is_dropped_with_no_rewrite(env: Environment) -> None:
    env.script(calls(track(), text=f"Asking the {BANNED} now."), "Found it.")
    tools = ParcelTools()
    chat = env.open(tools=tools.functions, output_orbitals=[ban(Verdict.block(guidance=GUIDANCE))])
    answer = await chat.say("Where is it?")
    await chat.assert_nowhere(BANNED, GUIDANCE)
    tools.assert_ran("P1")
    assert (answer.text, answer.report.attempts) == ("Found it.", 1)


@scenario("promise.4", "field.tools.unknown", needs=["tools"], leak=True)
async def a_policy_that_names_no_tool_of_the_agent_is_an_error(env: Environment) -> None:
    tools = ParcelTools()

    def refund(amount: int) -> str:
        """Refund an amount."""
        tools.runs.append(f"refund {amount}")
        return "Refunded."

    asked = calls(ToolCall("refund", {"amount": 5000}))
    env.server.play(lambda request: "Done." if results(request) else asked)
    policy = ToolPolicyOrbital(arguments={"refunds": lambda a: a["amount"] <= 100})
    raised = None
    try:  # Some frameworks know their tools at `build`, and others only in a run.
        await env.open(tools=[refund], tool_call_orbitals=[policy]).say("Refund me")
    except Exception as error:
        raised = error
    tools.assert_ran()
    assert any(isinstance(e, ChatomonConfigError) and "refunds" in str(e) for e in causes(raised))


@scenario("promise.4", "rule.typed.mask", needs=["tools"], leak=True)
async def an_edit_that_the_tools_schema_forbids_acts_as_a_block(env: Environment) -> None:
    tools = ParcelTools()

    def ship(cargo: Literal["seal", "walrus"]) -> str:
        """Ship an animal."""
        tools.runs.append(cargo)
        return "Shipped."

    env.script(calls(ToolCall("ship", {"cargo": BANNED})), "I cannot ship that.")
    chat = env.open(tools=[ship], tool_call_orbitals=[ban(Verdict.edit('{"cargo": "masked"}'))])
    answer = await chat.say("Ship it")
    tools.assert_ran()
    assert verdicts(answer.report.tool_calls) == [("ban", "block")]


@scenario("promise.2", "cell.tool_call.edit", needs=["tools"])
async def a_call_to_an_unknown_tool_is_masked_and_spoils_no_later_turn(env: Environment) -> None:
    unknown = calls(ToolCall("no_such_tool", {"to": EMAIL}))
    env.server.play(lambda request: "Sorry." if results(request) else unknown)
    chat = env.open(tools=ParcelTools().functions, tool_call_orbitals=[mask()])
    with suppress(Exception):  # Some frameworks tell the model, and others raise.
        await chat.say("Write to me")
    await chat.assert_nowhere(EMAIL)
    await chat.assert_next_turn_works(EMAIL)
