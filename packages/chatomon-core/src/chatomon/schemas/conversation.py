"""A conversation, as every framework can express it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, overload

from chatomon.schemas.frozen import EMPTY


@dataclass(frozen=True, slots=True)
class Message:
    """What the user or the assistant said. Tool steps are not messages."""

    role: Literal["user", "assistant"]
    content: str
    """The text parts, joined by newlines."""
    attachments: tuple[str, ...] = ()
    """The media types of the other parts."""


@dataclass(frozen=True, slots=True)
class ToolCall:
    name: str
    arguments: Mapping[str, Any] = EMPTY
    id: str = ""
    """The framework's own id for the call."""


@dataclass(frozen=True, slots=True)
class ToolResult:
    call: ToolCall
    content: str
    """What the model reads: text, or the JSON of any other value."""

    @property
    def name(self) -> str:
        return self.call.name


class History(Sequence[Message]):
    """Messages that are converted from a framework's own only if something reads them."""

    _loaded: tuple[Message, ...] | None = None

    def __init__(self, load: Callable[[], Iterable[Message]], turns: int | None = None) -> None:
        self._load = load
        self.turns = turns
        """How many of them are the user's, if that is known without loading them."""

    @property
    def _messages(self) -> tuple[Message, ...]:
        # Not a cached_property, whose lock in Python 3.11 is shared by all conversations.
        if self._loaded is None:
            self._loaded = tuple(self._load())
        return self._loaded

    @overload
    def __getitem__(self, index: int) -> Message: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Message]: ...
    def __getitem__(self, index: int | slice) -> Message | Sequence[Message]:
        return self._messages[index]

    def __len__(self) -> int:
        return len(self._messages)

    def __iter__(self) -> Iterator[Message]:
        return iter(self._messages)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and self._messages == tuple(other)

    def __repr__(self) -> str:
        return repr(self._messages)


def user_turns(history: Sequence[Message]) -> int:
    if isinstance(history, History) and history.turns is not None:
        return history.turns
    return [message.role for message in history].count("user")
