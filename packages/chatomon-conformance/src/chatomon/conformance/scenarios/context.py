"""What an orbital is told of the agent's instructions and of earlier turns."""

import re

from chatomon import Verdict
from chatomon.conformance.environment import Environment
from chatomon.conformance.scenario import scenario
from chatomon.conformance.scenarios.helpers import (
    EMAIL,
    GUIDANCE,
    MASK,
    ParcelTools,
    always,
    calls,
    mask,
    note,
    on_every_side,
    spy,
    track,
)
from chatomon.schemas import SIDES


@scenario("context.instructions")
async def orbitals_see_the_instructions_without_the_guidance(env: Environment) -> None:
    env.script("Today.")
    check = spy()
    chat = env.open(
        instructions="ATOM_instructions",
        input_orbitals=[always(Verdict.allow(GUIDANCE)), check],
        output_orbitals=[check],
    )
    await chat.say("When?")
    assert [ctx.instructions for ctx in check.seen] == ["ATOM_instructions"] * 2


@scenario("context.instructions", needs=["from_agent", "tools"])
async def orbitals_see_the_instructions_of_an_existing_agent_too(env: Environment) -> None:
    env.script(calls(track()), "Found it.")
    check = spy()
    chat = env.open(
        from_agent="OWN_instructions",
        instructions="ATOM_instructions",
        tools=ParcelTools().functions,
        **on_every_side(check),
    )
    await chat.say("Where is it?")
    seen = [re.findall(r"\w+_instructions", ctx.instructions or "") for ctx in check.seen]
    assert seen == [["OWN_instructions", "ATOM_instructions"]] * len(SIDES)


@scenario("context.earlier_tool_results", needs=["tools"])
async def orbitals_see_the_tool_results_of_earlier_turns_as_stored(env: Environment) -> None:
    env.script(calls(track()), "It is held.", calls(note("Ring twice")), "Saved.")
    check = spy()
    chat = env.open(
        tools=ParcelTools(f"Held for {EMAIL}").functions,
        input_orbitals=[check],
        tool_call_orbitals=[check],
        tool_result_orbitals=[mask()],
        output_orbitals=[check],
    )
    await chat.say("Where is it?")
    await (await chat.on_another_worker()).say("Leave a note")
    new = [ctx for ctx in check.seen if not ctx.replayed]
    assert [len(ctx.earlier_tool_results) for ctx in new] == [0, 0, 0, 1, 1, 1]
    (earlier,) = check.seen[-1].earlier_tool_results
    assert (earlier.name, earlier.call.arguments) == ("track", {"parcel": "P1"})
    assert f"Held for {MASK}" in earlier.content
    assert [result.name for result in check.seen[-1].tool_results] == ["save_note"]
