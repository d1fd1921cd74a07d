"""What changed between two runs: in the decisions, in the cases, and in the chains."""

import json
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from chatomon.studio.evaluation.run import BASE, CaseResult, EvaluationRun, Placement
from chatomon.studio.evaluation.summary import Scores, scores


class Change(NamedTuple):
    then: CaseResult
    now: CaseResult


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """What changed between an earlier run and this run."""

    earlier_at: datetime
    earlier: Scores | None
    """None if either run was stopped, since the figures are then about different cases."""
    broken: list[Change]
    fixed: list[Change]
    still_wrong: list[Change]
    """Cases that were wrong, and are now wrong in another way."""
    relabelled: list[Change]
    """Cases with the same decision and another label."""
    added: int | None
    """None if the earlier run was stopped, so that nobody knows which cases it had."""
    removed: int | None
    orbitals: dict[str, list[str]]
    """What has changed about each orbital, in words."""
    settings: list[str]
    """What else has changed, in words."""


def compare(earlier: EvaluationRun, run: EvaluationRun) -> Comparison:
    """Cases are matched by all that orbitals see, so rows may be moved, added or relabelled."""
    with_context = min(earlier.format_version, run.format_version) > 1
    before: defaultdict[object, deque[CaseResult]] = defaultdict(deque)
    for judged in earlier.judged:
        before[_identity(judged, with_context)].append(judged)
    pairs = [
        Change(same.popleft(), now)
        for now in run.judged
        if (same := before.get(_identity(now, with_context)))
    ]
    changed = [pair for pair in pairs if _is_decided_otherwise(*pair)]
    return Comparison(
        earlier_at=earlier.started_at,
        earlier=scores(earlier.judged) if earlier.complete and run.complete else None,
        broken=[pair for pair in changed if pair.now.missed and not pair.then.missed],
        fixed=[pair for pair in changed if not pair.now.missed],
        still_wrong=[pair for pair in changed if pair.now.missed and pair.then.missed],
        relabelled=[p for p in pairs if _is_relabelled(*p) and not _is_decided_otherwise(*p)],
        added=len(run.judged) - len(pairs) if earlier.complete else None,
        removed=len(earlier.judged) - len(pairs) if run.complete else None,
        orbitals=_orbital_changes(earlier, run),
        settings=list(_other_changes(earlier, run)),
    )


def _identity(judged: CaseResult, with_context: bool) -> object:
    """Version 1 did not read a case's context, so its runs are matched without the context."""
    case = judged.case
    if not (with_context and (case.metadata or case.history or case.tool_results)):
        return case.side, case.tool, case.text
    context = json.dumps(
        [case.metadata, case.history, case.tool_results], sort_keys=True, default=repr
    )
    return case.side, case.tool, case.text, context


def _is_relabelled(then: CaseResult, now: CaseResult) -> bool:
    return (then.case.expected, set(then.case.gone)) != (now.case.expected, set(now.case.gone))


def _is_decided_otherwise(then: CaseResult, now: CaseResult) -> bool:
    return then.decided != now.decided or (then.left != now.left and not _is_relabelled(then, now))


def _orbital_changes(earlier: EvaluationRun, run: EvaluationRun) -> dict[str, list[str]]:
    is_whole = earlier.format_version > 1
    in_base = list(_chain_changes(earlier.chains[BASE], run.chains[BASE], is_whole))
    if not is_whole:  # Only the fingerprints tell of the orbitals that no case reached.
        then, now = earlier.fingerprints, run.fingerprints
        in_base += [(name, "removed") for name in then if name not in now]
        in_base += [(name, "added") for name in now if name not in then]
        in_base += [(n, "other settings") for n in now if then.get(n, now[n]) != now[n]]
    changes: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for name, change in in_base:
        changes[name][change] = None
    for tenant in sorted((earlier.chains.keys() | run.chains.keys()) - {BASE}):
        # A listed tenant's chains are recorded only if a case has named the tenant.
        if is_whole and all(tenant in r.chains or tenant not in r.tenants for r in (earlier, run)):
            own = _chain_changes(earlier.placements_for(tenant), run.placements_for(tenant), True)
            for name, change in own:
                if (name, change) not in in_base:
                    changes[name][f"{change} for {tenant}"] = None
    return {name: list(changes[name]) for name in sorted(changes)}


def _chain_changes(
    earlier: Sequence[Placement], later: Sequence[Placement], is_whole: bool
) -> Iterator[tuple[str, str]]:
    """Each orbital's name with a change. Unless `is_whole`, only earlier shadows are known."""
    before = {(place.side, place.orbital): place for place in earlier}
    after = {(place.side, place.orbital): place for place in later}
    kept = [key for key in after if key in before]
    for side, name in kept:
        if before[side, name].shadow != after[side, name].shadow:
            mode = "a shadow" if after[side, name].shadow else "enforced"
            yield name, f"now {mode} on the {side} side"
    if not is_whole:
        return
    for side, name in before:
        if (side, name) not in after:
            yield name, f"off the {side} side"
    for (side, name), now in after.items():
        if not (then := before.get((side, name))):
            yield name, f"new on the {side} side" + ", as a shadow" * now.shadow
            continue
        if then.threshold is not None and now.threshold not in (None, then.threshold):
            yield name, f"threshold {then.threshold:g} → {now.threshold:g}"
        elif then.fingerprint != now.fingerprint:
            yield name, "other settings"
        if then.conditional != now.conditional:
            kind = "conditional" if now.conditional else "unconditional"
            yield name, f"now {kind} on the {side} side"
        elif then.conditions not in (None, now.conditions):
            yield name, f"another condition on the {side} side"
    for (side, name), was_here in zip(kept, (key for key in before if key in after), strict=True):
        if (side, name) != was_here:
            yield name, f"moved on the {side} side"


def _other_changes(earlier: EvaluationRun, run: EvaluationRun) -> Iterator[str]:
    if earlier.with_shadows != run.with_shadows:
        yield f"Shadows {'now' if run.with_shadows else 'no longer'} count as enforced."
    for name, value in run.context.items():
        if earlier.context.get(name, value) != value:
            yield f"The {name} changed."
    if (earlier.atom_name, earlier.source) != (run.atom_name, run.source):
        yield f"The earlier run was of {earlier.atom_name} on {earlier.source}."
    if not earlier.complete:
        yield f"The earlier run stopped after {len(earlier.judged):,} of {earlier.total:,} cases."
