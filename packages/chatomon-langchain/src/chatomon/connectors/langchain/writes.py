"""Checks the messages and replies that a node or a tool writes, before LangGraph sees them."""

from functools import partial
from typing import Any, cast
from uuid import uuid4

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage, convert_to_messages
from langchain_core.messages.utils import message_chunk_to_message
from langgraph.types import Overwrite

from chatomon.connectors.langchain import trimmed_turns
from chatomon.connectors.langchain.binding import validator_of
from chatomon.connectors.langchain.callbacks import without_callbacks
from chatomon.connectors.langchain.drafts import (
    draft_of,
    message_of,
    reasoning_of,
    without_reasoning,
)
from chatomon.connectors.langchain.extras import extras_of, with_checked_content, without
from chatomon.connectors.langchain.messages import (
    TRANSLATOR,
    calls_in,
    read_result,
    role_of,
    text_of,
    with_text,
    write_result,
)
from chatomon.connectors.langchain.node_run import NodeRun
from chatomon.connectors.langchain.run_state import RunState
from chatomon.connectors.langchain.state_updates import (
    Fields,
    fields_of,
    in_form_of,
    map_items,
    map_update,
    messages_in,
)
from chatomon.engine import (
    Checked,
    Nucleus,
    Reply,
    Request,
    Supplied,
    admit,
    respond,
    screen_result,
)
from chatomon.schemas import Draft, ToolCall


class Writes:
    """What a node of `create_agent` writes. A refusal takes the place of a rejected reply.

    Make this before the node runs, since a node may edit the messages of its state in place.
    """

    def __init__(self, run: RunState, state: Any) -> None:
        self.run, self.turn, self.keys = run, run.turn, run.setup.keys
        self.state = fields_of(state)
        self.edits: dict[str, str] = {}
        """What each reply's text has become."""
        self._before = {
            _identity(item): _content(item)
            for key, value in self.state.items()
            if self.has_messages(key, value)
            for item in (value if isinstance(value, list | tuple) else [value])
        }

    async def check(self, update: Any) -> Any:
        """A copy of the update, as it may be stored and shown."""
        return await without_callbacks(map_update(self.check_fields, update))

    async def check_fields(self, fields: Fields) -> Fields:
        checked = dict(fields)
        for key, value in fields.items():
            if self.has_messages(key, value):
                checked[key] = await map_items(partial(self._check_items, key), value)
        for key, value in checked.items():  # A node may also store a reply's text by itself.
            if isinstance(value, str):
                checked[key] = self.edits.get(value, value)
        if (key := self.keys.reply or "") in checked and self._is_new_reply(key, checked[key]):
            checked[key] = await self.check_value(checked[key], self.keys.reply_type)
            if self.turn.has_ended():  # The refusal's own node writes this key.
                del checked[key]
        return checked

    async def check_value(self, value: Any, kind: Any) -> Any:
        """A reply that is no message: a text if `kind` is None, or else a value of that type."""
        supplied = Supplied(value, "json" if kind else "text", validator_of(kind))
        return (await respond(self.turn, supplied)).value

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
        return _with_outcome(checked, reply, message.id)

    async def check_result(
        self, message: BaseMessage, call: ToolCall | None = None, **flags: Any
    ) -> tuple[BaseMessage, Checked]:
        """A message that answers a call, as the model may read it. `flags` go to the gate."""
        output = read_result(message)
        checked = await screen_result(self.turn, call or output.unknown_call(), output, **flags)
        return write_result(message, checked), checked

    def is_stored(self, item: Any) -> bool:
        """Whether the state had this message already."""
        return self._before.get(_identity(item), ()) == _content(item)

    def has_messages(self, key: str, value: Any) -> bool:
        """LangGraph streams a message under any key, so each key counts."""
        if key == self.keys.messages or isinstance(value, BaseMessage):
            return True
        if isinstance(value, Overwrite):
            return self.has_messages(key, value.value)
        return isinstance(value, list | tuple) and any(isinstance(v, BaseMessage) for v in value)

    def _is_new_reply(self, key: str, value: Any) -> bool:
        return value not in (None, "", self.state.get(key)) and not self.has_messages(key, value)

    async def _check_items(self, key: str, items: list[Any]) -> list[Any]:
        is_conversation, checked = key == self.keys.messages, []
        for item in items:
            if (is_conversation or isinstance(item, BaseMessage)) and not self.is_stored(item):
                (given,) = convert_to_messages([item])
                if given.type != "remove" and (new := await self.check_message(given)) is not given:
                    item = in_form_of(item, new, self.keys)
            checked.append(item)
        if is_conversation and not self.keys.keeps_forms:
            return trimmed_turns.with_count(messages_in(self.state, self.keys), checked)
        return checked


class NodeWrites(Writes):
    """What a node of a hand-built graph writes. If a reply is rejected, only results are kept."""

    def __init__(self, node: NodeRun, state: Any) -> None:
        super().__init__(node.run, state)
        self.replies: list[AIMessage] = []
        """Those that have passed here, and that no stream has shown."""
        self._node = node
        responses = (m for m in reversed(messages_in(state, self.keys)) if isinstance(m, AIMessage))
        self._last_response = _identity(next(responses, None))
        self._results: list[BaseMessage] = []
        self._is_rejected = False

    async def check_fields(self, fields: Fields) -> Fields:
        checked = await super().check_fields(fields)
        if not self._is_rejected:
            return checked
        kept, self._results, self.replies = self._results, [], []
        if kept and self.keys.replaces_messages:
            kept = [*self.state.get(self.keys.messages, ()), *kept]
        return {self.keys.messages: kept} if kept else {}

    async def check_value(self, value: Any, kind: Any) -> Any:
        was_shown = self.turn.has_checked(value)
        checked = await super().check_value(value, kind)
        self._is_rejected |= self.turn.has_ended()
        if not (kind or was_shown):
            metadata = self.turn.reply_metadata()
            self.replies.append(AIMessage(checked, id=str(uuid4()), response_metadata=metadata))
        return checked

    def is_stored(self, item: Any) -> bool:
        """A call that the node has edited is new, since the node that runs it may have no gate."""
        if not super().is_stored(item):
            return False
        if not (isinstance(item, AIMessage) and _identity(item) == self._last_response):
            return True
        known = ((call, self.turn.checked_call(call.id)) for call in calls_in(item))
        return all(seen in (None, call) or call.id in self.run.refusals for call, seen in known)

    async def check_message(self, message: BaseMessage) -> BaseMessage:
        text = text_of(message)
        if isinstance(message, AIMessage):
            return await self.check_reply(message)
        if isinstance(message, ToolMessage):
            if message.tool_call_id not in self.run.answered:
                message = (await self.check_result(message))[0]
            self._results.append(message)
        elif role_of(message) != "user":
            pass
        elif any(draft in text and 2 * len(draft) > len(text) for draft in self._node.drafts):
            # One agent's reply, which the next agent is to read as a user's message.
            checked = await super().check_value(text, None)
            self._is_rejected |= self.turn.has_ended()
            return message.model_copy(update={"content": with_text(message.content, checked)})
        elif any(note in text for note in self.run.notes):
            return (await admit(self.turn, new=[message], translator=TRANSLATOR)).messages[0]
        return message

    async def check_reply(self, message: AIMessage) -> AIMessage:
        turn, text, calls = self.turn, text_of(message), calls_in(message)
        has_passed = (text, calls) in self.run.passed or (turn.has_checked(text) and not calls)
        if turn.has_ended():
            self._is_rejected = True
            return message
        if has_passed or not (text or calls):
            # With the id under which it was streamed, the reply is not streamed a second time.
            id = message.id or self._node.reply_ids.pop(text, None)
            return await super().check_reply(message.model_copy(update={"id": id}))
        message = cast(AIMessage, message_chunk_to_message(message))
        reply = await respond(turn, Written(draft_of(message)))
        if reply.draft is None:
            self._is_rejected = True
            return message
        checked = message_of(reply, message, list(reply.calls))
        checked = _with_outcome(checked, reply, message.id or str(uuid4()))
        self.run.note_response(checked, reply)
        self.replies.append(checked)
        self.edits[text] = reply.text
        return checked


class Written(Nucleus):
    """A response of a model that is out of reach, so that it cannot be rewritten."""

    can_call = False

    def __init__(self, draft: Draft) -> None:
        self.supplied = draft

    async def call(self, request: Request) -> Draft:
        raise NotImplementedError


def _with_outcome(message: AIMessage, reply: Reply, id: str | None) -> AIMessage:
    metadata = {**without(message.response_metadata, ["chatomon"]), **reply.metadata}
    return message.model_copy(update={"id": id, "response_metadata": metadata})


def _identity(item: Any) -> object:
    return getattr(item, "id", None) or id(item)


def _content(item: Any) -> object:
    return item.get("content") if isinstance(item, dict) else getattr(item, "content", item)
