"""Takes cases through an atom's chains. No tool runs, and only orbitals call a model.

Each case has an empty vault of its own, so the atom's vault is neither read nor written.
"""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from time import monotonic
from typing import Any

from chatomon import Atom, TurnReport, _payload, turn_scope
from chatomon._fingerprint import digest
from chatomon.audit.trail import matched_words
from chatomon.engine import Engine, Item, ToolOutput, Turn, admit, read_call
from chatomon.engine.journal import Finding
from chatomon.schemas import Message, ToolCall, Verdict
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
from chatomon.vault.scratch import ScratchVaults

_SECONDS_BETWEEN_PAUSES = 0.002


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
    atom, waiting = atom.unobserved(), iter(cases)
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
        next_pause = 0.0
        for case in waiting:
            tenant = case.tenant(shared)
            turn = await ScratchVaults().use_in(_run_case(*policy_of(tenant), case))
            run.judged.append(_case_result(case, tenant, turn, run.with_shadows))
            run.seconds = (datetime.now(UTC) - run.started_at).total_seconds()
            if on_case:
                on_case()
            if monotonic() > next_pause:  # Checks that never wait would let no cancellation in.
                await asyncio.sleep(0)
                next_pause = monotonic() + _SECONDS_BETWEEN_PAUSES

    try:
        await asyncio.gather(*(work() for _ in range(concurrency)))
    finally:
        run.judged.sort(key=lambda judged: judged.case.line)


async def check_case(atom: Atom[Any], case: Case) -> TurnReport:
    """Run one case through its tenant's chain of its side, and return the turn's report."""
    atom = atom.for_tenant(case.tenant(turn_scope().metadata))
    return (await ScratchVaults().use_in(_run_case(atom, atom.engine(), case))).report()


async def _run_case(atom: Atom[Any], engine: Engine, case: Case) -> Turn:
    """The case's closed turn."""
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
    await turn.close()
    return turn


def _transcript(case: Case) -> Iterator[Item]:
    for position, entry in enumerate((*case.history, *case.tool_results)):
        if isinstance(entry, Message):
            yield entry
        else:
            call = ToolCall(entry.name, entry.call.arguments, f"call-{position}")
            yield from (call, ToolOutput(call.id, entry.content, call.name))


def _case_result(case: Case, tenant: str | None, turn: Turn, with_shadows: bool) -> CaseResult:
    """Reads the turn's journal, since a report with content costs as much as simple checks do."""
    results, counted, tokens = [], [], 0
    stop = outage = None
    for finding in turn.journal.findings:
        if (verdict := finding.verdict) is None:
            continue
        results.append(result := _check_result(finding, verdict))
        tokens += finding.usage.total_tokens
        if with_shadows or not finding.shadow:
            counted.append((finding, verdict))
            if verdict.action in ("block", "respond"):
                stop = stop or result
            elif finding.error is not None:  # It let the text pass, but has not decided the case.
                outage = outage or result
    decider = stop or outage
    decided: Decision = "allow" if not decider else "block" if decider.stops else "error"
    left, edited = _left(case, counted) if case.gone and not decider else ({}, None)
    return CaseResult(
        case=case,
        decided=decided,
        by=decider.orbital if decider else None,
        reason=decider.reason if decider else None,
        duration=turn.journal.elapsed(),
        tokens=tokens,
        findings=tuple(results),
        left=left or EMPTY,
        edited=edited if left else None,
        tenant=tenant,
    )


def _left(
    case: Case, verdicts: Sequence[tuple[Finding, Verdict]]
) -> tuple[dict[str, str], str | None]:
    """The values that no edit has removed, and the last edit.

    Each enforced edit builds on the one before. A shadow's edit is not passed on, so it counts too.
    """
    edits = [(f.shadow, _payload.storable(v.text)) for f, v in verdicts if v.text is not None]
    enforced = [text for shadow, text in edits if not shadow][-1:]
    left = {value: value for value in case.gone}
    for text in enforced + [text for shadow, text in edits if shadow]:
        here = masks.left_in(text, case.text, case.gone)
        left = {value: min(left[value], here[value], key=len) for value in left if value in here}
    return left, edits[-1][1] if edits else None


def _check_result(finding: Finding, verdict: Verdict) -> CheckResult:
    name, shadow, duration = finding.name, finding.shadow, finding.ended - finding.began
    if finding.error is not None:
        return CheckResult(name, "error", type(finding.error).__name__, shadow, duration)
    if not verdict.annotations:
        return CheckResult(name, verdict.action, verdict.reason, shadow, duration)
    return CheckResult(
        *(name, verdict.action, verdict.reason, shadow, duration),
        score=number(verdict.annotations.get("score")),
        words=tuple(map(_payload.storable, matched_words(verdict))),
    )
