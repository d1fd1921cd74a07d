"""Checks the messages and replies that a node or a tool writes, before LangGraph sees them."""

from copy import copy
from functools import partial
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage, convert_to_messages

from chatomon.connectors.langchain import trimmed_turns
from chatomon.connectors.langchain.binding import validator_of
from chatomon.connectors.langchain.callbacks import without_callbacks
from chatomon.connectors.langchain.drafts import reasoning_of, without_reasoning
from chatomon.connectors.langchain.extras import extras_of, with_checked_content, without
from chatomon.connectors.langchain.messages import read_result, text_of, write_result
from chatomon.connectors.langchain.run_state import Reducers, RunState
from chatomon.connectors.langchain.state_updates import (
    SentFields,
    holds_messages,
    in_form_of,
    items_in,
    map_items,
    map_update,
    messages_in,
)
from chatomon.connectors.langchain.values import Fields, fields_of, with_edits
from chatomon.engine import Checked, Reply, Supplied, respond, screen_result
from chatomon.schemas import ToolCall


class Writes:
    """What a node of `create_agent` writes. A refusal takes the place of a rejected reply.

    Make this before the node runs, since a node may edit the messages of its state in place.
    """

    def __init__(self, run: RunState, state: Any, reducers: Reducers | None = None) -> None:
        self.run, self.turn, self.reducers = run, run.turn, reducers or Reducers()
        self.keys = run.setup.keys.within(self.reducers)
        self.state = fields_of(state)
        self._message_keys = {self.keys.messages, run.setup.keys.messages}
        self._message_keys |= self.reducers.converting
        self.edits: dict[str, str] = {}
        """What each reply's text has become."""
        self._before: dict[object, Any] = {
            name: _content(item)
            for key, value in self.state.items()
            if self.has_messages(key, value)
            for item in items_in(value)
            for name in (identity(item), id(item))  # A node may set a message's id.
        }

    async def check(self, update: Any) -> Any:
        """A copy of the update, as it may be stored and shown."""
        return await without_callbacks(map_update(self.check_fields, update))

    async def check_fields(self, fields: Fields) -> Fields:
        checked = dict(fields)
        for key, value in fields.items():
            if self.has_messages(key, value):
                keeps_form = isinstance(fields, SentFields) or self._keeps_forms(key)
                checked[key] = await map_items(partial(self._check_items, key, keeps_form), value)
        if (key := self.keys.reply or "") and self._is_new_reply(key, checked.get(key)):
            value = checked[key]
            value = self.edits.get(value, value) if isinstance(value, str) else value
            checked[key] = await self.check_value(value, self.keys.reply_type)
            if self.turn.has_ended():  # The refusal's own node writes this key.
                del checked[key]
        copies = {key: value for key, value in checked.items() if not self.has_messages(key, value)}
        return {**checked, **with_edits(copies, self.edits)}

    async def check_value(self, value: Any, kind: Any) -> Any:
        """A reply that is no message: a text if `kind` is None, or else a value of that type."""
        supplied = Supplied(value, "json" if kind else "text", validator_of(kind))
        checked = (await respond(self.turn, supplied)).value
        if isinstance(value, str) and not kind:
            self.note_edit(value, checked)
        return checked

    def note_edit(self, text: str, checked: str) -> None:
        if text and text != checked:
            self.edits[text] = checked

    async def check_message(self, message: BaseMessage) -> BaseMessage:
        if isinstance(message, AIMessage):
            return await self.check_reply(message)
        if isinstance(message, ToolMessage) and message.tool_call_id not in self.run.answered:
            return (await self.check_result(message, is_note=True))[0]
        return message

    async def check_reply(self, message: AIMessage) -> AIMessage:
        """A reply that the model gate may not have given. Its calls are checked as they run."""
        turn = self.turn
        text, beside_calls = text_of(message), bool(message.tool_calls) and not turn.has_ended()
        if not (text or message.tool_calls or turn.has_ended()):
            return without_reasoning(message) if turn.enforces("output") else message
        extras, reasoning = extras_of(message), reasoning_of(message)
        supplied = Supplied(text, beside_calls=beside_calls, extras=extras, reasoning=reasoning)
        reply = await respond(turn, supplied)
        checked = message
        if reply.draft is None:
            checked = AIMessage(reply.text, usage_metadata=message.usage_metadata)
        elif reply.edited:
            checked = with_checked_content(message, reply)
        if not reply.reasoning:
            checked = without_reasoning(checked)
        if checked is message and beside_calls and turn.has_checked(text):  # The gate gave it.
            return message
        return with_outcome(checked, reply, message.id)

    async def check_result(
        self, message: BaseMessage, call: ToolCall | None = None, **flags: Any
    ) -> tuple[BaseMessage, Checked]:
        """A message that answers a call, as the model may read it. `flags` go to the gate."""
        output = read_result(message)
        checked = await screen_result(self.turn, call or output.unknown_call(), output, **flags)
        return write_result(message, checked), checked

    def is_stored(self, item: Any) -> bool:
        """Whether the state had this message already."""
        before = self._before.get(id(item), self._before.get(identity(item), ()))
        return bool(before == _content(item))

    def has_messages(self, key: str, value: Any) -> bool:
        """LangGraph streams a message under any key, so each key counts."""
        return key in self._message_keys or holds_messages(value)

    def read(self, item: Any, keeps_form: bool) -> BaseMessage:
        """The message that an item of an update stands for."""
        return convert_to_messages([item])[0]

    def _keeps_forms(self, key: str) -> bool:
        return self.keys.keeps_forms and key not in self.reducers.converting

    def _is_new_reply(self, key: str, value: Any) -> bool:
        return value not in (None, "", self.state.get(key)) and not self.has_messages(key, value)

    async def _check_items(self, key: str, keeps_form: bool, items: list[Any]) -> list[Any]:
        are_messages, checked = key in self._message_keys, []
        for item in items:
            if (are_messages or isinstance(item, BaseMessage)) and not self.is_stored(item):
                given = self.read(item, keeps_form)
                if given.type != "remove" and (new := await self.check_message(given)) is not given:
                    item = in_form_of(item, new, keeps_form)
            checked.append(item)
        if key == self.keys.messages and not keeps_form:
            return trimmed_turns.with_count(messages_in(self.state, self.keys), checked)
        return checked


def with_outcome(message: AIMessage, reply: Reply, id: str | None) -> AIMessage:
    metadata = {**without(message.response_metadata, [Reply.OUTCOME_KEY]), **reply.metadata}
    return message.model_copy(update={"id": id, "response_metadata": metadata})


def identity(item: Any) -> object:
    return getattr(item, "id", None) or id(item)


def _content(item: Any) -> object:
    """Its blocks are copied, since a node may edit them in place."""
    content = item.get("content") if isinstance(item, dict) else getattr(item, "content", item)
    return list(map(copy, content)) if isinstance(content, list) else content
