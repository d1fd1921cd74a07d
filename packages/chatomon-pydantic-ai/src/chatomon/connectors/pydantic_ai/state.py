"""What the gates of one run share."""

from dataclasses import dataclass, field
from typing import Any

from pydantic_ai import AgentRun, ModelResponse

from chatomon.engine import Reply, Turn


@dataclass(slots=True)
class RunState:
    turn: Turn
    agent_run: AgentRun[Any, Any] = field(init=False)
    """Set as soon as PydanticAI has opened the run."""
    has_hooks: bool = False
    """Whether the run has capabilities of the user's, which can change what a gate has passed."""
    is_streamed: bool = False
    """Whether a model request of the run has been streamed."""
    reply: Reply | None = None
    """What the model gate gave last."""
    response: ModelResponse | None = None
    """The response that was written for that reply."""
    checked_output: str | None = None
    """The last output that passed. It is kept as text, since a validator can change it in place."""
    enqueued: set[str] = field(default_factory=set)
    """The ids of the enqueued messages that have been through the input chain."""

    @property
    def own_reply(self) -> Reply | None:
        """The last reply, if the atom wrote it in the model's place. A refusal is one."""
        reply = self.reply
        return reply if reply and (reply.draft is None or reply.value is not None) else None
