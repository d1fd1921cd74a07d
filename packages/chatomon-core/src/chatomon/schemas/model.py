"""What goes to a model and comes back, in no provider's terms."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from chatomon.schemas.conversation import ToolCall
from chatomon.schemas.frozen import EMPTY, FrozenDict
from chatomon.schemas.stop_reasons import CUT_OFF, REFUSED


@dataclass(frozen=True, slots=True)
class Usage:
    input_tokens: int = 0
    output_tokens: int = 0
    details: Mapping[str, int] = EMPTY
    """The framework's finer counts, such as cached tokens, under its own names."""

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        if self is NO_USAGE or other is NO_USAGE:
            return other if self is NO_USAGE else self
        details = Counter(self.details)
        details.update(other.details)
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            FrozenDict(details),
        )


NO_USAGE = Usage()


@dataclass(frozen=True, slots=True)
class Draft:
    """One response of a model, before any check."""

    text: str = ""
    """Its text parts, joined, without reasoning."""
    calls: tuple[ToolCall, ...] = ()
    output: str | None = None
    """The JSON that it passed to the output tool, which does not count among `calls`."""
    truncated: bool = False
    """Whether max_tokens cut it off."""
    usage: Usage = NO_USAGE
    native: Any = None
    """The framework's own response, for the connector to have back if this draft is accepted."""
    more: bool = False
    """Whether it holds something else for the user, such as an image, so that it needs no text."""
    reasoning: str = ""
    """The text of its thinking, where the provider shows any."""
    extras: Any = None
    """Data that comes with the text and can repeat it, such as citations."""
    refused: bool = False
    """Whether the provider refused to answer, or its content filter fired."""
    hosted_tools: tuple[str, ...] = ()
    """The tools that the provider ran for this response. Their steps belong in `extras`."""
    cites: bool = False
    """Whether it cites sources. Some tools of a provider show in no other way."""

    def with_stop_reason(self, *reasons: object, is_required: bool = False) -> "Draft":
        """The draft, marked as `truncated` or `refused` if the provider's stop reason says so.

        Args:
            reasons: The value of each field in which the client may give the reason.
            is_required: The client gives a reason with each whole response, so a response
                without a reason was cut off.
        """
        names = {reason.lower() for reason in reasons if isinstance(reason, str)}
        if names & REFUSED:
            return replace(self, refused=True)
        if names & CUT_OFF or (is_required and not any(reasons)):
            return replace(self, truncated=True)
        return self


@dataclass(frozen=True, slots=True)
class Question:
    """An orbital's call to a model: plain text, no tools, not stored and not streamed."""

    prompt: str
    instructions: str | None = None
    max_tokens: int | None = None
