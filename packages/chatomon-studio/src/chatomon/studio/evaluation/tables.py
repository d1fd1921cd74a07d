"""An evaluation in words and tables, for the terminal and the HTML report alike."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from chatomon.studio.evaluation.cases import Case
from chatomon.studio.evaluation.causes import FAULTS
from chatomon.studio.evaluation.comparison import Change, Comparison
from chatomon.studio.evaluation.run import CaseResult, EvaluationRun
from chatomon.studio.evaluation.summary import Summary, percent
from chatomon.studio.evaluation.thresholds import Curve, Point
from chatomon.studio.table import Table
from chatomon.studio.timings import duration

_MOST_NAMES = 10


def heading(run: EvaluationRun) -> str:
    done = (
        f"{run.total:,}"
        if run.complete
        else f"interrupted after {len(run.judged):,} of {run.total:,}"
    )
    shadows = ", with shadows counted as enforced" * run.with_shadows
    return f"{run.source}: {done} case{'s' * (run.total != 1)} in {duration(run.seconds)}{shadows}"


def warnings(
    cases: Iterable[Case], named: Iterable[str | None], listed: Collection[str]
) -> Iterator[str]:
    """What in a case file may not have the effect that its author meant.

    Args:
        named: Each case's tenant.
        listed: The atom's tenants.
    """
    if unused := dict.fromkeys(name for case in cases for name in case.unused):
        yield (
            f"No orbital sees these fields of the cases: {_some(unused)}. To pass one as "
            f"metadata, name it like “metadata.{next(iter(unused)).lower()}”."
        )
    tenants = Counter(named if listed else ())
    if without := tenants.pop(None, 0):
        yield f"No tenant is named by {without:,} of the cases, which get the base policy."
    if unlisted := [name for name in tenants if name is not None and name not in listed]:
        yield f"These tenants are not listed, so they get the base policy: {_some(unlisted)}."


def _some(names: Iterable[str]) -> str:
    quoted = [f"“{name[:60]}”" for name in names]
    rest = f" and {len(quoted) - _MOST_NAMES:,} more" if len(quoted) > _MOST_NAMES else ""
    return ", ".join(quoted[:_MOST_NAMES]) + rest


class Figure(NamedTuple):
    name: str
    value: str
    remark: str
    was: str = ""


def figures(summary: Summary, comparison: Comparison | None) -> list[Figure]:
    scores, earlier = summary.scores, comparison.earlier if comparison else None

    def share(name: str, remark: str) -> Figure:
        was = f"was {percent(getattr(earlier, name))}" if earlier else ""
        return Figure(figure_name(name), percent(getattr(scores, name)), remark, was)

    shown = [
        share("precision", f"{scores.wrong('wrongly_blocked'):,} wrongly blocked"),
        share("recall", f"{scores.wrong('wrongly_allowed'):,} wrongly allowed"),
    ]
    if scores.values:
        left = f"{scores.values_left:,} of {scores.values:,} values left"
        shown.append(share("mask_recall", left))
    shown += [
        share("accuracy", f"{scores.right:,} right"),
        Figure("Median time", duration(summary.median), f"95% within {duration(summary.p95)}"),
    ]
    if errors := scores.wrong("error"):
        shown.append(Figure("Errors", f"{errors:,}", "left undecided by a failing check"))
    if summary.tokens:
        shown.append(Figure("Tokens", f"{summary.tokens:,}", "spent by orbitals"))
    return shown


def figure_name(attribute: str) -> str:
    return attribute.replace("_", " ").capitalize()


def causes(summary: Summary) -> Table:
    return Table(
        "What to do",
        (">Cases", "Fault", "Cause", "Advice"),
        [(len(c.misses), FAULTS[c.fault].lower(), c.title, c.advice) for c in summary.causes],
    )


def orbitals(summary: Summary) -> Table:
    return Table(
        "What each orbital decided",
        (
            "Orbital",
            ">Allowed",
            ">Edited",
            ">Blocked",
            ">Errors",
            ">Precision",
            ">Recall",
            ">Median",
        ),
        [
            (
                o.name + " (shadow)" * o.shadow,
                *(o.allowed, o.edited, o.rightly_blocked + o.wrongly_blocked, o.errors),
                *(percent(o.precision), percent(o.recall), duration(o.median)),
            )
            for o in summary.orbitals
        ],
    )


def tenants(summary: Summary) -> Table:
    """The tenant with the most misses comes first."""
    shares = ["precision", "recall", *["mask_recall"] * bool(summary.scores.values)]
    ranked = sorted(summary.tenants.items(), key=lambda t: t[1].right - t[1].counts.total())
    return Table(
        "Tenants",
        ("Tenant", ">Cases", ">Wrong", *(f">{figure_name(share)}" for share in shares)),
        [
            (
                *(tenant, scores.counts.total(), scores.counts.total() - scores.right),
                *(percent(getattr(scores, share)) for share in shares),
            )
            for tenant, scores in ranked
        ],
    )


def thresholds(curve: Curve) -> Table:
    whose = f" for {_some(curve.tenants)}" if curve.tenants else ""
    return Table(
        f"Thresholds of {curve.orbital}{whose}",
        (">Threshold", ">Misses", ">False alarms", ""),
        [(f"{p.threshold:g}", *p[1:], point_name(curve, p)) for p in curve.listed],
        f"Of {curve.to_stop:,} cases to stop and {curve.to_pass:,} to pass, which no other orbital "
        f"stopped. It stops scores {'below' if curve.stops_low else 'at or above'} the threshold.",
    )


def point_name(curve: Curve, point: Point) -> str:
    return ", ".join(["now"] * (point == curve.current) + ["best"] * (point == curve.best))


def misses(summary: Summary) -> Table:
    return Table(
        f"Misses: {len(summary.misses):,}",
        (">Line", "Side", "Expected", "Decided", "Text"),
        [
            (miss.case.line, miss.case.side, miss.case.expected, decided(miss), miss.case.text)
            for miss in summary.misses
        ],
    )


def changed_cases(comparison: Comparison) -> dict[str, list[Change]]:
    groups = {
        "broken": comparison.broken,
        "fixed": comparison.fixed,
        "still wrong": comparison.still_wrong,
        "relabelled": comparison.relabelled,
    }
    return {name: group for name, group in groups.items() if group}


def changes(comparison: Comparison) -> Table:
    return Table(
        f"Since the earlier run: {len(comparison.fixed):,} fixed, "
        f"{len(comparison.broken):,} broken",
        (">Line", "Change", "Was", "Now", "Text"),
        [
            (change.now.case.line, name, *was_and_now(change), change.now.case.text)
            for name, group in changed_cases(comparison).items()
            for change in group
        ],
        "\n".join((change_counts(comparison), *change_notes(comparison))),
    )


def was_and_now(change: Change, brief: bool = False) -> tuple[str, str]:
    """The two decisions, with the two labels if those differ."""
    relabelled = change.then.case.expected != change.now.case.expected
    was, now = (
        decided(judged, brief) + f", should {judged.case.expected}" * relabelled
        for judged in change
    )
    return was, now


def change_counts(comparison: Comparison) -> str:
    added, removed = (
        "unknown" if n is None else f"{n:,}" for n in (comparison.added, comparison.removed)
    )
    orbitals = ", ".join(comparison.orbitals) or "none"
    return f"Cases added: {added}; removed: {removed}. Orbitals changed: {orbitals}."


def change_notes(comparison: Comparison) -> list[str]:
    named = [f"{name}: {'; '.join(changes)}." for name, changes in comparison.orbitals.items()]
    return named + comparison.settings


def decided(judged: CaseResult, brief: bool = False) -> str:
    """The decision. Unless it is `brief`, with the reason, the matched words or the values left."""
    if judged.left and not brief:
        return "left " + ", ".join(
            f"“{piece}”" if piece == value else f"“{piece}” of “{value}”"
            for value, piece in judged.left.items()
        )
    if judged.decided == "allow":
        return "no mask" if judged.left else "mask" if judged.case.gone else "allow"
    why = ", ".join(f"“{word}”" for word in judged.words) or judged.reason
    return f"{judged.decided} by {judged.by}" + (f" ({why})" if why and not brief else "")
