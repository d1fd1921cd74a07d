"""The gate before storage: the user's message, and what a client sends to resume a run."""

from collections.abc import Iterator, Sequence
from functools import partial

from google.adk.agents import InvocationContext
from google.adk.events import Event
from google.adk.flows.llm_flows import functions
from google.adk.tools.tool_confirmation import ToolConfirmation
from google.genai import types

from chatomon import engine
from chatomon.connectors.adk import messages
from chatomon.engine import Change, Turn, wording
from chatomon.schemas import History, ToolCall, ToolResult

CONFIRMATION = functions.REQUEST_CONFIRMATION_FUNCTION_CALL_NAME
CREDENTIAL = functions.REQUEST_EUC_FUNCTION_CALL_NAME
ADK_REQUESTS = (CONFIRMATION, CREDENTIAL, functions.REQUEST_INPUT_FUNCTION_CALL_NAME)
"""Calls that ADK makes of the client. No model sees them."""


async def enter(
    turn: Turn, invocation: InvocationContext, given: types.Content | None
) -> types.Content | None:
    """Admit the turn. Returns what to store in the place of `given`, if anything."""
    events = await _stored_events(invocation)
    recent = messages.last_turn(events)
    parts = (given.parts or []) if given else []
    message = messages.user_message(parts)
    answers = [part.function_response for part in parts if part.function_response]
    changes = await engine.admit(
        turn,
        stored=History(partial(messages.conversation, events)),
        new=[message] if message else (),
        steps=() if message else _steps(recent),
    )
    if not answers:
        if message:
            await _close_open_calls(invocation, recent)
        return types.Content(role="user", parts=_changed(parts, changes[0])) if changes else None
    calls = {call.id: call for event in events for call in event.get_function_calls()}
    screened = [types.Part(function_response=await _screen(turn, a, calls)) for a in answers]
    own = [part for part in parts if not part.function_response]
    new = screened + (_changed(own, changes[0]) if changes else own)
    return None if new == parts else types.Content(role="user", parts=new)


async def _stored_events(invocation: InvocationContext) -> list[Event]:
    """All of them, even if the run has loaded only the latest."""
    session, config = invocation.session, invocation.run_config
    if config and config.get_session_config:
        whole = await invocation.session_service.get_session(
            app_name=session.app_name, user_id=session.user_id, session_id=session.id
        )
        session = whole or session
    return list(session.events)


def _changed(parts: list[types.Part], change: Change) -> list[types.Part]:
    attachments = [] if change.withheld else [part for part in parts if part.text is None]
    return ([types.Part(text=change.text)] if change.text else []) + attachments


async def _screen(
    turn: Turn, answer: types.FunctionResponse, calls: dict[str | None, types.FunctionCall]
) -> types.FunctionResponse:
    """What the client says that it answers proves nothing, so this goes by the stored call."""
    asked = calls.get(answer.id)
    call = messages.read_call(asked) if asked else ToolCall(answer.name or "", id=answer.id or "")
    if asked and asked.name == answer.name == CREDENTIAL:
        return answer
    if asked and asked.name == answer.name == CONFIRMATION:
        decision = ToolConfirmation.from_response_dict(answer.response or {})
        notes = {
            field: await engine.screen_note(turn, awaiting_approval(asked), note)
            for field, note in (("hint", decision.hint), ("payload", decision.payload))
            if note not in (None, "")
        }
        if (checked := decision.model_copy(update=notes)) == decision:
            return answer
        return answer.model_copy(update={"response": checked.model_dump(exclude_none=True)})
    result = messages.as_result(answer.response)
    if (screened := await engine.screen_result(turn, call, result)) is result:
        return answer
    media = None if screened is wording.RESULT_WITHHELD else answer.parts
    return answer.model_copy(update={"response": messages.as_response(screened), "parts": media})


def awaiting_approval(request: types.FunctionCall) -> ToolCall:
    """The call that one of ADK's confirmation requests is about."""
    original = (request.args or {})["originalFunctionCall"]
    return messages.read_call(types.FunctionCall.model_validate(original))


def _results(event: Event) -> Iterator[types.FunctionResponse]:
    """Without ADK's own responses, and the one that it files while a call awaits approval."""
    for response in event.get_function_responses():
        waiting = response.id in event.actions.requested_tool_confirmations
        if not waiting and response.name not in ADK_REQUESTS:
            yield response


def _calls(event: Event) -> list[tuple[str, types.FunctionCall]]:
    return [(c.id or "", c) for c in event.get_function_calls() if c.name not in ADK_REQUESTS]


def _steps(events: Sequence[Event]) -> list[ToolResult]:
    calls = {id: messages.read_call(call) for event in events for id, call in _calls(event)}
    return [
        ToolResult(calls[response.id], messages.result_text(response))
        for event in events
        for response in _results(event)
        if response.id in calls
    ]


async def _close_open_calls(invocation: InvocationContext, events: Sequence[Event]) -> None:
    """Store a result for each call that the last turn left without one. A late one replaces it."""
    if any(event.isolation_scope for event in events):  # A delegated task spans turns.
        return
    open_calls = engine.unanswered(events, _calls, lambda e: (r.id or "" for r in _results(e)))
    for position, calls in open_calls.items():
        asked = events[position]
        event = Event(
            invocation_id=asked.invocation_id,
            author=asked.author,
            branch=asked.branch,
            content=types.Content(role="user", parts=[interrupted(call) for call in calls]),
        )
        await invocation.session_service.append_event(invocation.session, event)


def interrupted(call: types.FunctionCall | types.FunctionResponse) -> types.Part:
    return messages.notice(wording.INTERRUPTED, call.name, call.id)
