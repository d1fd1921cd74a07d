"""What a chain's ruling leads to: the verdict table."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from chatomon.schemas import SIDES, OrbitalContext, Outcome, Verdict

Objection = Literal["guidance", "block", "reply", "respond", "error"]
Consequence = Literal["end", "guided_refusal", "rewrite", "withhold"]

# fmt: off
_CONSEQUENCES: dict[Objection, tuple[Consequence, ...]] = {
    #            input             output     tool_call  tool_result
    "guidance": ("guided_refusal", "rewrite", "rewrite", "withhold"),  # block(guidance=...)
    "block":    ("end",            "end",     "rewrite", "withhold"),  # block()
    "reply":    ("end",            "end",     "end",     "end"),       # block(reply)
    "respond":  ("end",            "end",     "end",     "end"),       # respond(reply)
    "error":    ("end",            "end",     "end",     "end"),       # on_error="block"
}
# fmt: on
_OUTCOMES: dict[Objection, Outcome] = {"respond": "orbital_response", "error": "orbital_error"}


@dataclass(frozen=True, slots=True)
class Stop:
    """The verdict that ended a chain."""

    verdict: Verdict
    orbital: str | None
    ctx: OrbitalContext
    failed: bool = False

    @property
    def objection(self) -> Objection:
        if self.failed:
            return "error"
        if self.verdict.action == "respond":
            return "respond"
        return "reply" if self.verdict.reply else "guidance" if self.verdict.guidance else "block"

    @property
    def consequence(self) -> Consequence:
        return _CONSEQUENCES[self.objection][SIDES.index(self.ctx.side)]

    @property
    def outcome(self) -> Outcome:
        """That of a turn which ends here."""
        return _OUTCOMES.get(self.objection, "blocked")


class Ruling:
    """What one run of a chain made of one text."""

    text: str
    """After every edit."""
    annotations: dict[str, Mapping[str, Any]]
    stop: Stop | None = None
    admitted: bool = True
    """Whether every orbital saw the text and none blocked it, so that it may be stored."""
    lasting: bool = True
    """Whether the ruling can be reused. Not after an error or a reply that cut the chain short."""
    guidance: tuple[str, ...] = ()
    """Of the orbitals that allowed it."""
