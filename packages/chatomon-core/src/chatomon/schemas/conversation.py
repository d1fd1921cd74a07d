"""A conversation, as every framework can express it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar, overload

from chatomon import _payload
from chatomon.schemas.frozen import EMPTY

T = TypeVar("T")

UNPARSED = "unparsed_arguments"
"""The one argument of a call whose real arguments are not a JSON object."""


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

    @property
    def is_parsed(self) -> bool:
        """Whether the model wrote the arguments as a JSON object."""
        return self.arguments.keys() != {UNPARSED}

    @property
    def arguments_json(self) -> str:
        """The arguments as JSON, or as the model wrote them if they did not parse."""
        return _payload.to_text(
            dict(self.arguments) if self.is_parsed else self.arguments[UNPARSED]
        )


@dataclass(frozen=True, slots=True)
class ToolResult:
    call: ToolCall
    content: str
    """What the model reads: text, or the JSON of any other value."""
    is_hosted: bool = False
    """Whether the provider ran the tool. Only the tool's name is then known."""

    @property
    def name(self) -> str:
        return self.call.name


class Lazy(Sequence[T], Generic[T]):
    """Items that are converted from a framework's own only if something reads them."""

    _loaded: tuple[T, ...] | None = None

    def __init__(self, load: Callable[[], Iterable[T]]) -> None:
        self._load = load

    @property
    def _items(self) -> tuple[T, ...]:
        # Not a cached_property, whose lock in Python 3.11 is shared by all conversations.
        if self._loaded is None:
            self._loaded = tuple(self._load())
        return self._loaded

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[T]: ...
    def __getitem__(self, index: int | slice) -> T | Sequence[T]:
        return self._items[index]

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[T]:
        return iter(self._items)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and tuple(self) == tuple(other)

    def __repr__(self) -> str:
        return repr(tuple(self))


class History(Lazy[Message]):
    """A conversation's messages, which are loaded only if an orbital reads them."""

    _user_turns: int | None = None

    def user_turns(self) -> int:
        if self._user_turns is None:
            self._user_turns = user_turns(self._items)
        return self._user_turns


def user_turns(history: Sequence[Message]) -> int:
    """How many of the messages are the user's."""
    if isinstance(history, History):
        return history.user_turns()
    return [message.role for message in history].count("user")
