"""Guardrails for chat agents: write checks once, and get a native agent that enforces them."""

from pkgutil import extend_path

from chatomon.atom import Atom
from chatomon.errors import ChatomonConfigError, TurnRefused
from chatomon.orbitals.base import Orbital, orbital
from chatomon.orbitals.groups import BySentence, Parallel, Shadow, When
from chatomon.schemas import OrbitalContext, TurnReport, Verdict
from chatomon.scope import turn_scope

# The connectors, the conformance suite and the studio are other distributions of this package.
__path__ = extend_path(__path__, __name__)

__all__ = [
    "Atom",
    "BySentence",
    "ChatomonConfigError",
    "Orbital",
    "OrbitalContext",
    "Parallel",
    "Shadow",
    "TurnRefused",
    "TurnReport",
    "Verdict",
    "When",
    "orbital",
    "turn_scope",
]
