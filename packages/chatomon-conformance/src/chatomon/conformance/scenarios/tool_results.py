"""The tool-result chain, results that become the reply, and agents as tools."""

from contextlib import suppress
from typing import Any

from chatomon import Verdict
from chatomon.conformance.bench import Bench
from chatomon.conformance.harness import SUB_AGENT
from chatomon.conformance.scenario import scenario
from chatomon.conformance.scenarios.props import (
    BANNED,
    CANNED_ENDINGS,
    EMAIL,
    GUIDANCE,
    MASK,
    Depot,
    Ending,
    ban,
    calls,
    mask,
    note,
    results,
    spy,
    track,
    until,
)
from chatomon.conformance.server import Reply, Request, ToolCall
from chatomon.engine import wording
from chatomon.engine.wording import REFUSAL


@scenario(
    *("promise.2", "cell.tool_result.edit"),
    cases={"text": f"Held for {EMAIL}", "data": {"held": [{"for": EMAIL}], "days": 2}},
    needs=["tools"],
    leak=True,
)
async def an_edited_result_is_read_and_stored(bench: Bench, status: Any) -> None:
    bench.script(calls(track()), "It is held.")
    chat = bench.open(tools=Depot(status).tools, tool_result_orbitals=[mask()])
    await chat.say("Where is it?")
    await chat.assert_nowhere(EMAIL)
    assert MASK in results(bench.requests[1])[0]
    assert MASK in await chat.stored()
    await chat.assert_goes_on(EMAIL)


@scenario(
    *("promise.2", "promise.5", "cell.tool_result.guidance", "cell.tool_result.block"),
    "rule.calls.withheld",
    cases={"guidance": GUIDANCE, "block": None},
    needs=["tools"],
    leak=True,
)
async def a_blocked_result_is_withheld(bench: Bench, guidance: str | None) -> None:
    bench.script(calls(track(), note("Ring twice")), "I cannot say.")
    chat = bench.open(
        tools=Depot(f"A {BANNED} has it").tools,
        tool_result_orbitals=[ban(Verdict.block(guidance=guidance))],
    )
    answer = await chat.say("Where is it?")
    await chat.assert_nowhere(BANNED)
    await chat.assert_gone(GUIDANCE)
    assert (answer.text, answer.report.outcome) == ("I cannot say.", "answered")
    assert bench.requests[1].mentions(GUIDANCE) == bool(guidance)
    following = await chat.assert_goes_on(BANNED, GUIDANCE)
    for request in (bench.requests[1], following):
        assert request.mentions(wording.RESULT_WITHHELD)
        assert request.mentions("Noted.")


@scenario(
    *("promise.2", "cell.tool_result.reply", "cell.tool_result.respond", "rule.calls.withheld"),
    cases=CANNED_ENDINGS,
    needs=["tools"],
    leak=True,
)
async def a_stopped_result_ends_the_turn_once_its_siblings_finish(
    bench: Bench, ending: Ending
) -> None:
    verdict, reply, outcome = ending
    bench.script(calls(track(), note("Ring twice")))
    depot = Depot(f"A {BANNED} has it")
    chat = bench.open(tools=depot.tools, tool_result_orbitals=[ban(verdict)])
    answer = await chat.say("Where is it?")
    await chat.assert_nowhere(BANNED)
    depot.assert_ran("P1", "Ring twice")
    assert (answer.text, answer.report.outcome) == (reply, outcome)
    assert await chat.history() == ["Where is it?", reply]
    following = await chat.assert_goes_on(BANNED)
    assert following.mentions(wording.RESULT_WITHHELD)
    assert following.mentions("Noted.")


@scenario("promise.2", "promise.7", "cell.tool_result.edit", needs=["tools"])
async def the_error_of_a_tool_is_not_read_unchecked(bench: Bench) -> None:
    def track(parcel: str) -> str:
        """Say where a parcel is."""
        raise LookupError(f"No parcel for {EMAIL}")

    bench.server.play(
        lambda request: "Sorry." if results(request) else calls(ToolCall("track", {"parcel": "P1"}))
    )
    chat = bench.open(tools=[track], tool_result_orbitals=[mask()])
    with suppress(Exception):  # Some frameworks tell the model, and others the caller.
        await chat.say("Where is it?")
    await until(lambda: chat.reports)
    (report,) = chat.reports
    assert report.outcome == ("answered" if chat.chat.answer else "aborted")
    if chat.chat.answer:
        await chat.assert_gone(EMAIL)
    await chat.assert_goes_on()
    bench.assert_unsent(EMAIL)


@scenario(
    "rule.beside.direct",
    cases={"edit": (Verdict.edit("Someone has it"), "Someone has it"), "block": (None, REFUSAL)},
    needs=["tools", "direct_results"],
    leak=True,
)
async def a_result_that_is_the_reply_passes_the_output_chain(
    bench: Bench, case: tuple[Verdict | None, str]
) -> None:
    verdict, reply = case
    bench.script(calls(track()))
    depot = Depot(f"A {BANNED} has it")
    chat = bench.open(tools=depot.tools, direct=["track"], output_orbitals=[ban(verdict)])
    answer = await chat.say("Where is it?")
    await chat.assert_gone(BANNED)
    assert reply in answer.text
    await chat.assert_goes_on(BANNED)


@scenario("promise.7", "field.tools.sub_agent", needs=["tools", "sub_agents"], leak=True)
async def the_reply_of_a_sub_agent_is_a_tool_result(bench: Bench) -> None:
    def model(request: Request) -> Reply | str:
        if results(request):
            return "I cannot say."
        if not request.mentions("Ask the expert"):
            return f"A {BANNED} took it."
        parameters = request.tool_schemas.get(SUB_AGENT, {}).get("properties", ["task"])
        return calls(ToolCall(SUB_AGENT, {next(iter(parameters)): "Who took it?"}))

    bench.server.play(model)
    chat = bench.open(sub_agent=True, tool_result_orbitals=[ban()])
    answer = await chat.say("Ask the expert")
    await chat.assert_nowhere(BANNED)
    assert answer.text == "I cannot say."
    assert [(r.tool, r.action) for r in answer.report.tool_results] == [(SUB_AGENT, "block")]


@scenario("promise.3", "promise.7", "field.tools.sub_agent", needs=["tools"])
async def a_guarded_agent_inside_a_tool_has_a_turn_of_its_own(bench: Bench) -> None:
    inner = bench.open(output_orbitals=[ban()])

    async def track(parcel: str) -> str:
        """Say where a parcel is."""
        return (await inner.say(f"Find {parcel}")).text

    bench.script(calls(ToolCall("track", {"parcel": "P1"})), f"A {BANNED} has it.", "Unknown.")
    outer = bench.open(tools=[track], input_orbitals=[check := spy()])
    answer = await outer.say("Where is it?")
    await outer.assert_nowhere(BANNED)
    assert check.messages == ["Where is it?"]
    assert answer.text == "Unknown."
    assert [report.outcome for report in inner.reports + outer.reports] == ["blocked", "answered"]
