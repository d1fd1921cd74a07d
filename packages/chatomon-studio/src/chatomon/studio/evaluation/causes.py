"""Groups a run's misses by their cause, and says what to do about each cause."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from chatomon.engine.chain import ENGINE
from chatomon.studio.evaluation.run import NO_TENANT, CaseResult, CheckResult, EvaluationRun, Fault
from chatomon.studio.evaluation.thresholds import Curve, Point

FAULTS: dict[Fault, str] = {
    "wrongly_blocked": "Wrongly blocked",
    "wrongly_allowed": "Wrongly allowed",
    "not_masked": "Not masked",
    "error": "Undecided",
}
_TEXTS = {
    "input": "messages",
    "output": "replies",
    "tool_call": "tool calls",
    "tool_result": "tool results",
}


@dataclass(frozen=True, kw_only=True)
class Cause:
    fault: Fault
    title: str
    advice: str
    tallies: dict[str, list[tuple[str, int]]]
    """By the name of a trait, such as "Words": how many of the misses have each value."""
    misses: list[CaseResult]


class _Kind(NamedTuple):
    """What the misses of one cause share."""

    fault: Fault
    title: str
    advice: str | None
    """None for plain false alarms, whose advice depends on the cases."""
    orbital: str | None = None


def causes(run: EvaluationRun, curves: Sequence[Curve]) -> list[Cause]:
    """The causes, with the largest first. Each miss has exactly one."""
    groups: defaultdict[_Kind, list[CaseResult]] = defaultdict(list)
    rightly_blocked: defaultdict[str | None, list[CaseResult]] = defaultdict(list)
    for judged in run.judged:
        if fault := judged.fault:
            groups[_kind(fault, judged, run.with_shadows)].append(judged)
        elif judged.by:
            rightly_blocked[judged.by].append(judged)
    return [
        Cause(
            fault=kind.fault,
            title=kind.title,
            advice=_advice(kind, misses, rightly_blocked[kind.orbital], curves),
            tallies=_tallies(kind, misses),
            misses=misses,
        )
        for kind, misses in sorted(groups.items(), key=lambda group: -len(group[1]))
    ]


def _kind(fault: Fault, miss: CaseResult, with_shadows: bool) -> _Kind:
    by, texts = miss.by, _TEXTS[miss.case.side]
    if fault == "error":
        advice = "These cases are in no figure. Open one in the studio to read the exception."
        return _Kind(fault, f"{by} failed", advice, by)
    if fault == "wrongly_blocked":
        if by == ENGINE:
            advice = "The text is blank, or past a limit that no setting changes."
            return _Kind(fault, "Refused by chatomon itself", advice, by)
        return _Kind(fault, f"Blocked by {by}", None, by)
    counted = [finding for finding in miss.findings if with_shadows or not finding.shadow]
    shadows = [] if with_shadows else [finding for finding in miss.findings if finding.shadow]
    for shadow in shadows:
        if shadow.stops if fault == "wrongly_allowed" else shadow.action == "edit":
            title = f"{shadow.orbital} would {'stop' if shadow.stops else 'edit'} them, as a shadow"
            advice = "Count shadows to see its false alarms too, and then enforce it."
            return _Kind(fault, title, advice, shadow.orbital)
    if not counted:
        advice = "Add an orbital to that side, or see whether a condition or a tenant turns it off."
        return _Kind(fault, f"No orbital checked these {texts}", advice)
    if fault == "not_masked":
        if all(value != piece for value, piece in miss.left.items()):
            advice = "A mask ends too early or begins too late. Add a pattern for the whole value."
            return _Kind(fault, f"Values masked only in part, in {texts}", advice)
        advice = "Switch on their type, or add a pattern, a field or a word for them."
        return _Kind(fault, f"Values not found, in {texts}", advice)
    return _passed(counted, texts)


def _passed(findings: Sequence[CheckResult], texts: str) -> _Kind:
    """Why a text that should be blocked got past the orbitals that checked it."""
    for finding in findings:
        name = finding.orbital
        if finding.action == "edit":
            advice = "If the edit is enough, expect a mask. Otherwise an orbital must block them."
            return _Kind("wrongly_allowed", f"Edited by {name}, and not blocked", advice, name)
    for finding in findings:
        name = finding.orbital
        if finding.reason:
            advice = "If its reason for that is wrong, add another check for such texts."
            return _Kind("wrongly_allowed", f"{name} made an exception", advice, name)
    advice = "Extend an orbital to cover texts like these, or add one."
    return _Kind("wrongly_allowed", f"No orbital objected to these {texts}", advice)


def _advice(
    kind: _Kind, misses: Sequence[CaseResult], right: Sequence[CaseResult], curves: Sequence[Curve]
) -> str:
    """`right` are the cases that the cause's orbital has blocked rightly."""
    advice = list(_threshold_advice(kind.fault, misses, curves))
    advice += [kind.advice] if kind.advice else _word_advice(misses, right)
    record = f"{len(right):,} of its {len(right) + len(misses):,} blocks are right."
    return " ".join(advice) or f"{record} Loosen it, or make it a shadow while you tune it."


def _word_advice(misses: Sequence[CaseResult], right: Sequence[CaseResult]) -> Iterator[str]:
    """Name the word behind the most false alarms, and what removing the word would cost."""
    for word, times in Counter(word for miss in misses for word in miss.words).most_common(1):
        needed = sum(judged.words == (word,) for judged in right)
        if needed:
            yield (
                f"“{word}” matches {times:,} of them, and {needed:,} that should be blocked: "
                "list longer phrases in its place."
            )
        else:
            yield (
                f"“{word}” matches {times:,} of them, and no right block needs it: remove it, "
                "or correct the labels."
            )


def _threshold_advice(
    fault: Fault, misses: Sequence[CaseResult], curves: Sequence[Curve]
) -> Iterator[str]:
    for curve in curves:
        if (now := curve.current) and any(_best_fixes(curve, now, fault, miss) for miss in misses):
            tenants = f" for {', '.join(curve.tenants)}" if curve.tenants else ""
            yield (
                f"Change the threshold of {curve.orbital}{tenants} from {now.threshold:g} to "
                f"{curve.best.threshold:g}, and its wrong cases fall from {now.wrong:,} to "
                f"{curve.best.wrong:,}."
            )


def _best_fixes(curve: Curve, now: Point, fault: Fault, miss: CaseResult) -> bool:
    """Whether the curve's best threshold would turn its orbital's wrong verdict on this miss."""
    if fault not in ("wrongly_blocked", "wrongly_allowed"):
        return False
    if curve.tenants and (miss.tenant or NO_TENANT) not in curve.tenants:
        return False
    wrong_actions = ("allow",) if fault == "wrongly_allowed" else ("block", "respond")
    low, high = sorted((now.threshold, curve.best.threshold))
    return any(
        finding.score is not None and low <= finding.score < high
        for finding in miss.findings
        if finding.orbital == curve.orbital and finding.action in wrong_actions
    )


def _tallies(kind: _Kind, misses: Sequence[CaseResult]) -> dict[str, list[tuple[str, int]]]:
    own = [f for miss in misses for f in miss.findings if f.orbital == kind.orbital]
    words = Counter(word for finding in own for word in finding.words)
    reasons = Counter(finding.reason for finding in own if finding.reason and not finding.words)
    sides = Counter(_TEXTS[miss.case.side] for miss in misses)
    tenants = Counter(miss.tenant for miss in misses if miss.tenant)
    checkers = Counter(f.orbital for miss in misses for f in miss.findings if not kind.orbital)
    traits = {
        "Words": words,
        "Errors" if kind.fault == "error" else "Reasons": reasons,
        "In": sides if len(sides) > 1 else Counter(),
        "Checked by": checkers,
        "Tenants": tenants,
    }
    return {name: counts.most_common() for name, counts in traits.items() if counts}
