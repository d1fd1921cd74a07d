"""Tool steps in the events of custom and remote agents, which no tool hook has seen.

Such an agent runs its tools itself, so a verdict cannot stop a tool. The chains decide what is
stored, what the caller is given, and what other agents read.
"""

import re

from google.adk.events import Event
from google.genai import types

from chatomon.connectors.adk import messages
from chatomon.connectors.adk.results import replace_in_state
from chatomon.engine import Supplied, Turn, clear_call, respond, screen_result
from chatomon.schemas import ToolCall

_A2A_RESPONSE = "a2a:response"
"""In `custom_metadata`: the remote agent's raw task, whose history holds every tool step."""
_A2A_QUESTION = "mock_function_call_for_required_user_input"
_REQUESTS = (*messages.ADK_REQUESTS, "mock_function_call_for_required_user_auth")
"""Calls that ask the client for something, and name no tool."""
_ID = re.compile(r"[\w-]*")


class RemoteSteps:
    """Checks the steps of one run. `run_metadata` is the caller's own, which is on every event."""

    def __init__(self, turn: Turn, run_metadata: dict[str, object] | None) -> None:
        self.turn, self.run_metadata = turn, run_metadata or {}
        self._dropped: set[tuple[str, str]] = set()
        """The id and the name of each call that was blocked. Its result is dropped too."""

    async def check(self, event: Event) -> None:
        """Change the event's calls and results, in place, to what may leave."""
        parts, is_enforced = messages.parts_of(event), self.turn.may_change_tool_steps()
        if event.partial:  # The whole event will bring the steps.
            kept = [part for part in parts if not (is_enforced and _is_step(part))]
        else:
            kept = [checked for part in parts if (checked := await self._checked(part, event))]
        if is_enforced or kept != parts:
            _keep_only_task_state(event)
        if event.content and kept != parts:
            event.content = types.Content(role=event.content.role, parts=kept) if kept else None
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
        if given.name == _A2A_QUESTION:  # The arguments are words for the user.
            question = Supplied("", beside_calls=True, extras=arguments)
            arguments = (await respond(self.turn, question)).extras or {}
        elif given.name == messages.CONFIRMATION and "originalFunctionCall" in arguments:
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
            if key in (*self.run_metadata, _A2A_RESPONSE) or _ID.fullmatch(str(value))
        } or None


def _is_step(part: types.Part) -> bool:
    return bool(part.function_call or part.function_response)


def _keep_only_task_state(event: Event) -> None:
    """ADK reads the state to go on with a task. An empty dict would mean no response."""
    if isinstance(task := (event.custom_metadata or {}).get(_A2A_RESPONSE), dict):
        state = (task.get("status") or {}).get("state")
        status = {"state": state} if state else {}
        kept: object = {"status": status} if "status" in task else {"parts": []}
        messages.add_metadata(event, {_A2A_RESPONSE: kept})
