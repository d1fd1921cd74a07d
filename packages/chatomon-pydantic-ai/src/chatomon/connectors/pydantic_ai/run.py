"""What the gates of one run share."""

from dataclasses import dataclass, field
from typing import Any

from pydantic_ai import AgentRun

from chatomon.engine import Reply, Turn


@dataclass(slots=True)
class Run:
    turn: Turn
    native: AgentRun[Any, Any] | None = None
    reply: Reply | None = None
    """What the model gate gave last."""
    shown: str | None = None
    """The last output that was cleared, as text, since a validator may change it in place."""
    results: dict[str, Any] = field(default_factory=dict)
    """Tool results that are screened but not yet handed over, by call id."""
    enqueued: set[str] = field(default_factory=set)
    """The ids of the enqueued messages that have been through the input chain."""
