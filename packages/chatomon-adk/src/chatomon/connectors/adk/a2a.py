"""What is special about the events of a `RemoteA2aAgent`. The A2A SDK need not be installed."""

import json
import logging
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from google.adk.events import Event
from google.genai import types

from chatomon.connectors.adk import _compat, messages
from chatomon.engine import Reply, Supplied, Turn, respond
from chatomon.schemas import ToolCall

RESPONSE = "a2a:response"
"""In `custom_metadata`: the raw task, with all that the remote agent has said and done so far."""
OWN_KEYS = (RESPONSE, "a2a:task_id", "a2a:context_id", "a2a:request", "a2a:status_code")
"""The metadata that stays. Without it, ADK would begin a new conversation with the remote agent."""
_ERROR = "a2a:error"
"""In `custom_metadata`: a copy of the event's `error_message`."""

QUESTION = "mock_function_call_for_required_user_input"
REQUESTS = (QUESTION, "mock_function_call_for_required_user_auth")
"""The calls that ADK makes up when a task waits. Their arguments are words for the user."""
_FINISH_TASK = "finish_task"

_DATA_START, _DATA_END = b"<a2a_datapart_json>", b"</a2a_datapart_json>"
"""ADK stores structured data as a file that holds its JSON between these tags."""

hides_errors = ContextVar("chatomon_hides_a2a_errors", default=False)
"""Set when a remote agent starts under orbitals that could change its error."""


def _hide_error(record: logging.LogRecord) -> bool:
    """ADK logs a remote agent's error before it makes an event of that error."""
    if hides_errors.get() and str(record.msg).startswith("A2A request failed"):
        record.msg, record.args = "A2A request failed. Its event says why.", ()
    return True


logging.getLogger(_compat.A2A_LOGGER).addFilter(_hide_error)


def is_agent(agent: object) -> bool:
    return any(kind.__name__ == "RemoteA2aAgent" for kind in type(agent).__mro__)


def is_event(event: Event) -> bool:
    return any(key in (event.custom_metadata or {}) for key in (RESPONSE, _ERROR))


def delegating_call(event: Event) -> ToolCall | None:
    """If the event ends a task of `mode="task"`, the parent's call that it answers."""
    results = event.get_function_responses()
    if event.isolation_scope and any(result.name == _FINISH_TASK for result in results):
        return ToolCall(event.author, id=event.isolation_scope)
    return None


def has_separate_output(event: Event, text: str) -> bool:
    """Whether the event's output is a task's result which ADK has not taken from `text`."""
    result = messages.as_response(event.output).get("result")
    return bool(delegating_call(event)) and not (isinstance(result, str) and result in text)


def keep_only_own_metadata(event: Event, run_metadata: dict[str, Any]) -> None:
    """Of the raw task, ADK reads only the state. An empty dict would mean no response."""
    given = event.custom_metadata or {}
    kept = {key: given[key] for key in (*run_metadata, *OWN_KEYS) if key in given}
    if RESPONSE in given:
        state = _state(event)
        kept[RESPONSE] = {"status": {"state": state}} if state else {"parts": []}
    if _ERROR in given:
        kept[_ERROR] = event.error_message
    event.custom_metadata = kept


def _raw(event: Event) -> dict[str, Any]:
    raw: dict[str, Any] = (event.custom_metadata or {}).get(RESPONSE, {})
    return raw


def _state(event: Event) -> str | None:
    """The state of the task, or None if the remote agent has answered without a task."""
    status = _raw(event).get("status")
    return None if status is None else status.get("state", "TASK_STATE_UNSPECIFIED")


class ArtifactChunks:
    """Holds back an artifact's chunks, and puts them in the event that ends the artifact or task.

    ADK makes a partial event of each chunk but the last, and no event of the whole artifact.
    """

    def __init__(self) -> None:
        self._held: dict[str, list[types.Part]] = {}
        """The text and the data so far, by the event id that an artifact's chunks share."""

    def join(self, event: Event) -> None:
        parts = messages.parts_of(event)
        if held := self._held.pop(event.id, None):
            is_appended = messages.text_of(held + parts) in _artifact_texts(event)
            parts = _before(held, parts, keeps_text=is_appended)
        if event.partial:
            self._held[event.id] = [p for p in parts if (p.text or _is_data(p)) and not p.thought]
            parts = [part for part in parts if not (part.text or _is_data(part))]
        elif _has_stopped(event):
            while self._held:
                _, held = self._held.popitem()
                is_repeated = messages.text_of(held) in messages.text_of(parts)
                parts = _before(held, parts, keeps_text=not is_repeated)
        messages.set_parts(event, parts)


def _before(held: list[types.Part], parts: list[types.Part], keeps_text: bool) -> list[types.Part]:
    """`parts`, after those of the held parts that they do not replace."""
    return [part for part in held if (keeps_text if part.text else part not in parts)] + parts


def _has_stopped(event: Event) -> bool:
    state = (_state(event) or "unknown").lower()
    return not state.endswith(("submitted", "working", "unknown", "unspecified"))


def _artifact_texts(event: Event) -> list[str]:
    """The text of each artifact, as the raw task has it so far."""
    return [
        "".join(
            part.get("text", "")
            for part in artifact.get("parts", ())
            if not part.get("metadata", {}).get("adk_thought")
        )
        for artifact in _raw(event).get("artifacts", ())
    ]


def _is_data(part: types.Part) -> bool:
    return bool(part.inline_data and (part.inline_data.data or b"").startswith(_DATA_START))


async def check_data_and_requests(turn: Turn, event: Event) -> None:
    """Both are output. If a verdict on one ends the turn, the event says only that ending."""
    parts, kept = messages.parts_of(event), []
    for part in parts:
        reply = None
        if part.function_call and part.function_call.name in REQUESTS:
            reply = await _check_request(turn, part.function_call)
        elif part.inline_data and _is_data(part):
            is_aside = bool(part.thought or messages.text_of(parts))
            reply = await _check_data(turn, part.inline_data, is_aside)
        if reply and reply.draft is None:
            kept, event.long_running_tool_ids = [types.Part(text=reply.text)], None
            break
        if reply is None or reply.text:
            kept.append(part)
    messages.set_parts(event, kept)


async def _check_request(turn: Turn, call: types.FunctionCall) -> Reply | None:
    """ADK puts the words in the call's only argument."""
    if not call.args:
        return None
    name, words = next(iter(call.args.items()))
    reply = await respond(turn, Supplied(words))
    call.args = {name: reply.value}
    return reply


async def _check_data(turn: Turn, file: types.Blob, is_aside: bool) -> Reply:
    """Data that is only an aside is dropped if it is blocked. Otherwise it is the reply."""
    data = (file.data or b"").removeprefix(_DATA_START).removesuffix(_DATA_END)
    value: Any = data.decode(errors="replace")
    with suppress(ValueError):
        value = json.loads(value)
    reply = await respond(turn, Supplied(value, beside_calls=is_aside))
    if reply.edited:
        file.data = _DATA_START + reply.text.encode() + _DATA_END
    return reply
