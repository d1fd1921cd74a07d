"""The entry gate, for the value of `Command(resume=...)`, which LangGraph saves as it comes."""

from collections.abc import Sequence
from typing import Any

from langgraph.types import Interrupt

from chatomon.connectors.langchain.run_state import RunState
from chatomon.connectors.langchain.values import texts_in, with_texts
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
    run.remarks += [note.text for note in notes if note.text]
    return with_texts(value, [note.value for note in notes])
