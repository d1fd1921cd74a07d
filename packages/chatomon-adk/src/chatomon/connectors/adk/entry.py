"""The gate before storage: the user's message, and what a client sends to resume a run."""

from collections.abc import Sequence

from google.adk.agents import InvocationContext
from google.adk.events import Event, get_active_events
from google.adk.tools.tool_confirmation import ToolConfirmation
from google.genai import types

from chatomon.connectors.adk import a2a, messages
from chatomon.connectors.adk.messages import TRANSLATOR
from chatomon.engine import Checked, Item, ToolOutput, Turn, admit, to_text
from chatomon.schemas import Message


async def admit_content(
    turn: Turn, invocation: InvocationContext, given: types.Content | None
) -> types.Content | None:
    """Admit the turn, and return the content that may be stored: `given`, or a changed copy."""
    events = await _stored_events(invocation)
    parts = (given.parts or []) if given else []
    message = messages.user_message(parts)
    answers = [_Answer(part.function_response, events) for part in parts if part.function_response]
    outputs = [output for answer in answers for output in answer.outputs.values()]
    new: Sequence[Event | Item] = [*outputs, message] if message else outputs
    admission = await admit(turn, stored=events, new=new, translator=TRANSLATOR, has_store=True)
    if events and message and not answers:
        await _close_open_calls(invocation, events)
    if not admission:
        return given
    changes = map(admission.get, range(len(new)))
    results = [answer.part({key: next(changes) for key in answer.outputs}) for answer in answers]
    own = [part for part in parts if not part.function_response]
    if change := next(changes, None):
        attachments = [] if change.withheld else [part for part in own if part.text is None]
        own = ([types.Part(text=change.text)] if change.text else []) + attachments
    return types.Content(role="user", parts=results + own)


class _Answer:
    """A client's answer to a call. The client can give it any name, so the stored call decides."""

    def __init__(self, given: types.FunctionResponse, events: Sequence[Event]) -> None:
        self.given = given
        self.decision: ToolConfirmation | None = None
        self.outputs: dict[str, Item] = {}
        """What must be checked, by the field that holds it."""
        calls = (call for event in reversed(events) for call in event.get_function_calls())
        asked = next((call for call in calls if call.id == given.id), None)
        if asked and asked.name == given.name == messages.CONFIRMATION:
            self.decision = ToolConfirmation.from_response_dict(given.response or {})
            call = messages.call_to_confirm(asked)
            for field in "hint", "payload":
                if (note := getattr(self.decision, field)) not in (None, ""):
                    self.outputs[field] = ToolOutput(call.id, note, call.name, is_note=True)
        elif asked and asked.name == a2a.QUESTION:  # ADK sends this on as the user's own words.
            self.outputs["response"] = Message("user", to_text(messages.tool_output(given).value))
        elif not (asked and asked.name == given.name == messages.CREDENTIAL):
            self.outputs["response"] = messages.tool_output(given)

    def part(self, changes: dict[str, Checked | None]) -> types.Part:
        """The answer with the changes to its `outputs`."""
        answer = self.given.model_copy()
        if result := changes.get("response"):
            answer.response = messages.as_response(result.value)
            answer.parts = list(result.media) or None
        elif self.decision:
            notes = {field: change.value for field, change in changes.items() if change}
            answer.response = self.decision.model_copy(update=notes).model_dump(exclude_none=True)
        return types.Part(function_response=answer)


async def _stored_events(invocation: InvocationContext) -> list[Event]:
    """All events that no rewind has taken back, even if the run has loaded only the latest."""
    session, config = invocation.session, invocation.run_config
    if config and config.get_session_config:
        whole = await invocation.session_service.get_session(
            app_name=session.app_name, user_id=session.user_id, session_id=session.id
        )
        session = whole or session
    return get_active_events(session.events)


async def _close_open_calls(invocation: InvocationContext, events: Sequence[Event]) -> None:
    """Store a result for each call that the last turn left without one. A late one replaces it."""
    starts = (n for n in reversed(range(len(events))) if messages.is_user_message(events[n]))
    last_turn = events[next(starts, -1) + 1 :]
    if any(event.isolation_scope for event in last_turn):  # A delegated task spans turns.
        return
    for position, notices in TRANSLATOR.open_calls(last_turn).items():
        asked = last_turn[position]
        if a2a.is_event(asked):  # ADK would send the result to the remote agent.
            continue
        event = Event(
            invocation_id=asked.invocation_id,
            author=asked.author,
            branch=asked.branch,
            content=types.Content(role="user", parts=list(map(messages.result_part, notices))),
        )
        await invocation.session_service.append_event(invocation.session, event)
