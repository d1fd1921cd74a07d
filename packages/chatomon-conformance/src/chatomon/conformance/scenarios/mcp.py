"""The results of a real MCP server. `mcp_server.TOOLS` has the form of each tool's result."""

import base64
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from chatomon import Verdict
from chatomon.conformance.conversation import Conversation
from chatomon.conformance.environment import Environment
from chatomon.conformance.harness import Mode
from chatomon.conformance.scenario import scenario
from chatomon.conformance.scenarios.helpers import (
    EMAIL,
    MASK,
    always,
    calls,
    mask,
    results,
    until,
)
from chatomon.conformance.scenarios.personal_data import placeholders
from chatomon.conformance.scenarios.unchanged import assert_same_as_bare
from chatomon.conformance.server import Reply, Request, ToolCall
from chatomon.engine.wording import RESULT_WITHHELD
from chatomon.orbitals import PIIOrbital
from chatomon.vault import MemoryVault

TEXT = f"Held for {EMAIL}"
"""What each tool returns when a call gives it no text."""
FORMS = {
    "text": ["text"],
    "structured": [
        *("structured", "structured_beside_summary", "structured_only", "text_beside_structured")
    ],
    "resources": ["resource", "resource_link"],
    "app": ["app"],
}
"""Every framework sends the text of the first tool in each list to the model."""
ALL_FORMS = [name for names in FORMS.values() for name in names]


def can_reach_server(mode: Mode) -> bool:
    """An MCP connection belongs to the event loop that opened it."""
    return not mode.sync or mode.reaches_mcp


mcp_scenario = partial(scenario, needs=["tools", "mcp"], only_in=can_reach_server)


def calling(names: Sequence[str]) -> Callable[[Request], Reply | str]:
    return lambda request: "Done." if results(request) else calls(*map(ToolCall, names))


async def open_with_mcp(env: Environment, **options: Any) -> Conversation:
    return env.open(mcp_tools=await env.harness.shared_mcp.tools(TEXT), **options)


@mcp_scenario("promise.2", "provider.mcp", cases=FORMS, leak=True)
async def a_value_is_masked_in_every_part_of_a_result(env: Environment, names: list[str]) -> None:
    env.server.play(calling(names))
    chat = await open_with_mcp(env, tool_result_orbitals=[mask()])
    answer = await chat.say("Whose is it?")
    await chat.assert_nowhere(EMAIL)
    assert answer.text == "Done."
    assert any(f"Held for {MASK}" in result for result in results(env.requests[1]))
    assert not env.requests[1].mentions(RESULT_WITHHELD)
    await chat.assert_next_turn_works(EMAIL)


@mcp_scenario("promise.2", "provider.mcp", leak=True)
async def every_part_of_a_withheld_result_goes(env: Environment) -> None:
    names = [*ALL_FORMS, "blob_resource"]
    env.server.play(calling(names))
    chat = await open_with_mcp(env, tool_result_orbitals=[always(Verdict.block())])
    await chat.say("Whose is it?")
    await chat.assert_nowhere(EMAIL, base64.b64encode(TEXT.encode()).decode()[:-4])
    assert sum(RESULT_WITHHELD in result for result in results(env.requests[1])) == len(names)


@mcp_scenario(
    *("promise.2", "provider.mcp", "rule.calls.error"),
    cases={"result": "error", "protocol": "protocol_error"},
)
async def the_error_of_a_server_is_checked_like_a_result(env: Environment, name: str) -> None:
    env.server.play(calling([name]))
    chat = await open_with_mcp(env, tool_result_orbitals=[check := mask()])
    with suppress(Exception):  # Some frameworks tell the model of the error, and others raise it.
        await chat.say("Whose is it?")
    await until(lambda: chat.reports)
    env.assert_not_sent(EMAIL)
    # The MCP client traces a protocol error inside the tool, before any check can see it.
    env.assert_not_logged(EMAIL, besides="MCP send tools/call protocol_error")
    await chat.assert_not_stored(EMAIL)
    assert check.seen, "The error did not pass the chain."
    await chat.assert_next_turn_works(EMAIL)


@mcp_scenario("promise.1", "promise.2", "provider.mcp", "field.vault.tool")
async def a_server_gets_the_real_value_and_the_model_never_does(env: Environment) -> None:
    names = ["length", "text", "app"]

    def model(request: Request) -> Reply | str:
        if results(request):
            return "Done."
        return calls(*(ToolCall(name, {"text": placeholders(request)[0]}) for name in names))

    env.server.play(model)
    address = "someone.with.a.long.address@example.org"
    pii = PIIOrbital(vault=MemoryVault(), reveal={name: ["text"] for name in names})
    chat = await open_with_mcp(env, input_orbitals=[pii])
    await chat.say(f"Write to {address}")
    await chat.assert_only_tools_got(address, "text")
    (placeholder,) = placeholders(env.requests[0])
    read = results(env.requests[1])
    assert sum(f"{len(address)} characters" in result for result in read) == 1
    assert sum(placeholder in result for result in read) == 2


@mcp_scenario("provider.mcp", "same_as_bare")
async def results_that_pass_reach_the_model_as_without_a_guard(env: Environment) -> None:
    script = [*(calls(ToolCall(name)) for name in ALL_FORMS), Reply("Done.")]
    tools = await env.harness.shared_mcp.tools(TEXT)
    await assert_same_as_bare(env, script, ["Whose is it?"], mcp_tools=tools)
