"""What is to happen in each turn, drawn from a seed, and the outcome that the rules give it."""

import random
from dataclasses import dataclass

from benchmarks.load.markers import Marker
from chatomon import Verdict

_ENDS = {
    "reply": "blocked",
    "respond": "orbital_response",
    "raise": "orbital_error",
    "hang": "orbital_error",
}
_STOPS = ("block", "guided", *_ENDS)
FAULTS = ("model_error", "cancel", "close", "drop")


@dataclass(frozen=True)
class Plan:
    """With its defaults, a plain turn. Each side's field names the verdict that awaits there."""

    conversation: int
    turn: int
    input: str = "allow"
    tool_call: str | None = None
    """None where the model calls no tool."""
    tool_result: str = "allow"
    output: str = "allow"
    stubborn: bool = False
    """Whether every rewrite of the reply is as bad as the first draft."""
    fault: str | None = None
    moment: int = 0
    """How many steps of the turn go well before the fault."""
    delay: float = 0
    """The seconds that each slow step takes."""

    @classmethod
    def draw(cls, seed: int, conversation: int, turn: int) -> "Plan":
        rng = random.Random(f"{seed} {conversation} {turn}")

        def verdict(*passes: str) -> str:
            return rng.choice(_STOPS if rng.random() < 0.25 else ("allow", "edit", *passes))

        return cls(
            conversation,
            turn,
            input=verdict("guide"),
            tool_call=verdict() if rng.random() < 0.5 else None,
            tool_result=verdict(),
            output=verdict("guided"),
            stubborn=rng.random() < 0.2,
            fault=rng.choice((*FAULTS, "cancel")) if rng.random() < 0.4 else None,
            moment=rng.randrange(12),
            delay=rng.choice((0, 0, 0.001, 0.01, 0.05)) * rng.random(),
        )

    def marker(self, kind: str) -> str:
        return str(Marker(kind, self.conversation, self.turn))

    def text(self, side: str, *, clean: bool = False) -> str:
        """A text for this side, which begins with the side's marker unless it is to be kept."""
        said = self.marker("said")
        return said if clean or self.keeps(side) else f"{self.marker(side)} {said}"

    def keeps(self, side: str) -> bool:
        """A message that the chain's last orbital responds to is stored: none has blocked it."""
        verdict = getattr(self, side)
        return verdict in ("allow", "guide") or (side, verdict) == ("input", "respond")

    @property
    def email(self) -> str:
        return f"{self.marker('mail')}@example.org"

    @property
    def cut_short(self) -> bool:
        """Whether the caller tries to leave before the end."""
        return self.fault in ("cancel", "close", "drop")

    @property
    def runs_tool(self) -> bool:
        return self.input not in _STOPS and self.tool_call not in (None, *_ENDS)

    @property
    def outcome(self) -> str:
        """If the caller waits for the end."""
        if self.input in _STOPS:
            return {**_ENDS, "block": "blocked", "guided": "guided_refusal"}[self.input]
        if self.tool_call:
            for verdict in (self.tool_call, self.tool_result):
                if verdict in _ENDS:
                    return _ENDS[verdict]
        if self.fault == "model_error":
            return "aborted"
        if self.output == "guided" and self.stubborn:
            return "fallback_refusal"
        return {**_ENDS, "block": "blocked"}.get(self.output, "answered")


def scripted(verdict: str, *, edit: str, guidance: str, reply: str) -> Verdict:
    """The verdict that a plan names."""
    match verdict:
        case "guide":
            return Verdict.allow(guidance)
        case "edit":
            return Verdict.edit(edit)
        case "block":
            return Verdict.block()
        case "guided":
            return Verdict.block(guidance=guidance)
        case "reply":
            return Verdict.block(reply)
        case "respond":
            return Verdict.respond(reply)
        case "raise":
            raise RuntimeError(guidance)  # An exception's text is content too, and must not show.
    return Verdict.allow()
