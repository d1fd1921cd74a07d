"""The gate around tools: their calls, their results and exceptions, and approvers' notes."""

import traceback
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from chatomon import _payload
from chatomon.engine import wording
from chatomon.engine.chain import Subject, run_chain, vault_failure
from chatomon.engine.extras import edited_extras, readable_extras
from chatomon.engine.handover import note_guidance, reveal_call
from chatomon.engine.ledger import Passed, ToolStep
from chatomon.engine.nucleus import Supplied
from chatomon.engine.replay import remember
from chatomon.engine.replies import check_extras, check_supplied
from chatomon.engine.rules import Stop
from chatomon.engine.transcript import Checked, ToolOutput
from chatomon.engine.turn import Turn
from chatomon.errors import ChatomonConfigError, ToolFailed
from chatomon.schemas import ToolCall
from chatomon.schemas.context import Part
from chatomon.scope import ToolDidNotRun


@dataclass(frozen=True, slots=True)
class Cleared:
    """Whether a tool may run, and with what."""

    call: ToolCall
    """The call as it may be shown and stored."""
    arguments: Mapping[str, Any]
    """For the tool alone. They may hold real values from a vault, which nothing else may see."""
    changed: bool = False
    """Whether `arguments` differ from those that were given."""
    refusal: str | None = None
    """If set, the tool must not run, and this text is its result."""


async def clear_call(
    turn: Turn, call: ToolCall, validate: _payload.Validator | None = None
) -> Cleared:
    """Call this just before a tool runs.

    A call that this run's model gate has passed is not checked again. Any other call is: one that
    was approved since, or whose arguments have changed.

    Args:
        validate: The schema of the tool's arguments, which an edit must fit.
    """
    turn.require_admitted()
    if not turn.runs_tools:
        return Cleared(call, call.arguments, refusal=turn.tools.refuse(call))
    checked = call
    if turn.watches("tool_call") and not turn.tools.is_cleared(call):
        replaced = turn.tools.earlier_versions([call])
        passed = await check_calls(turn, (call,), lambda _: validate, replaced)
        if isinstance(passed, Stop):
            _withhold(turn, passed)
            return Cleared(call, call.arguments, refusal=turn.tools.refuse(call))
        (checked,) = passed
    step = turn.tools.start(checked)
    revealed = await _revealed(turn, checked) if turn.setup.keepers else checked
    if isinstance(revealed, str):
        turn.tools.drop(step)
        step.note_passed("text", revealed, Passed(revealed))
        return Cleared(checked, checked.arguments, refusal=revealed)
    if turn.listener:
        turn.listener.on_tool_start(checked)
    return Cleared(checked, revealed.arguments, changed=revealed != call)


async def check_calls(
    turn: Turn,
    calls: tuple[ToolCall, ...],
    validator: Callable[[str], _payload.Validator | None],
    replaced: Collection[ToolStep],
) -> tuple[ToolCall, ...] | Stop:
    """The calls as they may run, or the first objection to any of them.

    Args:
        replaced: The earlier versions of these calls, which do not count as other calls.
    """
    if not turn.watches("tool_call"):
        return calls
    others = turn.tools.others(besides=replaced)
    passed: tuple[ToolCall, ...] = ()
    guidance: tuple[str, ...] = ()
    for call in calls:
        text, form = _payload.render(dict(call.arguments))
        fits = partial(_payload.fits, text, validate=validator(call.name))
        subject = Subject(text, form, tool=call, tool_calls=others + passed, fits=fits)
        run = await run_chain(turn, "tool_call", subject)
        if run.stop:
            return run.stop
        if run.guidance:
            guidance += run.guidance
            note_guidance(turn, call)
        passed += (call if run.text == text else replace(call, arguments=_payload.loads(run.text)),)
    turn.guide(guidance)
    return passed


async def screen_result(
    turn: Turn,
    call: ToolCall,
    result: Any,
    *,
    media: Sequence[Any] = (),
    extras: Any = None,
    is_note: bool = False,
    is_reply: bool = False,
) -> Checked:
    """Call this with whatever answers a call, before anything stores, shows or sends it.

    Call it again wherever a user's hook could have changed the result. A result that the turn has
    checked is not checked twice, and a changed one takes the place of the first.

    Args:
        call: The call that is answered. If the turn has seen the call, its id is enough.
        result: Any value. An edit of a value that is no text keeps its types where it can. Pass
            an exception that will leave the tool as it is, and raise the `value` that comes back:
            the same exception if all of its text has passed, and otherwise a `ToolFailed`. If
            that reaches the end of the turn, the run's caller gets the tool's own exception.
            A `ToolOutput` stands for its value, its media and its extras.
        media: Images and files, which pass uninspected and are withheld with the result.
        extras: Data that is stored with the result and can repeat it, such as an artifact.
        is_note: The text is not the tool's: it is an approver's reason for a denial, say.
        is_reply: The result is also the final reply, so it must pass the output chain too.
    """
    if isinstance(result, ToolOutput):
        result, media, extras = result.value, result.media, result.extras
    if isinstance(result, BaseException):
        return await _screen_exception(turn, turn.tools.step(call).call, result)
    if not turn.watches("tool_result") and not is_reply:
        text = result if isinstance(result, str) else ""
        ended = turn.has_ended()
        return Checked(result, text, changed=False, media=media, extras=extras, ends_turn=ended)
    step = turn.tools.step(call)
    value, passed = await _check_value(turn, step, result, "text", is_note)
    metadata = turn.ending_metadata()
    if is_reply and not passed.withheld and passed.text not in wording.NOTICES:
        reply = await check_supplied(turn, Supplied(value))
        if reply.draft is None:
            value, metadata = wording.RESULT_WITHHELD, turn.ending_metadata()
            passed = Passed(value, withheld=True)
        else:
            value, passed, metadata = reply.value, Passed(reply.text), reply.metadata
        step.note_passed("text", passed.text, passed)
    kept = None if passed.withheld else extras
    if kept is not None and turn.may_change_results():
        kept, extras_passed = await _check_value(turn, step, kept, "extras", is_note=True)
        kept = None if extras_passed.withheld else kept
    if value is not result and not isinstance(result, Iterator):
        kept = readable_extras(kept)
    if is_reply:
        kept = await check_extras(turn, kept)
    return Checked(
        value,
        passed.text,
        changed=value is not result or kept is not extras or bool(passed.withheld and media),
        withheld=passed.withheld,
        media=() if passed.withheld else media,
        extras=kept,
        ends_turn=turn.has_ended(),
        metadata=metadata,
    )


async def _check_value(
    turn: Turn, step: ToolStep, value: Any, part: Part, is_note: bool
) -> tuple[Any, Passed]:
    """The value as it may be read, and its text."""
    if isinstance(value, Iterator):  # Reading would use it up.
        value = list(value)
    text, form = _payload.render(value)
    passed = None if form == "too_deep" else step.passed.get((part, text))
    if text in wording.NOTICES:
        return value, passed or Passed(text)
    if passed is None or (not is_note and turn.tools.is_waiting(step)):
        passed = await _run_chain(turn, step.call, value, Subject(text, form, part=part), is_note)
        step.note_passed(part, text, passed)
        if not is_note:
            turn.tools.record(step, passed.text)
    if passed.withheld:
        return passed.text, passed
    edited = edited_extras if part == "extras" else _payload.edited
    return value if passed.text == text else edited(value, passed.text), passed


async def _run_chain(
    turn: Turn, call: ToolCall, value: Any, subject: Subject, is_note: bool
) -> Passed:
    withheld = Passed(wording.NOTE_WITHHELD if is_note else wording.RESULT_WITHHELD, withheld=True)
    if turn.setup.keepers:
        try:
            subject.text, subject.form = _payload.render(await _concealed(turn, call, value))
        except Exception as error:
            turn.end(vault_failure(turn, "tool_result", error))
            return Passed(wording.NOT_RUN, True) if isinstance(error, ToolDidNotRun) else withheld
    subject.text, subject.tool = _payload.storable(subject.text), call
    if turn.listener and not is_note:
        turn.listener.on_tool_result(call, subject.text)
    subject.cached = turn.setup.checks_old("tool_result")
    run = await run_chain(turn, "tool_result", subject)
    if subject.cached:
        remember(run)
    if run.stop:
        if subject.part == "text":  # Extras are only dropped.
            _withhold(turn, run.stop)
        return withheld
    turn.guide(run.guidance)
    return Passed(run.text)


async def _screen_exception(turn: Turn, call: ToolCall, error: BaseException) -> Checked:
    """Frameworks log and trace an exception with its causes, so all of that text must pass."""
    said = str(error)
    is_stand_in = turn.tools.original(error) is not error
    if is_stand_in or not isinstance(error, Exception) or not turn.watches("tool_result"):
        return Checked(error, said, changed=False, ends_turn=turn.has_ended())
    if turn.listener:
        turn.listener.on_tool_error(call, error)
    checked = await screen_result(turn, call, said, extras=_beyond_message(error))
    if not checked.changed:
        return checked._replace(value=error, extras=None)
    stand_in = ToolFailed(f"{call.name} raised {type(error).__name__}: {checked.text}")
    stand_in.__suppress_context__ = True
    turn.tools.stand_in(error, stand_in)
    return checked._replace(value=stand_in, extras=None)


def _beyond_message(error: Exception) -> str | None:
    """What a log shows of an exception besides its message, or None if there is nothing more."""
    lines = traceback.format_exception(error, limit=0)
    if len(lines) == 1 and error.args in ((), (str(error),)) and not vars(error):
        return None
    return "".join((*lines, repr(error), "\n", repr(vars(error))))


async def _revealed(turn: Turn, call: ToolCall) -> ToolCall | str:
    """The call with real values for its placeholders, or the result to give in its place."""
    try:
        return await reveal_call(turn, call)
    except ChatomonConfigError:
        raise
    except Exception as error:
        turn.end(vault_failure(turn, "tool_result", error))
        return wording.NOT_RUN


async def _concealed(turn: Turn, call: ToolCall, value: Any) -> Any:
    for keeper in turn.setup.keepers:
        value = await keeper.conceal(call, value, turn)
    return value


def _withhold(turn: Turn, stop: Stop) -> None:
    if stop.consequence == "end":
        turn.end(stop)
    elif stop.verdict.guidance:
        turn.guide((stop.verdict.guidance,))
