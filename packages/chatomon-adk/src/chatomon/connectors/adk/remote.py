"""The events of custom and remote agents, which no model or tool hook has seen.

Such an agent runs its tools itself, so a verdict cannot stop a tool. The chains decide what is
stored, what the caller is given, and what other agents read. The event gate then checks the text.
"""

import re
from collections import defaultdict

from google.adk.events import Event
from google.genai import types

from chatomon.connectors.adk import a2a, messages
from chatomon.connectors.adk.results import replace_in_state
from chatomon.engine import Supplied, Turn, clear_call, respond, screen_result
from chatomon.schemas import ToolCall

_REQUESTS = (*messages.ADK_REQUESTS, *a2a.REQUESTS)
"""Calls that ask the client for something, and name no tool."""
_ERROR_WITHHELD = "[Error withheld]"
_ID = re.compile(r"[\w-]*")


class RemoteEvents:
    """Checks the events of one run. `run_metadata` is the caller's own, which is on every event."""

    def __init__(self, turn: Turn, run_metadata: dict[str, object] | None) -> None:
        self.turn, self.run_metadata = turn, run_metadata or {}
        self._dropped: set[tuple[str, str]] = set()
        """The id and the name of each call that was blocked. Its result is dropped too."""
        self._chunks: dict[str, a2a.ArtifactChunks] = defaultdict(a2a.ArtifactChunks)
        """By the name of the agent."""

    async def check(self, event: Event) -> None:
        """Change all but the event's text, in place, to what may leave."""
        turn, is_a2a = self.turn, a2a.is_event(event)
        if is_a2a and turn.enforces("output"):
            self._chunks[event.author].join(event)
        if event.error_message and turn.enforces("output"):
            note = Supplied(event.error_message, beside_calls=True, is_note=True)
            event.error_message = (await respond(turn, note)).text or _ERROR_WITHHELD
        if is_a2a and (turn.enforces("output") or turn.may_change_tool_steps()):
            a2a.keep_only_own_metadata(event, self.run_metadata)
        await self._check_steps(event)
        if is_a2a and not event.partial and (turn.watches("output") or turn.has_ended()):
            await a2a.check_data_and_requests(turn, event)
        if call := a2a.delegating_call(event):
            if event.output is not None:
                event.output = (await screen_result(turn, call, event.output)).value
            elif event.error_message:
                event.error_message = (await screen_result(turn, call, event.error_message)).text

    async def _check_steps(self, event: Event) -> None:
        parts = messages.parts_of(event)
        if not event.partial:
            kept = [checked for part in parts if (checked := await self._checked(part, event))]
        elif self.turn.may_change_tool_steps():  # The whole event will bring the steps.
            kept = [part for part in parts if not messages.is_tool_step(part)]
        else:
            return
        if kept != parts:
            messages.set_parts(event, kept)
            if event.long_running_tool_ids:
                event.long_running_tool_ids &= {c.id for c in event.get_function_calls()}
            self._drop_copies(event)

    async def _checked(self, part: types.Part, event: Event) -> types.Part | None:
        if part.function_call:
            call = await self._checked_call(part.function_call)
            return part.model_copy(update={"function_call": call}) if call else None
        if part.function_response and part.function_response.name not in _REQUESTS:
            answer = await self._checked_result(part.function_response, event)
            return part.model_copy(update={"function_response": answer}) if answer else None
        return part

    async def _checked_call(self, given: types.FunctionCall) -> types.FunctionCall | None:
        arguments = given.args or {}
        if given.name == messages.CONFIRMATION and "originalFunctionCall" in arguments:
            asked = messages.call_to_confirm(given)
            call = self.turn.checked_call(asked.id) or await self._cleared(asked)
            if call is None:
                return None
            if call != asked:
                original = {"id": call.id, "name": call.name, "args": dict(call.arguments)}
                arguments = {**arguments, "originalFunctionCall": original}
        elif given.name not in _REQUESTS and self.turn.watches("tool_call"):
            if (call := await self._cleared(messages.tool_call(given))) is None:
                return None
            arguments = dict(call.arguments)
        is_same = arguments == (given.args or {})
        return given if is_same else given.model_copy(update={"args": arguments})

    async def _cleared(self, call: ToolCall) -> ToolCall | None:
        cleared = await clear_call(self.turn, call)
        if cleared.refusal is None:
            self._dropped.discard((call.id, call.name))
            return cleared.call
        self._dropped.add((call.id, call.name))
        return None

    async def _checked_result(
        self, given: types.FunctionResponse, event: Event
    ) -> types.FunctionResponse | None:
        output, is_reply = messages.tool_output(given), bool(event.actions.skip_summarization)
        if (output.call_id, output.name) in self._dropped:
            return None
        checked = await screen_result(self.turn, output.unknown_call(), output, is_reply=is_reply)
        if not checked.changed:
            return given
        replace_in_state(event.actions.state_delta, output.value, checked.value)
        response, media = messages.as_response(checked.value), list(checked.media) or None
        return given.model_copy(update={"response": response, "parts": media})

    def _drop_copies(self, event: Event) -> None:
        """Keep only the metadata that repeats no step: the caller's, and ids such as a task's."""
        event.custom_metadata = {
            key: value
            for key, value in (event.custom_metadata or {}).items()
            if key in (*self.run_metadata, *a2a.OWN_KEYS) or _ID.fullmatch(str(value))
        } or None
