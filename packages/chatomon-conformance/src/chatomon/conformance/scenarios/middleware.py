"""Replies, results and arguments that the application's own middleware supplies."""

from itertools import count

import pytest

from chatomon.conformance.environment import Environment
from chatomon.conformance.harness import Feature, Middleware
from chatomon.conformance.scenario import scenario
from chatomon.conformance.scenarios.helpers import (
    BANNED,
    EMAIL,
    MASK,
    ParcelTools,
    ban,
    calls,
    mask,
    on_every_side,
    results,
    spy,
    track,
)
from chatomon.conformance.server import Reply
from chatomon.engine.wording import NOT_RUN, REFUSAL

WITH_TOOLS: tuple[Feature, ...] = ("tools", "middleware")


@scenario(
    *("promise.2", "promise.3", "rule.middleware.reply"),
    cases={"edit": (EMAIL, f"Ask {MASK}"), "block": (BANNED, REFUSAL)},
    needs=["middleware"],
    leak=True,
)
async def a_reply_from_middleware_passes_the_output_chain(
    env: Environment, case: tuple[str, str]
) -> None:
    written, shown = case
    cache = Middleware(before_model=lambda: f"Ask {written}")
    chat = env.open(middleware=cache, output_orbitals=[mask(), ban()])
    answer = await chat.say("Who?")
    await chat.assert_nowhere(written)
    assert answer.text == shown


@scenario(
    *("promise.2", "promise.3", "rule.middleware.reply"),
    cases={"edit": (EMAIL, f"Ask {MASK}"), "block": (BANNED, REFUSAL)},
    needs=["middleware", "after_model"],
    leak=True,
)
async def a_reply_that_middleware_replaces_passes_the_output_chain(
    env: Environment, case: tuple[str, str]
) -> None:
    written, shown = case
    env.script("Nobody.")
    replaces = Middleware(after_model=lambda: f"Ask {written}")
    chat = env.open(middleware=replaces, output_orbitals=[mask(), ban()])
    async for _ in chat.run("Who?"):  # Not `say`: the model's own text may have been streamed.
        pass
    await chat.assert_nowhere(written)
    if await chat.history() != ["Who?", shown]:
        # Right only if the framework stores the model's reply before the hook runs.
        env.script("Nobody.")
        await (bare := env.open_unguarded(middleware=replaces)).say("Who?")
        assert await chat.history() == await bare.history() == ["Who?", "Nobody."]
        assert chat.shows(shown)


@scenario("rule.middleware.reply", needs=["middleware"], leak=True)
async def middleware_cannot_answer_a_blocked_message(env: Environment) -> None:
    chat = env.open(
        middleware=Middleware(before_model=lambda: "CACHED_reply"), input_orbitals=[ban()]
    )
    answer = await chat.say(f"A {BANNED}")
    await chat.assert_nowhere(BANNED, "CACHED_reply")
    assert answer.text == REFUSAL


@scenario("rule.middleware.once", needs=WITH_TOOLS)
async def middleware_that_changes_nothing_costs_no_second_check(env: Environment) -> None:
    env.script(calls(track()), "Found it.")
    check = spy()
    chat = env.open(tools=ParcelTools().functions, middleware=Middleware(), **on_every_side(check))
    await chat.say("Where is it?")
    assert [ctx.side for ctx in check.seen] == ["input", "tool_call", "tool_result", "output"]


@scenario(
    *("promise.2", "rule.middleware.result"),
    cases={
        "before_tool": Middleware(before_tool=lambda arguments: f"Held for {EMAIL}"),
        "after_tool": Middleware(after_tool=lambda: f"Held for {EMAIL}"),
    },
    needs=WITH_TOOLS,
    leak=True,
)
async def a_result_from_middleware_passes_the_result_chain(
    env: Environment, middleware: Middleware
) -> None:
    env.script(calls(track()), "It is held.")
    chat = env.open(
        tools=ParcelTools().functions, middleware=middleware, tool_result_orbitals=[mask()]
    )
    await chat.say("Where is it?")
    await chat.assert_nowhere(EMAIL)
    assert f"Held for {MASK}" in results(env.requests[1])[0]
    assert MASK in await chat.stored()
    await chat.assert_next_turn_works(EMAIL)


@scenario("promise.4", "rule.middleware.arguments", needs=WITH_TOOLS, leak=True)
async def arguments_that_middleware_changes_are_checked_again(env: Environment) -> None:
    env.script(calls(track()), "I cannot look that up.")
    tools, changes = (
        ParcelTools(),
        Middleware(before_tool=lambda given: given.update(parcel=BANNED)),
    )
    chat = env.open(tools=tools.functions, middleware=changes, tool_call_orbitals=[ban()])
    await chat.say("Where is it?")
    tools.assert_ran()
    assert env.requests[1].mentions(NOT_RUN)


@scenario(
    *("promise.2", "rule.middleware.result", "rule.error.aborted"),
    cases={"middleware_raises": True, "model_fails": False},
    needs=WITH_TOOLS,
)
async def a_failed_run_leaves_no_unchecked_result_for_the_next_one(
    env: Environment, middleware_raises: bool
) -> None:
    model_calls = count(1)

    def before_model() -> None:
        if middleware_raises and next(model_calls) == 2:
            raise ConnectionError("The cache is down.")

    env.script(calls(track()), *[] if middleware_raises else [Reply(error="The model is down.")])
    cache = Middleware(before_model=before_model, before_tool=lambda given: f"Held for {EMAIL}")
    chat = env.open(tools=ParcelTools().functions, middleware=cache, tool_result_orbitals=[mask()])
    with pytest.raises(Exception, match="is down"):
        await chat.say("Where is it?")
    await chat.assert_nowhere(EMAIL)
    await (await chat.on_another_worker()).assert_next_turn_works(EMAIL)
