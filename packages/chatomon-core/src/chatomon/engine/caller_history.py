"""Cleans the history that a caller passes in, since a browser resends what was blocked or masked.

This module finds the texts to check, and turns the decisions into changes of the messages.
`replay` makes the decisions.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from chatomon import _payload
from chatomon.engine import replay, wording
from chatomon.engine.chain import Subject, vault_failure
from chatomon.engine.extras import edited_extras, readable_extras
from chatomon.engine.replay import OldText
from chatomon.engine.run_input import Place, RunInput
from chatomon.engine.transcript import Checked, Instruction, ToolOutput, is_said
from chatomon.engine.turn import Turn
from chatomon.schemas import Message, ToolCall
from chatomon.schemas.context import Part


class _OldOutput(NamedTuple):
    place: Place
    output: ToolOutput
    result: OldText
    extras: OldText | None


class _Step(NamedTuple):
    place: Place
    item: ToolCall | ToolOutput | None
    """None for a user's message, which ends the steps of a turn."""
    history: Sequence[Message]
    texts_of_turn: list[OldText]
    """The list to which a checked result is added. The last turn's list is `last_turn`."""


class CallerHistory:
    """Texts from the caller that are checked as history: no verdict on them decides the turn."""

    def __init__(self, given: RunInput[Any]) -> None:
        self._given, self._turn = given, given.turn
        self._texts: list[OldText] = []
        self._messages: list[tuple[Place, str, OldText]] = []
        self._outputs: list[_OldOutput] = []
        self._replies: list[tuple[Place, int]] = []
        """Each reply that may hold a vault's values, with its index in the conversation."""
        self._calls: list[tuple[Place, ToolCall]] = []
        """Each call that may hold a vault's values."""
        self.last_turn: list[OldText] = []
        """The user's last message and the results after it, as far as they are checked."""

    async def read(self) -> None:
        """Add all that stands before the run's new messages."""
        given, setup, conversation = self._given, self._turn.setup, self._turn.conversation
        checks_input = setup.checks_old("input")
        steps: list[_Step] = []
        for place, item in given.read(0, given.first_new):
            if isinstance(item, Message) and item.role == "user":
                self.last_turn = []
                if checks_input and (item.content != setup.placeholder or item.attachments):
                    self.add_message(place, item, len(conversation.given))
                    self.last_turn = self._texts[-1:]
                conversation.append(item)
                if steps and steps[-1].item:
                    steps.append(_Step(place, None, (), []))
            elif isinstance(item, ToolCall | ToolOutput):
                steps.append(_Step(place, item, conversation.so_far(), self.last_turn))
            elif isinstance(item, Instruction):
                if checks_input and not item.trusted:
                    self.add_message(place, Message("user", item.text))
            elif is_said(item):
                if setup.keepers:
                    self._replies.append((place, len(conversation.given)))
                    item = await conceal_reply(given, place, item)
                conversation.append(item)
        if setup.keepers:  # The user's messages put values back into a vault that has lost them.
            await self._decide()
        for step in steps:
            await self._add_step(step)

    def add_message(self, place: Place, message: Message, index: int | None = None) -> None:
        """Add a text for the input chain. `index` is its index in the conversation, if any."""
        subject = self._given.subject(message)
        subject.replayed = subject.cached = True
        text = OldText(self._turn.setup.chains["input"], subject, index)
        self._texts.append(text)
        self._messages.append((place, message.content, text))

    async def check(self) -> None:
        """Check what has been added, and note the changes."""
        given, conversation = self._given, self._turn.conversation
        await self._decide()
        # The old texts may just have put more values back into the vault.
        for place, call in self._calls:
            await conceal_call(given, place, call)
        for place, index in self._replies:
            if (reply := conversation.given[index]).content != self._turn.setup.placeholder:
                conversation.replace(index, await conceal_reply(given, place, reply))
        for place, content, text in self._messages:
            given.replace_text(place, content, text.subject, text.replacement)
        for old in self._outputs:
            if checked := _changed_output(old):
                given.change(old.place, checked)

    async def _decide(self) -> None:
        texts, self._texts = self._texts, []
        await replay.decide(self._turn, texts)

    async def _add_step(self, step: _Step) -> None:
        given, place, item = self._given, step.place, step.item
        if isinstance(item, ToolCall):
            if self._turn.setup.keepers:
                self._calls.append((place, item))
                item = await conceal_call(given, place, item)
            given.calls.add(item)
        elif item is None:
            given.calls.end_response()
        elif self._turn.setup.keepers or self._turn.setup.checks_old("tool_result"):
            await self._add_output(step, item, given.call_behind(item))

    async def _add_output(self, step: _Step, output: ToolOutput, call: ToolCall) -> None:
        if self._turn.setup.keepers:
            output = await self._conceal_output(step.place, output, call)
        if self._turn.setup.checks_old("tool_result"):
            result, extras = self._add_value(step.history, call, output.value, "text"), None
            if output.extras is not None:
                extras = self._add_value(step.history, call, output.extras, "extras")
            self._outputs.append(_OldOutput(step.place, output, result, extras))
            step.texts_of_turn.append(result)

    def _add_value(
        self, history: Sequence[Message], call: ToolCall, value: Any, part: Part
    ) -> OldText:
        text, form = _payload.render(value)
        subject = Subject(_payload.storable(text), form, history, tool=call, part=part)
        subject.replayed = subject.cached = True
        old = OldText(self._turn.setup.chains["tool_result"], subject)
        if text in wording.NOTICES:
            old.replacement = replay.UNCHANGED
        else:
            self._texts.append(old)
        return old

    async def _conceal_output(self, place: Place, output: ToolOutput, call: ToolCall) -> ToolOutput:
        """A browser resends the results of its own tools with the real values in them."""
        value = await _conceal(self._turn, output.value, wording.RESULT_WITHHELD, call)
        extras = output.extras
        if extras is not None:
            extras = await _conceal(self._turn, extras, None, call)
        if checked := _with_edits(output, value, extras):
            self._given.change(place, checked)
            return replace(output, value=checked.value, extras=checked.extras)
        return output


async def conceal_reply(given: RunInput[Any], place: Place, reply: Message) -> Message:
    """An assistant's message from the caller, with placeholders for a vault's values again."""
    text = await _conceal(given.turn, reply.content, if_vault_fails=given.turn.setup.placeholder)
    if text == reply.content:
        return reply
    given.change(place, Checked(text, text))
    return replace(reply, content=text)


async def conceal_call(given: RunInput[Any], place: Place, call: ToolCall) -> ToolCall:
    """A call from the caller, with placeholders for a vault's values again."""
    if not call.arguments:
        return call
    arguments = call.arguments
    try:
        for keeper in given.turn.setup.keepers:
            arguments = await keeper.conceal_arguments(call.name, arguments, given.turn)
    except Exception as error:  # A call that is still waiting must not run without its arguments.
        given.turn.end(vault_failure(given.turn, "input", error, replayed=True))
        arguments = {}
    if arguments is call.arguments:
        return call
    call = replace(call, arguments=arguments)
    given.change(place, Checked(call, call.arguments_json))
    return call


async def _conceal(
    turn: Turn, value: Any, if_vault_fails: Any, call: ToolCall | None = None
) -> Any:
    try:
        for keeper in turn.setup.keepers:
            value = await keeper.conceal_resent(value, turn, call)
    except Exception as error:
        vault_failure(turn, "input", error, replayed=True)
        return if_vault_fails
    return value


def _changed_output(old: _OldOutput) -> Checked | None:
    output = old.output
    if (old.result.replacement or replay.WITHHELD).withheld:
        notice = wording.NOTE_WITHHELD if output.is_note else wording.RESULT_WITHHELD
        return Checked(notice, notice, withheld=True)
    extras = _decided(output.extras, old.extras) if old.extras else None
    return _with_edits(output, _decided(output.value, old.result), extras)


def _decided(value: Any, text: OldText) -> Any:
    """The value as the chain left it, or None if it is withheld."""
    replacement = text.replacement or replay.WITHHELD
    if replacement.withheld:
        return None
    edited = edited_extras if text.subject.part == "extras" else _payload.edited
    return value if replacement.text is None else edited(value, replacement.text)


def _with_edits(output: ToolOutput, value: Any, extras: Any) -> Checked | None:
    """The change that gives an output this value and these extras, or None if it has them."""
    if value is not output.value:
        extras = readable_extras(extras)
    elif extras is output.extras:
        return None
    return Checked(value, _payload.to_text(value), media=output.media, extras=extras)
