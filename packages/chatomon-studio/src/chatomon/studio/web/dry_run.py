"""Runs a recorded test before it is saved, without calling any model."""

from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from chatomon import Atom, Orbital, OrbitalContext, Parallel, Verdict
from chatomon.errors import ChatomonError
from chatomon.orbitals.groups import Step
from chatomon.schemas import SIDES
from chatomon.scope import TENANT_KEY
from chatomon.studio.web import redaction
from chatomon.studio.web.recording import Recording
from chatomon.testing import Rehearsal


def needs_base(atom: Atom[Any], metadata: Mapping[str, Any]) -> bool:
    """Whether a turn ran on the base policy, which an atom with tenants gives only if asked."""
    return bool(atom.tenants) and metadata.get(TENANT_KEY) is None


def why_it_fails(recording: Recording, atom: Atom[Any]) -> str | None:
    """The test's failure with this atom, or `None`. Models are taken to decide as recorded."""
    substitutes: dict[str, _RecordedOrbital] = {}

    def offline(step: Step) -> Step:
        if isinstance(step, Parallel):
            return Parallel(*map(offline, step.members))
        if not isinstance(step, Orbital):
            return replace(step, member=offline(step.member))
        if not step.calls_model:
            return step
        return substitutes.setdefault(step.name, _RecordedOrbital(step, recording))

    def atom_for(metadata: Mapping[str, Any]) -> Atom[Any]:
        own = atom.for_tenant(metadata.get(TENANT_KEY)) if atom.tenants else atom
        keywords = [f"{side}_orbitals" for side in SIDES]
        chains: dict[str, Any] = {k: list(map(offline, getattr(own, k))) for k in keywords}
        return replace(own, **chains)

    try:
        _play(recording, atom_for)
    except (AssertionError, ChatomonError) as error:
        return redaction.redact(str(error))
    asked = [name for name, substitute in substitutes.items() if substitute.was_asked]
    if asked and not recording.live:
        return f"{asked[0]!r} would call a model, and the test is to run offline."
    return None


def _play(recording: Recording, atom_for: Callable[[Mapping[str, Any]], Atom[Any]]) -> None:
    """Do what the saved test does."""
    rehearsal, metadata = None, None
    for recorded in recording.runs:
        if rehearsal is None or recorded.metadata != metadata:
            history = rehearsal.history_with_calls if rehearsal else recording.history
            metadata = recorded.metadata
            atom = atom_for(metadata)
            rehearsal = Rehearsal(atom, history=history, metadata=metadata, typed=recording.typed)
        if recorded.approved:
            played = rehearsal.resume(*recorded.drafts, approved=recorded.approved)
        else:
            played = rehearsal.send(recorded.message, *recorded.drafts)
        played.expect(**recorded.expected)


class _RecordedOrbital(Orbital):
    """Repeats the verdicts of an orbital that calls a model. A recorded outage becomes an allow."""

    calls_model = False

    def __init__(self, orbital: Orbital, recording: Recording) -> None:
        super().__init__(name=orbital.name, reads=orbital.reads)
        self.was_asked = False
        results = [result for result in recording.results if result.name == orbital.name]
        self._left = {side: deque(r for r in results if r.side == side) for side in SIDES}

    async def check(self, ctx: OrbitalContext) -> Verdict:
        self.was_asked, left = True, self._left[ctx.side]
        # The sentences that a stream released are not recorded.
        is_next = left and (ctx.side != "output" or left[0].message == ctx.message)
        if not is_next or (was := left.popleft()).error_type:
            return Verdict.allow()
        said = {name: getattr(was, name) for name in ("reply", "guidance", "text", "reason")}
        return Verdict(was.action, annotations=was.annotations or {}, **said)
