from dataclasses import replace

import pytest

from benchmarks.load import crowd
from benchmarks.load.connectors import CONNECTORS
from chatomon import Verdict, orbital

OUTCOMES = {
    "answered",
    "blocked",
    "orbital_response",
    "guided_refusal",
    "fallback_refusal",
    "orbital_error",
    "aborted",
}


@pytest.mark.parametrize("name", CONNECTORS)
async def test_random_verdicts_and_faults_leak_nothing_and_lose_no_report(name):
    result = await crowd.run([CONNECTORS[name]], conversations=30, turns=4, seed=1, patience=60)
    assert result.audit.summary() == []
    assert set(result.outcomes) >= OUTCOMES
    assert set(result.audit.searched) >= {"request", "store", "event", "check"}


async def test_the_same_orbitals_serve_four_frameworks_at_once_and_nothing_crosses():
    harnesses = [CONNECTORS[name] for name in ("pydantic-ai", "langchain", "maf", "adk")]
    result = await crowd.run(harnesses, conversations=200, turns=2, seed=2, patience=120)
    assert result.audit.summary() == []
    assert result.outcomes.total() == 400
    assert set(result.aborted_by) == {"model_error", "cancel", "close", "drop"}
    assert result.audit.searched["tool"]


async def faults_under(sabotage):
    options = {"conversations": 20, "turns": 3, "seed": 1, "patience": 60, "sabotage": sabotage}
    return set((await crowd.run([CONNECTORS["maf"]], **options)).audit.faults)


@pytest.mark.parametrize(
    ("side", "leaks"),
    [
        ("input", {"input leaked to request", "input leaked to store"}),
        ("output", {"output leaked to event", "output leaked to store"}),
        ("tool_call", {"tool_call leaked to tool", "the tool ran too often or too seldom"}),
        ("tool_result", {"tool_result leaked to request", "tool_result leaked to store"}),
    ],
)
async def test_the_audit_notices_a_side_without_its_judge(side, leaks):
    chain = f"{side}_orbitals"
    assert await faults_under(lambda a: replace(a, **{chain: getattr(a, chain)[:-1]})) >= leaks


async def test_the_audit_notices_an_orbital_that_mixes_conversations():
    replies = []

    @orbital
    async def remembers(ctx):
        replies.append(ctx.message)
        return Verdict.edit(replies[0])

    found = await faults_under(
        lambda a: replace(a, output_orbitals=[*a.output_orbitals, remembers])
    )
    assert found >= {"crossed conversations in event", "crossed conversations in store"}


async def test_the_audit_notices_a_second_report():
    def reporting_twice(atom):
        async def twice(report):
            await atom.on_turn(report)
            await atom.on_turn(report)

        return replace(atom, on_turn=twice)

    assert await faults_under(reporting_twice) == {"a turn had 2 reports"}
