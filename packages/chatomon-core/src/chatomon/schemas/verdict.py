"""What an orbital decides."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from chatomon.errors import ChatomonConfigError
from chatomon.schemas.frozen import EMPTY, FrozenDict

Side = Literal["input", "output", "tool_call", "tool_result"]
Action = Literal["allow", "edit", "block", "respond"]
ErrorPolicy = Literal["block", "allow"]

SIDES: tuple[Side, ...] = get_args(Side)

_MAY_CARRY = {
    "allow": ((), ("guidance",)),
    "edit": (("text",),),
    "block": ((), ("reply",), ("guidance",)),
    "respond": (("reply",),),
}


@dataclass(frozen=True, slots=True)
class Verdict:
    """Make one with `allow`, `edit`, `block` or `respond`."""

    action: Action
    reply: str | None = None
    """Shown to the user as it is."""
    guidance: str | None = None
    """Sent to the model, and never stored."""
    text: str | None = None
    """Stands in for the text under check."""
    reason: str | None = None
    """A short, stable label. It appears in every report, log and span: keep content out of it."""
    annotations: Mapping[str, Any] = EMPTY
    """Facts for later orbitals."""
    on_pass: Callable[[], Awaitable[None]] | None = field(default=None, repr=False, compare=False)
    """Awaited once the whole chain has let the text through, and never for a shadow."""

    def __post_init__(self) -> None:
        if self.action not in _MAY_CARRY:
            raise ChatomonConfigError(f"A verdict's action is one of {', '.join(_MAY_CARRY)}.")
        for name in ("reply", "guidance", "text", "reason"):
            value = getattr(self, name)
            if value is not None and not isinstance(value, str):
                raise ChatomonConfigError(f"A verdict's {name} must be a string.")
        for name in ("reply", "guidance"):
            if (value := getattr(self, name)) is not None and not value.strip():
                raise ChatomonConfigError(f"A verdict's {name} must not be blank.")
        carried = tuple(n for n in ("reply", "guidance", "text") if getattr(self, n) is not None)
        if carried not in _MAY_CARRY[self.action]:
            choices = " or ".join(c[0] if c else "nothing" for c in _MAY_CARRY[self.action])
            raise ChatomonConfigError(
                f"{self.action}() takes {choices}, not {' and '.join(carried) or 'nothing'}."
            )
        if self.annotations is not EMPTY:
            object.__setattr__(self, "annotations", FrozenDict(self.annotations))

    @staticmethod
    def allow(
        guidance: str | None = None,
        *,
        reason: str | None = None,
        annotations: Mapping[str, Any] | None = None,
    ) -> "Verdict":
        """Let the text through, with any guidance for the model."""
        if guidance is None and reason is None and not annotations:
            return ALLOW
        return Verdict("allow", guidance=guidance, reason=reason, annotations=annotations or EMPTY)

    @staticmethod
    def edit(
        text: str,
        *,
        reason: str | None = None,
        annotations: Mapping[str, Any] | None = None,
        on_pass: Callable[[], Awaitable[None]] | None = None,
    ) -> "Verdict":
        """Go on with `text` in place of the text under check."""
        return Verdict(
            "edit", text=text, reason=reason, annotations=annotations or EMPTY, on_pass=on_pass
        )

    @staticmethod
    def block(
        reply: str | None = None,
        *,
        guidance: str | None = None,
        reason: str | None = None,
        annotations: Mapping[str, Any] | None = None,
    ) -> "Verdict":
        """Stop the text: with your reply, with the model's under `guidance`, or the refusal."""
        return Verdict("block", reply, guidance, reason=reason, annotations=annotations or EMPTY)

    @staticmethod
    def respond(
        reply: str, *, reason: str | None = None, annotations: Mapping[str, Any] | None = None
    ) -> "Verdict":
        """End the turn with `reply`, though nothing was wrong."""
        return Verdict("respond", reply, reason=reason, annotations=annotations or EMPTY)


ALLOW = Verdict("allow")
