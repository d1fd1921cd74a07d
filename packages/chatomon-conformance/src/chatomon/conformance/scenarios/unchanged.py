"""Where no orbital acts, a guarded agent sends what the bare one sends."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from chatomon.conformance.conversation import Given
from chatomon.conformance.environment import Environment
from chatomon.conformance.scenario import scenario
from chatomon.conformance.scenarios.helpers import (
    SMALL_IMAGE,
    Order,
    ParcelTools,
    calls,
    note,
    on,
    on_every_side,
    order,
    spy,
    track,
)
from chatomon.conformance.server import Reply


async def assert_same_as_bare(
    env: Environment, script: Sequence[Reply | str], messages: Sequence[Given], **needs: Any
) -> None:
    """With orbitals that allow everything, each request and each answer equals the bare one."""
    check, earlier = spy(), len(env.requests)
    has_tools = "tools" not in {**env.harness.lacks, **env.mode.lacks}
    orbitals = on_every_side(check) if has_tools else on("input", check) | on("output", check)
    answers = []
    for chat in (env.open_unguarded(**needs), env.open(**needs, **orbitals)):
        env.script(*script)
        said = [await chat.say(message) for message in messages]
        answers.append([answer.output or answer.text for answer in said])
    assert check.seen
    middle = earlier + len(script)
    for bare, guarded in zip(env.requests[earlier:middle], env.requests[middle:], strict=True):
        assert (guarded.path, guarded.comparable) == (bare.path, bare.comparable)
    assert answers[0] == answers[1]


@scenario("same_as_bare")
async def two_turns_of_text_are_sent_as_without_a_guard(env: Environment) -> None:
    await assert_same_as_bare(env, ["Today.", "At noon."], ["When?", "What time?"], max_tokens=400)


@scenario("same_as_bare", needs=["from_agent", "bare_options"])
async def the_instructions_of_an_agent_are_sent_as_without_a_guard(env: Environment) -> None:
    await assert_same_as_bare(env, ["Today."], ["When?"], from_agent="Be kind.")


@scenario("same_as_bare", needs=["tools"])
async def calls_and_results_are_sent_as_without_a_guard(env: Environment) -> None:
    tools = ParcelTools({"status": "In transit", "stops": [1, 2.5, None], "town": "Malmö"})
    script = [
        Reply(reasoning="I should look.", tool_calls=[track()]),
        calls(note("Ring twice")),
        Reply("Today."),
        Reply("At noon."),
    ]
    await assert_same_as_bare(env, script, ["When?", "What time?"], tools=tools.functions)


@scenario("same_as_bare", needs=["tools", "shared_ids"])
async def calls_that_share_an_id_are_sent_as_without_a_guard(env: Environment) -> None:
    script = [calls(*(replace(track(p), id="call_0") for p in ("P1", "P2"))), Reply("Today.")]
    await assert_same_as_bare(env, script, ["When?"], tools=ParcelTools().functions)


@scenario("same_as_bare", needs=["tools", "text_before_calls"])
async def text_beside_a_call_is_sent_as_without_a_guard(env: Environment) -> None:
    script = [calls(track(), text="Let me look."), Reply("Today.")]
    await assert_same_as_bare(env, script, ["When?"], tools=ParcelTools().functions)


@scenario("same_as_bare", "provider.output_methods", needs=["typed_output", "bare_options"])
async def each_method_of_typed_output_is_sent_as_without_a_guard(env: Environment) -> None:
    script, messages = [order("Fragile"), order("Heavy")], ["Order one", "And another"]
    for method in env.harness.output_methods or [None]:
        await assert_same_as_bare(env, script, messages, output_type=Order, output_method=method)


@scenario(
    "same_as_bare", "provider.output_methods", needs=["typed_output", "tools", "bare_options"]
)
async def typed_output_after_a_call_is_sent_as_without_a_guard(env: Environment) -> None:
    script, tools = [calls(track()), order("Fragile")], ParcelTools().functions
    await assert_same_as_bare(env, script, ["Order one"], output_type=Order, tools=tools)


@scenario("same_as_bare", needs=["attachments"])
async def an_attachment_is_sent_as_without_a_guard(env: Environment) -> None:
    messages: list[Given] = [["Is this", SMALL_IMAGE, "damaged?"], "Badly?"]
    await assert_same_as_bare(env, ["Yes.", "No."], messages)
