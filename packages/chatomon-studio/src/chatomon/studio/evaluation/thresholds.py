"""For an orbital with a score: the misses and false alarms that each threshold would give."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from math import floor, log10
from statistics import median
from typing import NamedTuple

from chatomon.studio.evaluation.run import NO_TENANT, CaseResult, CheckResult, EvaluationRun

_MARGIN = 0.01
"""How far beyond the scores the first and the last threshold may lie."""
_MOST_DIGITS = 7


class Point(NamedTuple):
    threshold: float
    misses: int
    """Cases that the orbital should stop, and would let pass."""
    false_alarms: int

    @property
    def wrong(self) -> int:
        return self.misses + self.false_alarms


@dataclass(frozen=True, kw_only=True)
class Curve:
    orbital: str
    tenants: list[str]
    """If tenants have set different thresholds, those whose cases these are."""
    stops_low: bool
    """Whether the orbital stops scores below its threshold, and not those from it upwards."""
    to_stop: int
    to_pass: int
    points: list[Point]
    """By rising threshold. There is one wherever the counts change."""
    current: Point | None
    """None if the orbital has no setting named `threshold`."""
    listed: list[Point]
    """For a table: the current point, the best point, and some at round thresholds."""
    best: Point
    """Of the points with the fewest wrong cases, the nearest to the current one."""


_Scored = tuple[CaseResult, CheckResult]


def curves(run: EvaluationRun) -> list[Curve]:
    """One curve for each orbital and threshold that scored both cases to stop and cases to pass.

    A case that another orbital stopped is left out, since this threshold does not decide it.
    """

    @cache
    def thresholds_for(tenant: str | None) -> dict[str, float | None]:
        return {place.orbital: place.threshold for place in run.placements_for(tenant)}

    groups: defaultdict[str, defaultdict[float | None, list[_Scored]]]
    groups = defaultdict(lambda: defaultdict(list))
    for judged in run.judged:
        for finding in judged.findings:
            if finding.score is not None and not _is_decided_elsewhere(judged, finding, run):
                threshold = thresholds_for(judged.tenant).get(finding.orbital)
                groups[finding.orbital][threshold].append((judged, finding))
    made = (
        _curve(orbital, threshold, scored, names_tenants=len(by_threshold) > 1)
        for orbital, by_threshold in groups.items()
        for threshold, scored in by_threshold.items()
    )
    return [curve for curve in made if curve]


def _is_decided_elsewhere(judged: CaseResult, finding: CheckResult, run: EvaluationRun) -> bool:
    return judged.decided == "error" or any(
        other is not finding and other.stops and (run.with_shadows or not other.shadow)
        for other in judged.findings
    )


def _curve(
    orbital: str, threshold: float | None, scored: Sequence[_Scored], names_tenants: bool
) -> Curve | None:
    # A mask counts for an orbital that edits, as one that removes injections from results does.
    edits = {judged.case.side for judged, finding in scored if finding.action == "edit"}
    to_stop: list[CheckResult] = []
    to_pass: list[CheckResult] = []
    for judged, finding in scored:
        expected = judged.case.expected
        should_act = expected == "block" or (expected == "mask" and judged.case.side in edits)
        (to_stop if should_act else to_pass).append(finding)
    if not (to_stop and to_pass):
        return None
    stops_low = _stops_low(to_stop, to_pass, threshold)
    excuses = _excuses(to_stop + to_pass, threshold, stops_low)
    positive, negative = _unexcused(to_stop, excuses), _unexcused(to_pass, excuses)

    def stopped(scores: list[float], threshold: float) -> int:
        below = bisect_left(scores, threshold)
        return below if stops_low else len(scores) - below

    def at(threshold: float) -> Point:
        misses = len(to_stop) - stopped(positive, threshold)
        return Point(threshold, misses, stopped(negative, threshold))

    scores = sorted(set(_scores(to_stop + to_pass)))
    edges = [scores[0] - _MARGIN, *scores, scores[-1] + _MARGIN]
    points = [at(_roundest(low, high)) for low, high in pairwise(edges)]
    current = None if threshold is None else at(threshold)
    near = scores[len(scores) // 2] if threshold is None else threshold
    # To stop all cases or none is no threshold, and may lie outside the setting's range.
    candidates = filter(None, (current, *points[1:-1])) if current or points[2:] else points
    best = min(candidates, key=lambda p: (p.wrong, abs(p.threshold - near)))
    listed = {at(step) for step in _round_steps(scores[0], scores[-1])} | {best, current or best}
    return Curve(
        orbital=orbital,
        tenants=sorted({j.tenant or NO_TENANT for j, _ in scored}) if names_tenants else [],
        stops_low=stops_low,
        to_stop=len(to_stop),
        to_pass=len(to_pass),
        points=points,
        current=current,
        listed=sorted(listed),
        best=best,
    )


def _scores(findings: Sequence[CheckResult]) -> list[float]:
    return [finding.score for finding in findings if finding.score is not None]


def _unexcused(findings: Sequence[CheckResult], excuses: set[str | None]) -> list[float]:
    return sorted(_scores([f for f in findings if f.action != "allow" or f.reason not in excuses]))


def _excuses(
    findings: Sequence[CheckResult], threshold: float | None, low: bool
) -> set[str | None]:
    """The reasons with which the orbital lets a text pass whatever its score, as for a greeting."""
    return {
        finding.reason
        for finding in findings
        if finding.action == "allow" and finding.reason
        if threshold is not None and finding.score is not None
        if (finding.score < threshold) == low
    }


def _stops_low(
    to_stop: list[CheckResult], to_pass: list[CheckResult], threshold: float | None
) -> bool:
    """Read the direction from what the orbital did, or else from the labels."""
    acted = _scores([finding for finding in to_stop + to_pass if finding.action != "allow"])
    allowed = _scores([finding for finding in to_stop + to_pass if finding.action == "allow"])
    if threshold is not None:
        return median(acted) < threshold if acted else median(allowed) >= threshold
    if acted and allowed:
        return median(acted) < median(allowed)
    return median(_scores(to_stop)) < median(_scores(to_pass))


def _round_steps(low: float, high: float) -> list[float]:
    """At most ten round numbers, evenly spaced, that are above `low` and at most `high`."""
    if (span := high - low) < 10**-_MOST_DIGITS:
        return []
    unit = 10.0 ** floor(log10(span / 10))
    step = next(unit * n for n in (1, 2, 5, 10, 20) if 10 * unit * n >= span)
    multiples = range(floor(low / step) + 1, floor(high / step) + 1)
    return [round(n * step, _MOST_DIGITS + 1) + 0.0 for n in multiples]


def _roundest(low: float, high: float) -> float:
    """A number with few digits that is above `low` and at most `high`."""
    for digits in range(_MOST_DIGITS):
        rounded = round(high, digits)
        candidate = rounded if rounded <= high else round(rounded - 10**-digits, digits)
        if candidate > low:
            return candidate + 0.0  # Never -0.0.
    return high
