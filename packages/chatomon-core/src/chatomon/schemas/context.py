"""What an orbital is given."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeVar, overload

from chatomon.errors import ChatomonConfigError
from chatomon.schemas.conversation import Message, ToolCall, ToolResult
from chatomon.schemas.frozen import EMPTY
from chatomon.schemas.model import Draft, Question
from chatomon.schemas.verdict import Side

if TYPE_CHECKING:
    from pydantic import BaseModel

Schema = TypeVar("Schema", bound="BaseModel")
Part = Literal["text", "reasoning", "extras", "note"]


class Asks(Protocol):
    """Whatever can put a question to a model. Every connector can."""

    async def ask(self, question: Question) -> Draft: ...


class CountsQuestions(Protocol):
    """The running turn, which counts the tokens of a question against the orbital that asks."""

    tenant: str | None

    async def ask(
        self, orbital: str, question: Question, schema: type[BaseModel] | None, model: Asks | None
    ) -> Any: ...


@dataclass(frozen=True, slots=True)
class OrbitalContext:
    """A text to check, with what is known of its turn.

    The next check of the chain may be given the same context, with its own `annotations`. So read
    that field during the check.
    """

    side: Side
    message: str
    """The text under check. For a tool call's arguments and for typed output, their JSON."""
    turn_id: str
    history: Sequence[Message] = ()
    """The conversation as stored. On the input side it lacks the message under check."""
    annotations: Mapping[str, Mapping[str, Any]] = EMPTY
    """What earlier orbitals of this chain, and those of the input chain, left, by name."""
    attempt: int = 1
    """One more than the rewrites of this turn so far."""
    conversation_id: str | None = None
    metadata: Mapping[str, Any] = EMPTY
    """From `turn_scope` and the connector's `turn_metadata`."""
    attachments: tuple[str, ...] = ()
    """The media types of the message's other parts, which no orbital sees."""
    tool: ToolCall | None = None
    """On the tool sides, the call in question."""
    tool_calls: tuple[ToolCall, ...] = ()
    """On the tool-call side, the other calls that this turn has let through."""
    tool_results: tuple[ToolResult, ...] = ()
    """This turn's results so far, as the model reads them."""
    truncated: bool = False
    """Whether max_tokens cut the draft off."""
    max_tokens: int | None = None
    is_json: bool = False
    """Whether `message` is JSON, which an edit should leave in its shape."""
    preceding: str = ""
    """In a stream, for an orbital with a `lookbehind`, the end of the text before `message`."""
    replayed: bool = False
    """Whether `message` is an old one, from history that the caller passed in."""
    part: Part = "text"
    """`"reasoning"` for the model's thinking beside a tool call, and `"extras"` for data that is
    stored with a reply or result, such as citations. A block only drops those parts. `"note"` for
    a model's text that is stored or shown and is no reply, such as a plan in a graph's state."""
    instructions: str | None = None
    """The agent's system text, as far as it is known at this point of the turn."""
    earlier_tool_results: Sequence[ToolResult] = ()
    """The results of previous turns, oldest first. They are converted when first read."""
    user_id: str | None = None
    """The framework's user, where conversation ids are unique only within one user's."""
    _orbital: str = field(default="", repr=False, compare=False)
    _turn: CountsQuestions | None = field(default=None, repr=False, compare=False)

    def _hand_to(self, orbital: str, annotations: Mapping[str, Mapping[str, Any]]) -> None:
        """Make this the context of the next check. A new one would cost more than most checks."""
        object.__setattr__(self, "_orbital", orbital)
        object.__setattr__(self, "annotations", annotations)

    @overload
    async def ask(
        self,
        prompt: str,
        schema: type[Schema],
        instructions: str | None = None,
        *,
        max_tokens: int | None = None,
        connector: Asks | None = None,
    ) -> Schema: ...
    @overload
    async def ask(
        self,
        prompt: str,
        schema: None = None,
        instructions: str | None = None,
        *,
        max_tokens: int | None = None,
        connector: Asks | None = None,
    ) -> str: ...
    async def ask(
        self,
        prompt: str,
        schema: type[BaseModel] | None = None,
        instructions: str | None = None,
        *,
        max_tokens: int | None = None,
        connector: Asks | None = None,
    ) -> Any:
        """Make one call to the atom's model, or to `connector`'s, and return its answer.

        The call has no tools, is neither stored nor streamed, and is counted in the report.

        Raises:
            UnreadableAnswer: if the answer holds no value of `schema`, or two that differ.
        """
        if self._turn is None:
            raise ChatomonConfigError(
                "ctx.ask needs a running turn. To try an orbital alone, use chatomon.testing."
            )
        question = Question(prompt, instructions, max_tokens)
        return await self._turn.ask(self._orbital, question, schema, connector)


ReplyText = str | Callable[[OrbitalContext], str]
"""A text for the user: fixed, or chosen by the context, for their language say."""
