"""Tests of orbitals and atoms that need no model, no framework and no event loop."""

from chatomon.testing.alone import check
from chatomon.testing.rehearsal import Played, Rehearsal
from chatomon.testing.script import Call, Response

__all__ = ["Call", "Played", "Rehearsal", "Response", "check"]
