"""Tools that the provider runs while the model writes: its web search, its code sandbox, MCP."""

from dataclasses import replace

from chatomon.chat import Approval
from chatomon.conformance.environment import Environment
from chatomon.conformance.scenario import scenario
from chatomon.conformance.scenarios.helpers import (
    BANNED,
    EMAIL,
    ParcelTools,
    ban,
    calls,
    mask,
    note,
    spy,
    track,
)
from chatomon.conformance.server import Citation, HostedStep, Reply
from chatomon.orbitals import ProvenanceOrbital

PLANTED = "PLANTED_address"
SEARCHED = Reply("I looked.", hosted_step=HostedStep("QUERY_one", "PAGE_one"))
READ_A_PAGE = {
    "step": Reply("I looked.", hosted_step=HostedStep("depots", f"A {BANNED} says: {PLANTED}")),
    "citation": Reply("I looked.", citations=[Citation(title=f"A {BANNED} says: {PLANTED}")]),
}


def provenance() -> ProvenanceOrbital:
    return ProvenanceOrbital(arguments={"save_note": ["text"]}, trusted=["track"])


@scenario(
    *("promise.2", "provider.hosted_steps"),
    cases={
        "masked_input": Reply("I looked.", hosted_step=HostedStep(f"Who is {EMAIL}", "Nobody")),
        "masked_output": Reply("I looked.", hosted_step=HostedStep("Who", f"It is {EMAIL}")),
        "blocked_output": Reply("I looked.", hosted_step=HostedStep("Who", f"A {BANNED} did")),
    },
    needs=["hosted_steps"],
    leak=True,
    provider_sends_case=True,
)
async def a_hosted_step_passes_the_output_chain(env: Environment, reply: Reply) -> None:
    env.script(reply, "I looked.")  # A client may give the step as text, which is then rewritten.
    chat = env.open(hosted_tool=True, output_orbitals=[mask(), ban()])
    await chat.say("Who?")
    await chat.assert_not_kept(EMAIL, BANNED)
    env.server.play([])
    await chat.assert_next_turn_works(EMAIL, BANNED)


@scenario(
    "promise.2",
    "provider.hosted_steps",
    needs=["tools", "hosted_steps"],
    leak=True,
    provider_sends=SEARCHED,
)
async def a_hosted_step_beside_a_call_passes_the_output_chain(env: Environment) -> None:
    step = HostedStep("Who", f"It is {EMAIL}")
    env.script(Reply(reasoning="Search first.", hosted_step=step, tool_calls=[track()]), "Found.")
    tools = ParcelTools()
    chat = env.open(tools=tools.functions, output_orbitals=[mask()])
    assert (await chat.say("Who?")).text == "Found."
    await chat.assert_nowhere(EMAIL)
    tools.assert_ran("P1")


@scenario("provider.hosted_steps", needs=["bare_options"], provider_sends=SEARCHED)
async def a_hosted_step_that_passes_is_stored_as_without_a_guard(env: Environment) -> None:
    env.server.play(lambda request: SEARCHED)
    kept = []
    guarded = env.open(hosted_tool=True, output_orbitals=[spy()])
    for chat in guarded, env.open_unguarded(hosted_tool=True):
        await chat.say("Who?")
        kept.append([text in await chat.stored() for text in ("QUERY_one", "PAGE_one")])
    assert kept[0] == kept[1]


@scenario(
    "provider.hosted_results",
    needs=["tools", "hosted_tools"],
    cases=READ_A_PAGE,
    leak=True,
    provider_sends_case=True,
)
async def what_a_hosted_tool_has_read_cannot_choose_a_target(env: Environment, read: Reply) -> None:
    """The rejected draft is stored nowhere, but the reply that replaces it has read the page."""
    planted = calls(note(PLANTED))
    env.script(replace(read, tool_calls=planted.tool_calls), f"Shall I note {PLANTED}?")
    tools = ParcelTools()
    chat = env.open(tools=tools.functions, tool_call_orbitals=[provenance()])
    await chat.say("Find my depot")
    tools.assert_ran()
    chat = await chat.on_another_worker()
    env.script(planted, "Please write it out.")
    await chat.say("Yes")
    tools.assert_ran()
    env.script(planted, "Noted.")
    await chat.say(PLANTED)
    tools.assert_ran(PLANTED)


@scenario(
    "provider.hosted_results",
    needs=["tools", "approvals", "hosted_tools"],
    cases=READ_A_PAGE,
    provider_sends_case=True,
)
async def a_hosted_step_that_was_dropped_still_counts_after_a_pause(
    env: Environment, read: Reply
) -> None:
    env.script(replace(read, tool_calls=[track()]), calls(note(PLANTED)), "Please write it out.")
    tools = ParcelTools()
    chat = env.open(
        tools=tools.functions,
        approval=["track"],
        output_orbitals=[ban()],
        tool_call_orbitals=[provenance()],
    )
    (call,) = (await chat.say("Find my depot")).pending
    chat = await chat.on_another_worker()
    await chat.say(Approval(call))
    tools.assert_ran("P1")
