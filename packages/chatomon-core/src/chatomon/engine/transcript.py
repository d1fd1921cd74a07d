"""A framework's messages as neutral items, from which the engine works out a conversation.

A connector says what each message holds. Which messages are new, which tool steps belong to this
turn and which calls have no result is decided here, once for all frameworks.
"""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, TypeGuard, TypeVar

from chatomon import _payload
from chatomon.engine import wording
from chatomon.schemas import Message, ToolCall, ToolResult
from chatomon.schemas.conversation import UNPARSED
from chatomon.schemas.frozen import EMPTY

Native = TypeVar("Native")

OUTCOME_KEY = "chatomon"
"""In a final reply's metadata: the outcome and the turn's id, for front ends."""
HOSTED_KEY = "chatomon_hosted_tools"
"""In a reply's metadata: the tools that the provider has run in the turn, for any draft."""


@dataclass(frozen=True, slots=True)
class Instruction:
    """Text for the model that is no turn of the conversation, such as a system message."""

    text: str
    trusted: bool = True
    """False if a browser could have written the text. It then passes the input chain."""


@dataclass(frozen=True, slots=True)
class ToolOutput:
    """What answers a tool call: a result, or a note such as an approver's reason for a denial."""

    call_id: str
    value: Any
    name: str = ""
    """The tool's name, for a result whose call is not in the conversation."""
    is_note: bool = False
    media: Sequence[Any] = ()
    """As for `screen_result`."""
    extras: Any = None
    """As for `screen_result`."""
    metadata: object = None
    """The framework's metadata in which `Checked.metadata` was stored."""

    def answers(self, call: ToolCall) -> bool:
        """Whether the call has this output's id, and its tool's name if the output gives one."""
        return call.id == self.call_id and self.name in ("", call.name)

    def unknown_call(self) -> ToolCall:
        """What is known of the call if it is not in the conversation."""
        return ToolCall(self.name, id=self.call_id)


Item = Instruction | Message | ToolCall | ToolOutput


class Checked(NamedTuple):
    """What may stand in the place of a message or a tool's result."""

    value: Any
    """The very object that was given, unless `changed`. An edit of a text is a text."""
    text: str
    """The value as the model reads it. For a message, its only text part from now on."""
    changed: bool = True
    """Whether the value or its extras differ from those that were given."""
    withheld: bool = False
    """Whether the value is a placeholder or a notice. A withheld message loses its attachments."""
    media: Sequence[Any] = ()
    """The images and files that may stay with the result."""
    extras: Any = None
    """The extras that may stay with the result, masked in place. None if they must go."""
    ends_turn: bool = False
    """Whether the turn has ended. Go on to the model gate, which gives the reply."""
    metadata: Mapping[str, Any] = EMPTY
    """To store with the result, in metadata of the framework that no model is sent."""


class Translator(ABC, Generic[Native]):
    """Translates between a framework's messages and neutral items."""

    @abstractmethod
    def read(self, message: Native) -> Sequence[Item]:
        """The items in a message, in order. Whatever has an unknown role is a user's `Message`."""

    @abstractmethod
    def write(self, message: Native, changes: Mapping[int, Checked]) -> Native:
        """A copy of the message with some items replaced. The keys are positions in `read`.

        For a tool call, `Checked.value` is the call with other arguments.
        """

    def hosted_tools(self, message: Native) -> Iterable[str]:
        """As `Draft.hosted_tools`, for a message that an agent without a guard may have stored."""
        return ()

    def cites(self, message: Native) -> bool:
        """As `Draft.cites`, for such a message."""
        return False

    def metadata(self, message: Native) -> Mapping[str, Any] | None:
        """The metadata of the message in which `Reply.metadata` was stored."""
        return None

    def hosted_results(self, messages: Iterable[Native]) -> list[ToolResult]:
        """A result for each tool that the provider has run, even if its steps were not stored."""
        names: list[str] = []
        for message in messages:
            names += hosted_names(self.hosted_tools(message), self.cites(message))
            if isinstance(noted := (self.metadata(message) or EMPTY).get(HOSTED_KEY), list):
                names += map(str, noted)
        return list(map(hosted_result, dict.fromkeys(names)))

    def items(self, messages: Iterable[Native]) -> Iterator[Item]:
        """The items of all the messages, in order."""
        return (item for message in messages for item in self.read(message))

    def conversation(self, messages: Iterable[Native]) -> list[Message]:
        """What the user and the assistant said."""
        read = self.read
        return [item for message in messages for item in read(message) if is_said(item)]

    def open_calls(self, messages: Iterable[Native]) -> dict[int, list[ToolOutput]]:
        """A notice to send for each call without a result, by the position of its message."""
        waiting: dict[str, list[tuple[int, ToolCall]]] = {}
        for position, message in enumerate(messages):
            for item in self.read(message):
                if isinstance(item, ToolCall):
                    waiting.setdefault(item.id, []).append((position, item))
                elif is_result(item) and waiting.get(item.call_id):  # Some providers reuse ids.
                    waiting[item.call_id].pop()
        notices: dict[int, list[ToolOutput]] = {}
        for position, call in (placed for calls in waiting.values() for placed in calls):
            notice = ToolOutput(call.id, wording.INTERRUPTED, call.name)
            notices.setdefault(position, []).append(notice)
        return notices

    def last_turn(self, messages: Sequence[Native]) -> list[Item]:
        """The items after the user's last message. Earlier messages are not read."""
        found: list[Item] = []
        for message in reversed(messages):
            for item in reversed(self.read(message)):
                if is_from_user(item):
                    return found[::-1]
                found.append(item)
        return found[::-1]

    def first_new(self, messages: Sequence[Native]) -> int:
        """The position after the assistant's last message. A run answers what follows."""
        position = len(messages)
        while position and not any(map(is_from_assistant, self.read(messages[position - 1]))):
            position -= 1
        return position


class NeutralTranslator(Translator[Any]):
    """For messages that are items already."""

    def read(self, message: Item | None) -> Sequence[Item]:
        return () if message is None else (message,)

    def write(self, message: Item, changes: Mapping[int, Checked]) -> Item:
        return replaced(message, changes[0])


def replaced(item: Item, checked: Checked) -> Item:
    """The item with its checked content."""
    if isinstance(item, Message):
        return replaced_message(item, checked)
    if isinstance(item, ToolCall):
        return ToolCall(item.name, checked.value.arguments, item.id)
    if isinstance(item, ToolOutput):
        return replace(
            item,
            value=checked.value,
            media=checked.media,
            extras=checked.extras,
            metadata=checked.metadata or item.metadata,
        )
    return Instruction(checked.text)


def replaced_message(message: Message, checked: Checked) -> Message:
    return Message(message.role, checked.text, () if checked.withheld else message.attachments)


def is_from_user(item: Item) -> bool:
    return isinstance(item, Message) and item.role == "user"


def is_from_assistant(item: Item) -> bool:
    return isinstance(item, ToolCall) or (isinstance(item, Message) and item.role == "assistant")


def is_said(item: Item) -> TypeGuard[Message]:
    """Whether the item belongs in `ctx.history`, which has no reply without text."""
    return isinstance(item, Message) and (item.role == "user" or bool(item.content))


def is_result(item: Item) -> TypeGuard[ToolOutput]:
    return isinstance(item, ToolOutput) and not item.is_note


class CallIndex:
    """Finds the call that each tool output answers, in a transcript that is read in order.

    Some providers give calls no id, or repeat an id. Outputs then follow the order of the calls.
    """

    def __init__(self) -> None:
        self._calls: dict[str, deque[ToolCall]] = {}
        """By id, from the latest response that used the id. The last one is never removed."""
        self._ids_in_response: set[str] = set()

    def add(self, call: ToolCall) -> None:
        if call.id not in self._ids_in_response:
            self._ids_in_response.add(call.id)
            self._calls[call.id] = deque()
        self._calls[call.id].append(call)

    def end_response(self) -> None:
        """Note that the next call belongs to another response of the model."""
        self._ids_in_response.clear()

    def answer(self, output: ToolOutput) -> ToolCall | None:
        self.end_response()
        if not (calls := self._calls.get(output.call_id)):
            return None
        call = next(filter(output.answers, calls), calls[0])
        if len(calls) > 1 and not output.is_note:
            calls.remove(call)
        return call


def results_in(items: Iterable[Item]) -> Iterator[ToolResult]:
    """Each tool result, with the call that it answers."""
    calls = CallIndex()
    for item in items:
        if isinstance(item, ToolCall):
            calls.add(item)
        elif is_result(item):
            call = calls.answer(item) or item.unknown_call()
            yield ToolResult(call, _payload.to_text(item.value))
        elif is_from_user(item):
            calls.end_response()


def hosted_names(tools: Iterable[str], cites: bool) -> tuple[str, ...]:
    """The tools behind a response. A response that only cites has read the sources somewhere."""
    return tuple(tools) or (("citations",) if cites else ())


def hosted_result(name: str) -> ToolResult:
    return ToolResult(ToolCall(name), "", is_hosted=True)


def read_call(name: str, arguments: Any, id: str | None) -> ToolCall:
    """A call from arguments as a framework holds them: a dict, JSON text, or nothing."""
    parsed = arguments or {}
    if isinstance(parsed, str):
        with suppress(ValueError, RecursionError):
            parsed = _payload.loads(parsed)
    return ToolCall(name, parsed if isinstance(parsed, dict) else {UNPARSED: arguments}, id or "")
