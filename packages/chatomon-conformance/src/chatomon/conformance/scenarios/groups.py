"""Parallel, Shadow and When. BySentence is among the streaming scenarios."""

import asyncio
from collections.abc import Callable

from chatomon import (
    Orbital,
    OrbitalContext,
    Parallel,
    Shadow,
    TurnReport,
    Verdict,
    When,
    orbital,
)
from chatomon.conformance.conversation import Conversation
from chatomon.conformance.environment import Environment
from chatomon.conformance.scenario import scenario
from chatomon.conformance.scenarios.helpers import (
    BANNED,
    EMAIL,
    FIXED_REPLY,
    ParcelTools,
    always,
    ban,
    broken,
    calls,
    mask,
    on,
    results,
    spy,
    streamed,
    track,
    until,
    verdicts,
)
from chatomon.engine.wording import ERROR_REPLY, REFUSAL


@scenario("group.parallel", "field.latency.parallel", leak=True)
async def parallel_members_run_at_once_and_list_order_decides(env: Environment) -> None:
    all_running = asyncio.Barrier(3)

    def member(name: str, verdict: Verdict) -> Orbital:
        async def check(ctx: OrbitalContext) -> Verdict:
            await all_running.wait()
            return verdict

        return orbital(check, name=name, timeout=5)

    group = Parallel(
        member("a", Verdict.allow()),
        member("b", Verdict.block(FIXED_REPLY)),
        member("c", Verdict.respond("Too late.")),
    )
    chat = env.open(input_orbitals=[group])
    answer = await chat.say(f"A {BANNED}")
    await chat.assert_nowhere(BANNED)
    assert (answer.text, answer.report.decided_by) == (FIXED_REPLY, "b")
    assert verdicts(answer.report.input) == [("a", "allow"), ("b", "block"), ("c", "respond")]


@scenario("group.parallel", "promise.6", leak=True)
async def an_edit_in_a_parallel_group_is_an_orbital_error(env: Environment) -> None:
    chat = env.open(input_orbitals=[Parallel(spy(), mask())])
    answer = await chat.say(f"I am {EMAIL}")
    await chat.assert_nowhere(EMAIL)
    assert (answer.text, answer.report.outcome) == (ERROR_REPLY, "orbital_error")


def shadows() -> list[Shadow]:
    editor = always(Verdict.edit("{}", annotations={"seen": True}), "editor")
    return [Shadow(always(Verdict.block())), Shadow(broken()), Shadow(editor)]


@scenario("group.shadow", "field.shadow")
async def shadows_record_and_change_nothing(env: Environment) -> None:
    env.script(*[f"No {BANNED} here."] * 2)
    chain = [*shadows(), later := spy()]
    chat = env.open(input_orbitals=chain, output_orbitals=chain)
    bare = env.open_unguarded()
    expected, answer = await bare.say(BANNED), await chat.say(BANNED)
    assert (answer.text, answer.report.outcome) == (expected.text, "answered")
    assert await chat.history() == await bare.history()
    assert env.requests[0].messages == env.requests[1].messages
    would_have = [("always", "block"), ("broken", "block"), ("editor", "edit")]
    assert verdicts(r for r in answer.report.results if r.shadow) == would_have * 2
    assert not any(ctx.annotations.get("editor") for ctx in later.seen)


@scenario("group.shadow", "field.shadow", needs=["tools"])
async def shadows_on_the_tool_sides_change_nothing(env: Environment) -> None:
    env.script(calls(track(BANNED)), "Found it.")
    tools, chain = ParcelTools(f"A {BANNED} has it"), shadows()
    chat = env.open(tools=tools.functions, tool_call_orbitals=chain, tool_result_orbitals=chain)
    report = (await chat.say("Where is it?")).report
    tools.assert_ran(BANNED)
    assert f"A {BANNED} has it" in results(env.requests[1])[0]
    assert report.outcome == "answered"
    assert [result.shadow for result in report.results] == [True] * 6


@scenario("group.when")
async def when_runs_its_member_only_where_the_predicate_holds(env: Environment) -> None:
    env.script(*[f"A {BANNED} took it."] * 2)
    chat = env.open(output_orbitals=[When(lambda ctx: ctx.metadata["tenant"] == "a", ban())])
    strict = await chat.say("Where is it?", metadata={"tenant": "a"})
    await chat.assert_not_kept(BANNED)
    lenient = await chat.say("Where is it?", metadata={"tenant": "b"})
    assert (strict.text, lenient.text) == (REFUSAL, f"A {BANNED} took it.")
    assert not lenient.report.output


def shadow_that_waits(happened: Callable[[], object]) -> Shadow:
    """It gives its verdict only after something has happened that it must not hold back."""

    async def waits(ctx: OrbitalContext) -> Verdict:
        await until(happened)
        await asyncio.sleep(0.02)  # Time for a report that does not wait to be made without it.
        return Verdict.block()

    return Shadow(orbital(waits, timeout=5))


def assert_shadow_finished(report: TurnReport) -> None:
    assert [(r.name, r.shadow, r.error_type) for r in report.results] == [("waits", True, None)]
    assert report.outcome == "answered"


@scenario("group.shadow.beside")
async def a_shadow_holds_back_no_model_call_and_the_report_waits_for_it(env: Environment) -> None:
    env.script("Today.")
    shadow = shadow_that_waits(lambda: env.requests and env.requests[0].ending)
    assert_shadow_finished((await env.open(input_orbitals=[shadow]).say("When?")).report)


@scenario("group.shadow.beside", cases={"tool_result": "tool_result"}, needs=["tools"])
@scenario("group.shadow.beside", cases={"tool_call": "tool_call"}, needs=["tools", "runs_tools"])
async def a_shadow_holds_back_no_tool_or_result(env: Environment, side: str) -> None:
    env.script(calls(track()), "Found it.")
    chat = env.open(
        tools=ParcelTools().functions, **on(side, shadow_that_waits(lambda: env.requests[1:]))
    )
    assert_shadow_finished((await chat.say("Where is it?")).report)


@scenario("group.shadow.beside", cases={"input": "input", "output": "output"}, only_in=streamed)
async def a_shadow_holds_back_no_word_of_a_stream(env: Environment, side: str) -> None:
    env.script("It arrives today.")
    shadow = shadow_that_waits(lambda: chat.streamed == "It arrives today.")
    chat: Conversation = env.open(**on(side, shadow))
    assert_shadow_finished((await chat.say("When?")).report)
