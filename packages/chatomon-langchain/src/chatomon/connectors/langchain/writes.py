"""Checks the messages and replies that a node or a tool writes, before LangGraph sees them."""

from functools import partial
from typing import Any, cast
from uuid import uuid4

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    ChatMessage,
    ToolMessage,
    convert_to_messages,
)
from langchain_core.messages.utils import message_chunk_to_message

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
from chatomon.connectors.langchain.resume import texts_in
from chatomon.connectors.langchain.run_state import Reducers, RunState
from chatomon.connectors.langchain.state_updates import (
    Fields,
    SentFields,
    fields_of,
    holds_messages,
    in_form_of,
    items_in,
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

_SHORTEST_QUOTE = 12
"""A shorter text of a model, such as a grader's "yes", may stand in a prompt by chance."""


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
        self._before = {
            _identity(item): _content(item)
            for key, value in self.state.items()
            if self.has_messages(key, value)
            for item in items_in(value)
        }

    async def check(self, update: Any) -> Any:
        """A copy of the update, as it may be stored and shown."""
        checked = await without_callbacks(map_update(self.check_fields, update))
        return await map_update(self._edit_copies, checked) if self.edits else checked

    async def _edit_copies(self, fields: Fields) -> Fields:
        """A node may also store a reply's text by itself, or in a list."""

        async def edit(items: list[Any]) -> list[Any]:
            return [self.edits.get(v, v) if isinstance(v, str) else v for v in items]

        copies = (key for key, value in fields.items() if isinstance(value, str | list))
        return {**fields, **{key: await map_items(edit, fields[key]) for key in copies}}

    async def check_fields(self, fields: Fields) -> Fields:
        checked = dict(fields)
        for key, value in fields.items():
            if self.has_messages(key, value):
                keeps_form = isinstance(fields, SentFields) or self._keeps_forms(key)
                checked[key] = await map_items(partial(self._check_items, key, keeps_form), value)
        if (key := self.keys.reply or "") in checked and self._is_new_reply(key, checked[key]):
            value = checked[key]
            value = self.edits.get(value, value) if isinstance(value, str) else value
            checked[key] = await self.check_value(value, self.keys.reply_type)
            if self.turn.has_ended():  # The refusal's own node writes this key.
                del checked[key]
        return checked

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


class NodeWrites(Writes):
    """What a node of a hand-built graph writes. If a reply is rejected, only results are kept."""

    def __init__(self, node: NodeRun, state: Any, reducers: Reducers) -> None:
        super().__init__(node.run, state, reducers)
        self.replies: list[AIMessage] = []
        """Those that have passed here, and that no stream has shown."""
        self._node = node
        responses = (m for m in reversed(messages_in(state, self.keys)) if isinstance(m, AIMessage))
        self._last_response = _identity(next(responses, None))
        self._results: list[BaseMessage] = []
        self._plain_texts: list[str] = []
        self._is_rejected = False

    def read(self, item: Any, keeps_form: bool) -> BaseMessage:
        """A plain text has no role. Unless it is the user's, any model may have written it."""
        if isinstance(item, str) and item not in (*self.run.asked, *self.run.notes):
            if keeps_form:
                return AIMessage(item)
            self._plain_texts.append(item)  # `add_messages` makes a user message of it.
        if isinstance(item, ChatMessage) and item.role in ("assistant", "ai"):
            return AIMessage(**item.model_dump(exclude={"role", "type"}))
        return super().read(item, keeps_form)

    async def check(self, update: Any) -> Any:
        checked = await super().check(update)
        return await map_update(self._only_results, checked) if self._is_rejected else checked

    async def _only_results(self, _: Fields) -> Fields:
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
        if role_of(message) != "user":
            return message
        if quotes := self._quotes_in(text):
            # One agent's reply, which the next agent is to read as a user's message.
            for quote in quotes:
                if quote in text:  # It may have been masked as a part of a longer one.
                    text = text.replace(quote, await super().check_value(quote, None))
            self._is_rejected |= self.turn.has_ended()
            message = message.model_copy(update={"content": with_text(message.content, text)})
        if not self._is_rejected and any(note in text for note in self.run.notes):
            return (await admit(self.turn, new=[message], translator=TRANSLATOR)).messages[0]
        return message

    def _quotes_in(self, text: str) -> list[str]:
        """The parts that an unmarked model wrote, or the whole text if one part is most of it."""
        drafts = {str(each).strip() for each in texts_in([self._node.drafts, self._plain_texts])}
        quotes = sorted({each for each in drafts if each in text}, key=len, reverse=True)
        if quotes and 2 * len(quotes[0]) > len(text):
            return [text]
        return [quote for quote in quotes if len(quote) >= _SHORTEST_QUOTE]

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
        self.note_edit(text, reply.text)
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
