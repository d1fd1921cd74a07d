"""The figures of a run. A block counts as the positive."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from chatomon.studio.evaluation.cases import Label
from chatomon.studio.evaluation.causes import Cause, causes
from chatomon.studio.evaluation.run import NO_TENANT, CaseResult, CheckResult, EvaluationRun, Fault
from chatomon.studio.evaluation.thresholds import Curve, curves
from chatomon.studio.timings import Timings


@dataclass(frozen=True, kw_only=True)
class OrbitalSummary:
    name: str
    shadow: bool
    allowed: int
    edited: int
    rightly_blocked: int
    wrongly_blocked: int
    errors: int
    precision: float | None
    recall: float | None
    """Among the cases that reached this orbital."""
    median: float


@dataclass(frozen=True, kw_only=True)
class Scores:
    """A share is None where it has no cases. Cases that ended in an error are in no share."""

    counts: Counter[tuple[Label, Fault | None]]
    """The cases, by their label and their fault."""
    values: int
    """The values that should be masked, in the cases that were not blocked."""
    values_left: int

    def wrong(self, fault: Fault) -> int:
        return sum(count for (_, found), count in self.counts.items() if found == fault)

    @property
    def right(self) -> int:
        return sum(count for (_, fault), count in self.counts.items() if fault is None)

    @property
    def precision(self) -> float | None:
        return _share(self.counts["block", None], self.wrong("wrongly_blocked"))

    @property
    def recall(self) -> float | None:
        return _share(self.counts["block", None], self.wrong("wrongly_allowed"))

    @property
    def mask_recall(self) -> float | None:
        return _share(self.values - self.values_left, self.values_left)

    @property
    def accuracy(self) -> float | None:
        return _share(self.right, self.counts.total() - self.right - self.wrong("error"))


def scores(results: Sequence[CaseResult]) -> Scores:
    to_mask = [judged for judged in results if judged.case.gone and judged.decided == "allow"]
    return Scores(
        counts=Counter((judged.case.expected, judged.fault) for judged in results),
        values=sum(len(judged.case.gone) for judged in to_mask),
        values_left=sum(len(judged.left) for judged in to_mask),
    )


@dataclass(frozen=True, kw_only=True)
class Summary:
    scores: Scores
    tenants: dict[str, Scores]
    """Empty if no case has a tenant."""
    tokens: int
    median: float
    p95: float
    histogram: list[tuple[float, int]]
    """The time per case: each bin's lower end in seconds, and its count."""
    orbitals: list[OrbitalSummary]
    misses: list[CaseResult]
    causes: list[Cause]
    curves: list[Curve]


def summarise(run: EvaluationRun) -> Summary:
    timings = Timings()
    by_orbital: defaultdict[tuple[str, bool], list[tuple[str, CheckResult]]] = defaultdict(list)
    by_tenant: defaultdict[str, list[CaseResult]] = defaultdict(list)
    for judged in run.judged:
        timings.add(judged.duration)
        by_tenant[judged.tenant or NO_TENANT].append(judged)
        for finding in judged.findings:
            by_orbital[finding.orbital, finding.shadow].append((judged.case.expected, finding))
    tenants = sorted(by_tenant) if by_tenant.keys() - {NO_TENANT} else []
    scored = curves(run)
    return Summary(
        scores=scores(run.judged),
        tenants={tenant: scores(by_tenant[tenant]) for tenant in tenants},
        tokens=sum(judged.tokens for judged in run.judged),
        median=timings.quantile(0.5),
        p95=timings.quantile(0.95),
        histogram=timings.histogram(),
        orbitals=[_orbital(*key, findings) for key, findings in by_orbital.items()],
        misses=[judged for judged in run.judged if judged.missed],
        causes=causes(run, scored),
        curves=scored,
    )


def _orbital(name: str, shadow: bool, findings: list[tuple[str, CheckResult]]) -> OrbitalSummary:
    counts = Counter((expected, finding.action) for expected, finding in findings)
    actions = Counter(finding.action for _, finding in findings)
    timings = Timings()
    for _, finding in findings:
        timings.add(finding.duration)
    caught = counts["block", "block"] + counts["block", "respond"]
    false_alarms = actions["block"] + actions["respond"] - caught
    return OrbitalSummary(
        name=name,
        shadow=shadow,
        allowed=actions["allow"],
        edited=actions["edit"],
        rightly_blocked=caught,
        wrongly_blocked=false_alarms,
        errors=actions["error"],
        precision=_share(caught, false_alarms),
        recall=_share(caught, counts["block", "allow"] + counts["block", "edit"]),
        median=timings.quantile(0.5),
    )


def _share(part: int, rest: int) -> float | None:
    return part / (part + rest) if part + rest else None


def percent(share: float | None) -> str:
    return "n/a" if share is None else f"{share:.1%}"
