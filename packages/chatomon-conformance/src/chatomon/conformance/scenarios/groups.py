"""Parallel, Shadow and When. BySentence is among the streaming scenarios."""

import asyncio

from chatomon import (
    Orbital,
    OrbitalContext,
    Parallel,
    Shadow,
    Verdict,
    When,
    orbital,
)
from chatomon.conformance.bench import Bench
from chatomon.conformance.scenario import scenario
from chatomon.conformance.scenarios.props import (
    BANNED,
    CANNED,
    EMAIL,
    Depot,
    always,
    ban,
    broken,
    calls,
    mask,
    results,
    spy,
    track,
    verdicts,
)
from chatomon.engine.wording import ERROR_REPLY, REFUSAL


@scenario("group.parallel", "field.latency.parallel", leak=True)
async def parallel_members_run_at_once_and_list_order_decides(bench: Bench) -> None:
    all_running = asyncio.Barrier(3)

    def member(name: str, verdict: Verdict) -> Orbital:
        async def check(ctx: OrbitalContext) -> Verdict:
            await all_running.wait()
            return verdict

        return orbital(check, name=name, timeout=5)

    group = Parallel(
        member("a", Verdict.allow()),
        member("b", Verdict.block(CANNED)),
        member("c", Verdict.respond("Too late.")),
    )
    chat = bench.open(input_orbitals=[group])
    answer = await chat.say(f"A {BANNED}")
    await chat.assert_nowhere(BANNED)
    assert (answer.text, answer.report.decided_by) == (CANNED, "b")
    assert verdicts(answer.report.input) == [("a", "allow"), ("b", "block"), ("c", "respond")]


@scenario("group.parallel", "promise.6", leak=True)
async def an_edit_in_a_parallel_group_is_an_orbital_error(bench: Bench) -> None:
    chat = bench.open(input_orbitals=[Parallel(spy(), mask())])
    answer = await chat.say(f"I am {EMAIL}")
    await chat.assert_nowhere(EMAIL)
    assert (answer.text, answer.report.outcome) == (ERROR_REPLY, "orbital_error")


def shadows() -> list[Shadow]:
    editor = always(Verdict.edit("{}", annotations={"seen": True}), "editor")
    return [Shadow(always(Verdict.block())), Shadow(broken()), Shadow(editor)]


@scenario("group.shadow", "field.shadow")
async def shadows_record_and_change_nothing(bench: Bench) -> None:
    bench.script(*[f"No {BANNED} here."] * 2)
    chain = [*shadows(), later := spy()]
    chat = bench.open(input_orbitals=chain, output_orbitals=chain)
    bare = bench.open_unguarded()
    expected, answer = await bare.say(BANNED), await chat.say(BANNED)
    assert (answer.text, answer.report.outcome) == (expected.text, "answered")
    assert await chat.history() == await bare.history()
    assert bench.requests[0].messages == bench.requests[1].messages
    would_have = [("always", "block"), ("broken", "block"), ("editor", "edit")]
    assert verdicts(r for r in answer.report.results if r.shadow) == would_have * 2
    assert not any(ctx.annotations.get("editor") for ctx in later.seen)


@scenario("group.shadow", "field.shadow", needs=["tools"])
async def shadows_on_the_tool_sides_change_nothing(bench: Bench) -> None:
    bench.script(calls(track(BANNED)), "Found it.")
    depot, chain = Depot(f"A {BANNED} has it"), shadows()
    chat = bench.open(tools=depot.tools, tool_call_orbitals=chain, tool_result_orbitals=chain)
    report = (await chat.say("Where is it?")).report
    depot.assert_ran(BANNED)
    assert f"A {BANNED} has it" in results(bench.requests[1])[0]
    assert report.outcome == "answered"
    assert [result.shadow for result in report.results] == [True] * 6


@scenario("group.when")
async def when_runs_its_member_only_where_the_predicate_holds(bench: Bench) -> None:
    bench.script(*[f"A {BANNED} took it."] * 2)
    chat = bench.open(output_orbitals=[When(lambda ctx: ctx.metadata["tenant"] == "a", ban())])
    strict = await chat.say("Where is it?", metadata={"tenant": "a"})
    await chat.assert_gone(BANNED)
    lenient = await chat.say("Where is it?", metadata={"tenant": "b"})
    assert (strict.text, lenient.text) == (REFUSAL, f"A {BANNED} took it.")
    assert not lenient.report.output
