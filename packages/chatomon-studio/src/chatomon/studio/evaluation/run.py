"""The results of an evaluation, and the file that they are saved in.

Format 2 added each case's context and masks, the scores, the matched words and the chains.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import TypeAdapter, ValidationError

from chatomon import Atom
from chatomon._fingerprint import describe, digest
from chatomon.engine import Engine
from chatomon.errors import ChatomonError
from chatomon.schemas import Action, Side
from chatomon.schemas.frozen import EMPTY
from chatomon.studio.evaluation.cases import Case

FORMAT_VERSION = 2
BASE = ""
"""In the place of a tenant's name: the atom's own chains."""
NO_TENANT = "(no tenant)"
_HUGE = 1e300

Decision = Literal["allow", "block", "error"]
Fault = Literal["wrongly_allowed", "not_masked", "wrongly_blocked", "error"]


class RunFileError(ChatomonError):
    """A saved run cannot be read or written."""


@dataclass(frozen=True, slots=True)
class CheckResult:
    """What one orbital decided about one case."""

    orbital: str
    action: Action | Literal["error"]
    reason: str | None
    """The verdict's reason, or for an error, the exception's type."""
    shadow: bool
    duration: float
    score: float | None = None
    """The annotation `score`."""
    words: tuple[str, ...] = ()
    """The annotation `words`: the entries of a word list that matched."""

    @property
    def stops(self) -> bool:
        return self.action in ("block", "respond")


@dataclass(frozen=True, slots=True)
class CaseResult:
    """What the chain as a whole decided about one case."""

    case: Case
    decided: Decision
    """An edit counts as `allow`, a response as `block`, and an outage as `error`."""
    by: str | None
    reason: str | None
    duration: float
    tokens: int
    findings: tuple[CheckResult, ...]
    left: Mapping[str, str] = EMPTY
    """Each value of `case.gone` that an allowed text still holds, with what is left of it."""
    edited: str | None = None
    """If a value is left in a text that was edited, that text."""
    tenant: str | None = None
    """From the case's metadata, or else from the metadata of the whole run."""

    @property
    def fault(self) -> Fault | None:
        if self.decided == "error":
            return "error"
        if self.decided == "block":
            return None if self.case.expected == "block" else "wrongly_blocked"
        if self.case.expected == "block":
            return "wrongly_allowed"
        return "not_masked" if self.left else None

    @property
    def missed(self) -> bool:
        return self.fault is not None

    @property
    def words(self) -> tuple[str, ...]:
        """The listed words for which the deciding orbital stopped the text."""
        return next((f.words for f in self.findings if f.orbital == self.by), ())


@dataclass(frozen=True, slots=True)
class Placement:
    """An orbital in one side's chain."""

    side: Side
    orbital: str
    fingerprint: str
    shadow: bool
    conditional: bool = False
    threshold: float | None = None
    """The orbital's setting of that name."""
    conditions: str | None = None
    """A hash of the conditions under which the orbital runs here."""


@dataclass(kw_only=True)
class EvaluationRun:
    """An evaluation, finished or not. `save` writes these fields as JSON."""

    format_version: int = FORMAT_VERSION
    """A run that is loaded keeps its version, which says what the run could record."""
    atom_name: str
    source: str
    started_at: datetime
    fingerprints: dict[str, str]
    with_shadows: bool = False
    """Whether shadow orbitals counted as if they were enforced."""
    tenants: list[str] = field(default_factory=list)
    """The tenants that the atom lists."""
    chains: dict[str, list[Placement]] = field(default_factory=dict)
    """Those of `BASE`, and of each listed tenant that a case has named."""
    context: dict[str, str] = field(default_factory=dict)
    """A hash of each other thing that all cases share, such as the instructions."""
    total: int
    seconds: float = 0.0
    judged: list[CaseResult] = field(default_factory=list)

    @classmethod
    def begin(cls, atom: Atom[Any], *, source: str, total: int, with_shadows: bool = False) -> Self:
        engine = atom.for_tenant(None).engine()
        return cls(
            atom_name=atom.name,
            source=source,
            started_at=datetime.now(UTC),
            fingerprints=dict(engine.fingerprints),
            with_shadows=with_shadows,
            tenants=list(atom.tenants),
            chains={BASE: placements(engine)},
            context={"instructions": digest({"instructions": atom.instructions})},
            total=total,
        )

    @property
    def complete(self) -> bool:
        return len(self.judged) == self.total

    def placements_for(self, tenant: str | None) -> list[Placement]:
        """The chains that a case of this tenant went through."""
        return self.chains.get(tenant or BASE, self.chains[BASE])

    def save(self, path: Path) -> None:
        """Replace the file whole or not at all."""
        self.judged.sort(key=lambda judged: judged.case.line)
        scratch = path.with_name(f".{path.name}.{os.getpid()}")
        scratch.write_bytes(_run_adapter.dump_json(self))
        scratch.replace(path)

    @staticmethod
    def load(path: Path) -> "EvaluationRun":
        data = path.read_bytes()
        try:
            version = _version_adapter.validate_json(data).format_version
            if version > FORMAT_VERSION:
                raise RunFileError(f"{path} has format version {version}; upgrade chatomon.")
            run = _run_adapter.validate_json(data)
        except ValidationError:
            raise RunFileError(f"{path} is not a run that `chatomon eval --json` saved.") from None
        if BASE not in run.chains:
            run.chains[BASE] = _placements_of_version_1(run)
        return run


@dataclass
class _Version:
    format_version: int


_run_adapter, _version_adapter = TypeAdapter(EvaluationRun), TypeAdapter(_Version)


def placements(engine: Engine) -> list[Placement]:
    """The engine's orbitals, side by side, in the order in which they run."""
    return [
        Placement(
            side=side,
            orbital=check.orbital.name,
            fingerprint=engine.fingerprints[check.orbital.name],
            shadow=check.shadow,
            conditional=bool(check.conditions),
            threshold=number(getattr(check.orbital, "threshold", None)),
            conditions=digest(describe(check.conditions)) if check.conditions else None,
        )
        for side, chain in engine.chains.items()
        for stage in chain.stages
        for check in stage
    ]


def number(value: object) -> float | None:
    """The value if it is a finite number, as a score or a threshold must be."""
    if isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < _HUGE:
        return float(value)
    return None


def _placements_of_version_1(run: EvaluationRun) -> list[Placement]:
    """Version 1 did not record the chains, so these are the orbitals that some case reached."""
    reached = {(j.case.side, f.orbital, f.shadow): None for j in run.judged for f in j.findings}
    return [
        Placement(side, orbital, run.fingerprints[orbital], shadow)
        for side, orbital, shadow in reached
        if orbital in run.fingerprints
    ]
