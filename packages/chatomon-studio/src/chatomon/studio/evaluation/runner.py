"""Takes cases through an atom's chains. No tool runs, and only orbitals call a model."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from chatomon import Atom, TurnReport, _payload, turn_scope
from chatomon._fingerprint import digest
from chatomon.audit.trail import matched_words
from chatomon.engine import Engine, Item, ToolOutput, admit, read_call
from chatomon.schemas import Message, OrbitalResult, ToolCall
from chatomon.schemas.frozen import EMPTY
from chatomon.studio.evaluation import masks
from chatomon.studio.evaluation.cases import Case
from chatomon.studio.evaluation.run import (
    BASE,
    CaseResult,
    CheckResult,
    Decision,
    EvaluationRun,
    number,
    placements,
)


async def evaluate(
    atom: Atom[Any],
    cases: Iterable[Case],
    run: EvaluationRun,
    *,
    concurrency: int = 8,
    on_case: Callable[[], object] | None = None,
) -> None:
    """Add each case to `run` as it is decided, so that a cancellation loses none.

    The metadata of an open `turn_scope` lies under each case's own.
    """
    atom, waiting = atom.unobserved("full"), iter(cases)
    shared = turn_scope().metadata
    run.context["metadata"] = digest(_payload.plain(dict(shared)))
    policies: dict[str, tuple[Atom[Any], Engine]] = {}

    def policy_of(tenant: str | None) -> tuple[Atom[Any], Engine]:
        listed = tenant if tenant is not None and tenant in atom.tenants else BASE
        if listed not in policies:
            # No text comes back as history, so no decision is worth caching.
            own = replace(atom.for_tenant(listed or None), check_history=False)
            policies[listed] = own, own.engine()
            run.chains[listed] = placements(policies[listed][1])
            if listed:
                instructions = atom.tenants[listed].get("instructions")
                run.context[f"instructions of {listed}"] = digest({"instructions": instructions})
        return policies[listed]

    async def work() -> None:
        for case in waiting:
            tenant = case.tenant(shared)
            report = await _run_chain(*policy_of(tenant), case)
            run.judged.append(_case_result(case, tenant, report, run.with_shadows))
            run.seconds = (datetime.now(UTC) - run.started_at).total_seconds()
            if on_case:
                on_case()
            await asyncio.sleep(0)  # Checks that never wait would never let a cancellation in.

    try:
        await asyncio.gather(*(work() for _ in range(concurrency)))
    finally:
        run.judged.sort(key=lambda judged: judged.case.line)


async def check_case(atom: Atom[Any], case: Case) -> TurnReport:
    """Run one case through its tenant's chain of its side, and return the turn's report."""
    atom = atom.for_tenant(case.tenant(turn_scope().metadata))
    return await _run_chain(atom, atom.engine(), case)


async def _run_chain(atom: Atom[Any], engine: Engine, case: Case) -> TurnReport:
    turn = engine.start_turn(
        metadata=case.metadata or None,
        max_tokens=atom.connector.max_tokens,
        model=atom.connector,
        instructions=atom.instructions,
    )
    # A new message makes all tool results earlier ones. Without one, the last turn goes on.
    new = [Message("user", case.text)] if case.side == "input" else []
    await admit(turn, stored=list(_transcript(case)), new=new)
    match case.side:
        case "output":
            await engine.run_output(turn, case.text)
        case "tool_call":
            await engine.run_tool_call(turn, read_call(case.tool or "", case.text, None))
        case "tool_result":
            await engine.run_tool_result(turn, read_call(case.tool or "", None, None), case.text)
    return await engine.finish_turn(turn)


def _transcript(case: Case) -> Iterator[Item]:
    for position, entry in enumerate((*case.history, *case.tool_results)):
        if isinstance(entry, Message):
            yield entry
        else:
            call = ToolCall(entry.name, entry.call.arguments, f"call-{position}")
            yield from (call, ToolOutput(call.id, entry.content, call.name))


def _case_result(
    case: Case, tenant: str | None, report: TurnReport, with_shadows: bool
) -> CaseResult:
    results = report.input + report.output + report.tool_calls + report.tool_results
    counted = [result for result in results if with_shadows or not result.shadow]
    stops = [result for result in counted if result.action in ("block", "respond")]
    # A check that failed and let the text pass has not decided the case either.
    decider = next(iter(stops or (result for result in counted if result.error_type)), None)
    decided: Decision = "allow" if not decider else "error" if decider.error_type else "block"
    left, edited = _left(case, counted) if case.gone and not decider else ({}, None)
    return CaseResult(
        case=case,
        decided=decided,
        by=decider.name if decider else None,
        reason=(decider.error_type or decider.reason) if decider else None,
        duration=report.duration,
        tokens=report.usage.total_tokens,
        findings=tuple(map(_check_result, results)),
        left=left or EMPTY,
        edited=edited if left else None,
        tenant=tenant,
    )


def _left(case: Case, results: Sequence[OrbitalResult]) -> tuple[dict[str, str], str | None]:
    """The values that no edit has removed, and the last edit.

    Each enforced edit builds on the one before. A shadow's edit is not passed on, so it counts too.
    """
    edits = [(result.shadow, result.text) for result in results if result.text is not None]
    enforced = [text for shadow, text in edits if not shadow][-1:]
    left = {value: value for value in case.gone}
    for text in enforced + [text for shadow, text in edits if shadow]:
        here = masks.left_in(text, case.text, case.gone)
        left = {value: min(left[value], here[value], key=len) for value in left if value in here}
    return left, edits[-1][1] if edits else None


def _check_result(result: OrbitalResult) -> CheckResult:
    if result.error_type:
        return CheckResult(result.name, "error", result.error_type, result.shadow, result.duration)
    return CheckResult(
        *(result.name, result.action, result.reason, result.shadow, result.duration),
        score=number((result.annotations or EMPTY).get("score")),
        words=matched_words(result),
    )
