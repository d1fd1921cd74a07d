"""The messages that a run is given, with the changes that the entry gate makes to them."""

from collections.abc import Iterator, Sequence
from typing import Generic

from chatomon import _payload
from chatomon.engine import wording
from chatomon.engine.cache import Replacement
from chatomon.engine.chain import Subject
from chatomon.engine.transcript import CallIndex, Checked, Item, Native, ToolOutput, Translator
from chatomon.engine.turn import Turn
from chatomon.schemas import Message, ToolCall, Verdict

Place = tuple[int, int]
"""The position of a message, and the position of an item in that message."""


class RunInput(Generic[Native]):
    """Changes are collected item by item, and `write` then copies each changed message once."""

    def __init__(
        self,
        turn: Turn,
        translator: Translator[Native],
        stored: Sequence[Native],
        has_store: bool,
        messages: list[Native],
        first_new: int,
    ) -> None:
        self.turn, self.translator = turn, translator
        self.stored, self.has_store = stored, has_store
        self.messages, self.first_new = messages, first_new
        self.changes: dict[int, Checked] = {}
        """The first change to each message, by the position at which the message was given."""
        self.calls = CallIndex()
        """Of the given messages, as far as they have been read."""
        self._unwritten: dict[int, dict[int, Checked]] = {}
        self._dropped = 0
        self._stored_items: Iterator[Item] | None = None
        self._stored_calls: dict[str, list[ToolCall]] = {}

    def read(self, start: int, end: int) -> list[tuple[Place, Item]]:
        read, messages = self.translator.read, self.messages
        return [
            ((position, number), item)
            for position in range(start, end)
            for number, item in enumerate(read(messages[position]))
        ]

    def call_behind(self, output: ToolOutput) -> ToolCall:
        """The call that an output answers. Ask once for each output, in order."""
        return self.calls.answer(output) or self._stored_call(output) or output.unknown_call()

    def _stored_call(self, output: ToolOutput) -> ToolCall | None:
        """The stored history is searched from its end, and only as far as is needed."""
        if self._stored_items is None:
            self._stored_items = self.translator.items(reversed(self.stored))
        if found := next(filter(output.answers, self._stored_calls.get(output.call_id, ())), None):
            return found
        for item in self._stored_items:
            if isinstance(item, ToolCall):
                self._stored_calls.setdefault(item.id, []).append(item)
                if output.answers(item):
                    return item
        return next(iter(self._stored_calls.get(output.call_id, ())), None)

    def subject(self, message: Message) -> Subject:
        """A user's message, to be checked as the next one in the conversation."""
        text, history = _payload.storable(message.content), self.turn.conversation.so_far()
        subject = Subject(text, history=history, attachments=message.attachments)
        if not (message.attachments or text.strip()):  # Providers reject a blank message.
            # An atom with a refusal of its own may not speak English.
            is_english = self.turn.setup.refusal == wording.REFUSAL
            reply = wording.EMPTY_MESSAGE if is_english else None
            subject.refusal = Verdict.block(reply, reason="empty_message")
        return subject

    def replace_text(
        self, place: Place, given: str, subject: Subject, replacement: Replacement | None
    ) -> Checked | None:
        """Note the input chain's decision on the text `given`. Returns the change, if any."""
        if replacement is None or replacement.withheld:
            return self.change(place, self._placeholder())
        text = subject.text if replacement.text is None else replacement.text
        return None if text == given else self.change(place, Checked(text, text))

    def change(self, place: Place, checked: Checked) -> Checked:
        position, number = place
        self._unwritten.setdefault(position, {})[number] = checked
        return checked

    def drop_history(self) -> None:
        """Withhold all of the caller's history, without reading it."""
        self.changes = dict.fromkeys(range(self.first_new), self._placeholder())
        del self.messages[: self.first_new]
        self._dropped, self.first_new = self.first_new, 0

    def write(self) -> None:
        for position, changes in self._unwritten.items():
            self.messages[position] = self.translator.write(self.messages[position], changes)
            self.changes[self._dropped + position] = next(iter(changes.values()))
        self._unwritten = {}

    def _placeholder(self) -> Checked:
        placeholder = self.turn.setup.placeholder
        return Checked(placeholder, placeholder, withheld=True)
