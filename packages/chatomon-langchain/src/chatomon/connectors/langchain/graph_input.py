"""The entry gate, for the input of a graph and for the values of `update_state`."""

from collections.abc import Sequence
from typing import Any, Self

from langchain_core.messages import BaseMessage, HumanMessage, convert_to_messages

from chatomon import ChatomonConfigError
from chatomon.connectors.langchain.entry import admit_messages
from chatomon.connectors.langchain.extras import without
from chatomon.connectors.langchain.messages import role_of, text_of
from chatomon.connectors.langchain.run_state import StateKeys
from chatomon.connectors.langchain.state_updates import in_form_of, map_items, map_update
from chatomon.connectors.langchain.values import Fields, with_edits
from chatomon.engine import Turn, to_text


class GraphInput:
    """All that a caller has given is admitted at once, and then put back in its place."""

    def __init__(self, update: Any, keys: StateKeys) -> None:
        self.update, self.keys = update, keys
        self.fields: dict[str, Any] = {}
        self.items: list[Any] = []
        """The messages, in the form in which they were given."""
        self.text: Any = None
        """The value of the input key."""
        self.edits: dict[str, str] = {}
        """What each changed text has become. The caller may repeat a text under another key."""

    @classmethod
    async def read(cls, update: Any, keys: StateKeys) -> Self:
        given = cls(update, keys)

        async def note_items(items: list[Any]) -> list[Any]:
            given.items = items
            return items

        async def note(fields: Fields) -> Fields:
            if given.fields:
                raise ChatomonConfigError("A graph's input is one update. Pass a dict.")
            given.fields, given.text = dict(fields), fields.get(keys.input or "")
            await map_items(note_items, fields.get(keys.messages))
            return fields

        await map_update(note, update)
        if not isinstance(given.text, str | None):
            kind = type(given.text).__name__
            raise ChatomonConfigError(f"The input's {keys.input!r} must be a text, not {kind}.")
        return given

    def needs_checks(self) -> bool:
        """Whether a user's or a tool's words are among the messages."""
        roles = map(role_of, convert_to_messages(self.items))
        return bool(self.text) or any(role in ("user", "tool") for role in roles)

    def refuse_unnamed_text(self) -> None:
        """Text that comes with no message is likely the user's, under a key that is not named."""
        texts = [key for key, value in self.fields.items() if value and isinstance(value, str)]
        if texts and not (self.items or self.text or self.keys.input):
            raise ChatomonConfigError(
                f"This input has no messages, and its {texts[0]!r} would pass no check. If that is "
                f"the user's text, use from_agent(graph, input_key={texts[0]!r}). Otherwise pass "
                "it in the run's context, or pass a system message with it."
            )

    async def admit(
        self, turn: Turn, stored: Sequence[BaseMessage] | None, answers: Sequence[Any] = ()
    ) -> list[Any]:
        """Check the input, and the user's `answers` to an interrupt. Returns those as admitted."""
        given = convert_to_messages(self.items)
        has_text = bool(self.text) or (self.text is not None and not (given or answers))
        values = [*[self.text] * has_text, *answers]
        asked = [HumanMessage(to_text(value)) for value in values]
        admitted = await admit_messages(turn, [*given, *asked], stored)
        pairs = zip(reversed([*given, *asked]), reversed(admitted), strict=False)
        self.edits = {text_of(old): text_of(new) for old, new in pairs if new is not old}
        texts, admitted = admitted[len(admitted) - len(asked) :], admitted[: -len(asked) or None]
        values = [
            value if new is old else text_of(new)
            for value, old, new in zip(values, asked, texts, strict=True)
        ]
        if has_text:
            self.text = values.pop(0)
        self.items = [  # From the end, since too long a history is dropped.
            item if new is old else in_form_of(item, new, self.keys.keeps_forms)
            for item, old, new in zip(self.items[::-1], given[::-1], admitted[::-1], strict=False)
        ][::-1]
        return values

    async def written(self) -> Any:
        """A copy of the update, with what has been admitted."""

        async def items(_: list[Any]) -> list[Any]:
            return self.items

        async def write(fields: Fields) -> Fields:
            keys = self.keys
            changed = {**fields, **with_edits(without(fields, [keys.messages]), self.edits)}
            if keys.messages in fields:
                changed[keys.messages] = await map_items(items, fields[keys.messages])
            if keys.input and keys.input in fields:
                changed[keys.input] = self.text
            return changed

        return await map_update(write, self.update)
