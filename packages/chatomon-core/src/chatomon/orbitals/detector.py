"""The base class of orbitals that score a text with a model on this machine."""

import os
from abc import abstractmethod
from typing import Annotated, Any

from chatomon import _validation
from chatomon.orbitals.base import Orbital
from chatomon.schemas import OrbitalContext, Side, Verdict
from chatomon.settings import PositiveInt, Reply, Rule, has_settings, setting

MAX_CHARS = 200_000
"""The longest text that a local model reads, by default."""
SCREENED_CHARS = 2_000
"""From this length, a tool's result is screened, and the encoder reads only a part of it."""

_GUIDANCE = {
    "output": "Your previous reply was withheld, because it {}. Write another reply.",
    "tool_call": "Your tool call was not made, because it {}.",
    "tool_result": "A tool's result was withheld, because it {}.",
}


def _model_name(name: str, value: Any) -> str:
    return _validation.text(name, str(value) if isinstance(value, os.PathLike) else value)


ModelName = Annotated[str, Rule(_model_name, {"type": "string"})]
"""A Hugging Face repository, or the path of a folder."""


def guidance(side: Side, fault: str) -> str | None:
    """What the model is told of a block. `fault` ends the sentence "... because it"."""
    return None if side == "input" else _GUIDANCE[side].format(fault)


def is_long_result(ctx: OrbitalContext) -> bool:
    """Whether the text is one that the screen is for. Messages and replies are never screened."""
    return ctx.side == "tool_result" and len(ctx.message) >= SCREENED_CHARS


def too_long(side: Side, max_chars: int) -> Verdict:
    """The refusal of a text that a model would take too long to read."""
    fault = f"was longer than {max_chars} characters, which is too long to check"
    return Verdict.block(guidance=guidance(side, fault), reason="too_long")


@has_settings
class DetectorOrbital(Orbital):
    """Leaves the annotation `score`, from 0 to 1, and acts when it reaches the threshold."""

    calls_model = False

    threshold: float = setting(
        "The score from which it acts. Lower it to catch more, with more false alarms.",
        default=0.5,
        ge=0,
        le=1,
    )
    reply: Reply | None = setting(
        "What the user is told of a blocked message. By default, the atom's refusal.", default=None
    )
    max_chars: PositiveInt = setting(
        "A longer text is blocked at once, without being read.", default=MAX_CHARS
    )

    async def check(self, ctx: OrbitalContext) -> Verdict:
        if len(ctx.message) > self.max_chars:
            return too_long(ctx.side, self.max_chars)
        return await self._detect(ctx)

    @abstractmethod
    async def _detect(self, ctx: OrbitalContext) -> Verdict: ...

    def _block(
        self,
        ctx: OrbitalContext,
        reason: str,
        fault: str,
        notes: dict[str, Any],
        reply: Reply | None = None,
    ) -> Verdict:
        """A user's message gets a reply. On the other sides, the model is told of the `fault`."""
        reply = (reply or self.reply) if ctx.side == "input" else None
        return Verdict.block(
            None if reply is None else _validation.render(reply, ctx),
            guidance=guidance(ctx.side, fault),
            reason=reason,
            annotations=notes,
        )
