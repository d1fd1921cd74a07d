"""Checks what a node of a hand-built graph writes, which an unmarked model may have written."""

from collections.abc import Iterable
from typing import Any, cast
from uuid import uuid4

from langchain_core.messages import AIMessage, BaseMessage, ChatMessage, RemoveMessage, ToolMessage
from langchain_core.messages.utils import message_chunk_to_message

from chatomon.connectors.langchain.callbacks import without_callbacks
from chatomon.connectors.langchain.drafts import draft_of, message_of
from chatomon.connectors.langchain.messages import TRANSLATOR, calls_in, role_of, text_of, with_text
from chatomon.connectors.langchain.node_run import NodeRun
from chatomon.connectors.langchain.run_state import Reducers
from chatomon.connectors.langchain.state_updates import items_in, map_update, messages_in
from chatomon.connectors.langchain.values import Fields, texts_in, with_edits
from chatomon.connectors.langchain.writes import Writes, identity, with_outcome
from chatomon.engine import Nucleus, admit, respond


class NodeWrites(Writes):
    """If a reply or a note is rejected, only the node's tool results are kept."""

    def __init__(self, node: NodeRun, state: Any, reducers: Reducers) -> None:
        super().__init__(node.run, state, reducers)
        self.replies: list[AIMessage] = []
        """Those that have passed here, and that no stream has shown."""
        self._notes, self._reply_ids, self.edits = node.notes, node.reply_ids, node.notes.edits
        self._working_copy = node.working_copy
        self._notes.given = [*self._with_notes(self.state).values(), *node.working_copy.shared]
        responses = (m for m in reversed(messages_in(state, self.keys)) if isinstance(m, AIMessage))
        self._last_response = next(responses, None)
        self._last_calls = repr(self._last_response and calls_in(self._last_response))
        self._results: list[BaseMessage] = []
        self._plain_texts: list[str] = []
        self._is_rejected = False

    def read(self, item: Any, keeps_form: bool) -> BaseMessage:
        """A plain text has no role. Unless it is the user's, any model may have written it."""
        if isinstance(item, str) and item not in (*self.run.asked, *self.run.remarks):
            if keeps_form:
                return AIMessage(item)
            self._plain_texts.append(item)  # `add_messages` makes a user message of it.
        if isinstance(item, ChatMessage) and item.role in ("assistant", "ai"):
            return AIMessage(**item.model_dump(exclude={"role", "type"}))
        return super().read(item, keeps_form)

    async def check(self, update: Any) -> Any:
        await self._check_edited_calls(update)
        checked = await super().check(update)
        if not self._is_rejected and self.turn.enforces("output"):
            checked = await self._check_notes(checked)
        await self._notes.write_back(self._working_copy, is_dropped=self._is_rejected)
        if self._is_rejected or self._notes.is_rejected:
            checked = await map_update(self._only_results, checked)
        return await map_update(self._with_originals, checked)

    async def _with_originals(self, fields: Fields) -> Fields:
        return cast(Fields, self._working_copy.with_originals(dict(fields)))

    async def _check_edited_calls(self, update: Any) -> None:
        """A waiting call that the node has edited in place is stored even if it is not returned."""
        message = self._last_response
        if not (message and (calls := calls_in(message))) or repr(calls) == self._last_calls:
            return
        results = (
            each for each in texts_in(update, (ToolMessage,)) if isinstance(each, ToolMessage)
        )
        if {call.id for call in calls} - {result.tool_call_id for result in results}:
            vars(message).update(vars(await without_callbacks(self.check_reply(message))))
            self._last_calls = repr(calls_in(message))

    async def check_fields(self, fields: Fields) -> Fields:
        """A node that only shortens the conversation would fail again in each later turn."""
        self._notes.may_be_dropped |= self._only_shortens(fields)
        return await super().check_fields(fields)

    def _only_shortens(self, fields: Fields) -> bool:
        """Whether these fields remove messages and have no reply, in any form."""
        items = items_in(fields.get(self.keys.messages))
        if not any(isinstance(item, RemoveMessage) for item in items):
            return False
        if (key := self.keys.reply) and self._is_new_reply(key, fields.get(key)):
            return False
        new = (self.read(item, self.keys.keeps_forms) for item in items if not self.is_stored(item))
        return not any(isinstance(message, AIMessage) for message in new)

    async def _check_notes(self, update: Any) -> Any:
        """The notes of an update and of all its `Send`s share a check."""
        data: list[tuple[str, Any]] = []

        async def read(fields: Fields) -> Fields:
            data.extend(self._with_notes(fields).items())
            return fields

        async def edit(fields: Fields) -> Fields:
            return {**fields, **with_edits(self._with_notes(fields), edits)}

        await map_update(read, update)
        new = _besides_messages(value for key, value in data if value is not self.state.get(key))
        nested = (part for part in texts_in(new, (AIMessage,)) if isinstance(part, AIMessage))
        self._notes.drafts += [text_of(reply) for reply in nested if not self.is_stored(reply)]
        edits = await self._notes.edits_for(_besides_messages(value for _, value in data))
        return await map_update(edit, update) if edits else update

    def _with_notes(self, fields: Fields) -> Fields:
        """The keys whose values may hold notes."""
        others = *self._message_keys, self.keys.reply, *self.keys.unchecked
        return {key: value for key, value in fields.items() if key not in others}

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
        if not (isinstance(item, AIMessage) and identity(item) == identity(self._last_response)):
            return True
        known = ((call, self.turn.checked_call(call.id)) for call in calls_in(item))
        return all(seen in (None, call) or call.id in self.run.refusals for call, seen in known)

    async def check_message(self, message: BaseMessage) -> BaseMessage:
        """An edited message stays one object, or `add_messages` would overlook its new id."""
        checked = await self._check_by_role(message)
        if id(message) not in self._before or type(checked) is not type(message):
            return checked
        vars(message).update(vars(checked))
        return message

    async def _check_by_role(self, message: BaseMessage) -> BaseMessage:
        text = text_of(message)
        if isinstance(message, AIMessage):
            return await self.check_reply(message)
        if isinstance(message, ToolMessage):
            if message.tool_call_id not in self.run.answered:
                message = (await self.check_result(message))[0]
            self._results.append(message)
            return message
        is_user = role_of(message) == "user"
        if is_user and self._is_passed_on(text) and not self._notes.may_be_dropped:
            checked = await super().check_value(text, None)
            self._is_rejected |= self.turn.has_ended()
        else:
            checked = await self._notes.check(text)
        if checked != text:
            message = message.model_copy(update={"content": with_text(message.content, checked)})
        if is_user and not self.turn.has_ended() and any(each in text for each in self.run.remarks):
            return (await admit(self.turn, new=[message], translator=TRANSLATOR)).messages[0]
        return message

    def _is_passed_on(self, text: str) -> bool:
        """Whether this is mostly one agent's reply, which the next is to read as a user's."""
        drafts = (each.strip() for each in (*self._notes.drafts, *self._plain_texts))
        return any(draft in text and 2 * len(draft) > len(text) for draft in drafts)

    async def check_reply(self, message: AIMessage) -> AIMessage:
        turn, text, calls = self.turn, text_of(message), calls_in(message)
        has_passed = (text, calls) in self.run.passed or (turn.has_checked(text) and not calls)
        if turn.has_ended():
            self._is_rejected = True
            return message
        if has_passed or not (text or calls):
            # A dict or a pair gets the id under which it was streamed, or it would come twice.
            id = message.id or self._reply_ids.pop(text, None)
            return await super().check_reply(message.model_copy(update={"id": id}))
        message = cast(AIMessage, message_chunk_to_message(message))
        reply = await respond(turn, Nucleus.out_of_reach(draft_of(message)))
        if reply.draft is None:
            self._is_rejected = True
            self.note_edit(text, "")
            return message
        checked = message_of(reply, message, list(reply.calls))
        checked = with_outcome(checked, reply, message.id or str(uuid4()))
        self.run.note_response(checked, reply)
        self.replies.append(checked)
        self.note_edit(text, reply.text)
        return checked


def _besides_messages(values: Iterable[Any]) -> list[Any]:
    """The items of these values, without those that have been checked as messages."""
    items = (item for value in values for item in items_in(value))
    return [item for item in items if not isinstance(item, BaseMessage)]
