"""The entry gate, for the value of `Command(resume=...)`, which LangGraph saves as it comes."""

from collections.abc import Callable, Sequence
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.types import Interrupt

from chatomon.connectors.langchain.extras import without
from chatomon.connectors.langchain.run_state import RunState
from chatomon.connectors.langchain.state_updates import fields_of, with_fields
from chatomon.engine import admit, clear_call, read_call, screen_result
from chatomon.schemas import ToolCall

_NO_CALL = ToolCall("interrupt")


async def admit_resume(
    run: RunState, value: Any, interrupts: Sequence[Interrupt], waiting: list[ToolCall]
) -> Any:
    """The value as it may be stored: one answer, or a dict of them by interrupt id."""
    asked = {interrupt.id: interrupt.value for interrupt in interrupts}
    if isinstance(value, dict) and not asked.keys().isdisjoint(value):
        return {k: await _answer(run, v, asked.get(k), waiting) for k, v in value.items()}
    return await _answer(run, value, next(iter(asked.values()), None), waiting)


def texts_in(answer: Any) -> list[Any]:
    """The parts of an answer that a person may have written: all but numbers and booleans."""
    found: list[Any] = []
    _map_texts(found.append, answer)
    return found


def with_texts(answer: Any, texts: list[Any]) -> Any:
    """A copy of the answer, with these in the places of what `texts_in` has found."""
    remaining = iter(texts)
    return _map_texts(lambda _: next(remaining), answer)


def _map_texts(change: Callable[[Any], Any], value: Any) -> Any:
    if value is None or value == "" or isinstance(value, int | float):
        return value
    if type(value) is dict:
        return {key: _map_texts(change, item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)([_map_texts(change, item) for item in value])
    if fields := fields_of(value):  # A message, a pydantic model or a dataclass keeps its type.
        fixed = ("type", "id") if isinstance(value, BaseMessage) else ()
        texts = _map_texts(change, without(fields, fixed))
        return with_fields(value, {**fields, **texts})
    return change(value)


def calls_under_review(question: Any, waiting: list[ToolCall]) -> list[ToolCall]:
    """The calls that an interrupt of `HumanInTheLoopMiddleware` asks about, in its order."""
    match question:
        case {"type": "tool_approval", "tool_call_id": call_id, "name": name, "args": arguments}:
            return [ToolCall(name, arguments, call_id)]
        case {"action_requests": actions, "review_configs": _}:
            left, calls = list(waiting), []
            for action in actions:
                asked = ToolCall(action["name"], action["args"])
                same = (c for c in left if (c.name, c.arguments) == (asked.name, asked.arguments))
                calls.append(call := next(same, asked))
                left = [other for other in left if other is not call]
            return calls
    return []


async def _answer(run: RunState, answer: Any, question: Any, waiting: list[ToolCall]) -> Any:
    calls = calls_under_review(question, waiting)
    match answer:
        case {"decisions": [*decisions]} if calls and len(decisions) == len(calls):
            reviews = zip(decisions, calls, question["review_configs"], strict=True)
            return {
                "decisions": [
                    await _decision(run, decision, call, "reject" in review["allowed_decisions"])
                    for decision, call, review in reviews
                ]
            }
        case {"type": str()} if len(calls) == 1:
            return await _decision(run, answer, calls[0], may_reject=True)
    return await _notes(run, answer, waiting[0] if waiting else _NO_CALL)


async def _decision(run: RunState, decision: Any, call: ToolCall, may_reject: bool) -> Any:
    match decision:
        case {"type": "approve"}:
            return {"type": "approve"}
        case {"type": "edit", "edited_action": {"name": name, "args": arguments}}:
            # Admitting the call puts placeholders for any values that a vault holds.
            admission = await admit(run.turn, new=[read_call(name, arguments, call.id)])
            cleared = await clear_call(run.turn, admission.messages[0])
            if cleared.refusal is None:
                edited = {"name": name, "args": dict(cleared.call.arguments)}
                return {"type": "edit", "edited_action": edited}
            run.refusals[call.id] = cleared.refusal
            run.answered.add(call.id)
            if may_reject:
                return {"type": "reject", "message": cleared.refusal}
            return {"type": "edit", "edited_action": {"name": name, "args": {}}}
        case {"type": "reject" | "respond" as kind}:
            run.answered.add(call.id)
            if not (note := decision.get("message")):
                return {"type": kind} if kind == "reject" else {"type": kind, "message": ""}
            return {"type": kind, "message": await _notes(run, note, call)}
    return await _notes(run, decision, call)


async def _notes(run: RunState, value: Any, call: ToolCall) -> Any:
    """Check each text by itself, so that the decision beside it stands."""
    notes = [await screen_result(run.turn, call, text, is_note=True) for text in texts_in(value)]
    run.notes += [note.text for note in notes if note.text]
    return with_texts(value, [note.value for note in notes])
