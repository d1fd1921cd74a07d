"""Final replies: those of the atom, and those that something other than the model has supplied."""

from collections.abc import Awaitable
from functools import partial
from typing import Any

from chatomon import _payload
from chatomon.engine.chain import ChainRun, Subject, run_chain
from chatomon.engine.extras import edited_extras
from chatomon.engine.nucleus import Reply, ReplyForm, Supplied
from chatomon.engine.turn import Turn
from chatomon.schemas import Draft, Usage
from chatomon.schemas.context import Part
from chatomon.schemas.model import NO_USAGE


def own_reply(turn: Turn, words: str, form: ReplyForm, usage: Usage = NO_USAGE) -> Reply:
    """A refusal or an orbital's response, in a form that the agent can return."""
    turn.journal.reply = words
    turn.note_checked(words)
    reply = partial(Reply, usage=usage, metadata=turn.reply_metadata())
    if form == "text":
        return reply(words, value=words)
    if turn.setup.typed_refusal is None:
        return reply(words, value=words, refused=turn.owe_refusal(words))
    value = turn.setup.typed_refusal(words)
    typed = _payload.dumps(_payload.plain(value))
    turn.note_checked(typed)
    return reply(typed, value=value) if form == "json" else reply(output=typed, value=value)


async def check_supplied(turn: Turn, supplied: Supplied) -> Reply:
    """The reply as it may be shown. After the turn has ended, only its ending may be final."""
    if supplied.is_note:
        return await _check_note(turn, supplied)
    value, is_final = supplied.value, not supplied.beside_calls
    text = value if isinstance(value, str) else _payload.dumps(_payload.plain(value))
    passed = turn.replies.get(text) if text or is_final else text
    if passed is None and not (is_final and turn.ending):
        if supplied.form == "text" and isinstance(value, str):
            run = await check_text(turn, text)
        else:
            run = await check_json(turn, text, supplied.validate)
        if run.stop and (is_final or run.stop.error is not None):
            turn.end(run.stop)
        passed = "" if run.stop else run.text
        if not run.stop:
            turn.replies.update({text: passed, passed: passed})
    if is_final and turn.ending:
        if not _is_last_own_reply(turn, text):
            form: ReplyForm = "text" if supplied.form == "text" else "json"
            ending = own_reply(turn, turn.ending.reply, form)
            if text != ending.text:
                return ending
        passed = text
    assert passed is not None
    if is_final and not turn.is_refusing():
        turn.journal.reply = passed
    return Reply(
        passed,
        draft=Draft(text, extras=supplied.extras),
        reasoning=await keeps_reasoning(turn, supplied.reasoning, supplied.beside_calls),
        extras=await check_extras(turn, supplied.extras) if passed or not text else None,
        value=value if passed == text else _payload.edited(value, passed),
        metadata=turn.reply_metadata() if is_final else {},
    )


async def _check_note(turn: Turn, note: Supplied) -> Reply:
    """A note that has passed must still be checked if it becomes the reply."""
    text = passed = note.value
    if not (turn.has_checked(text) or text in turn.checked_notes):
        run = await check_text(turn, text, part="note")
        if run.stop:
            if run.stop.error is not None or not note.beside_calls:
                turn.end(run.stop)
            return Reply()
        turn.checked_notes.add(passed := run.text)
    return Reply(passed, draft=Draft(text), value=passed)


def _is_last_own_reply(turn: Turn, text: str) -> bool:
    last = turn.last_reply
    return last is not None and last.draft is None and text in (last.text, last.output)


def check_text(
    turn: Turn, text: str, truncated: bool = False, part: Part = "text"
) -> Awaitable[ChainRun]:
    subject = Subject(_payload.storable(text), truncated=truncated, part=part)
    return run_chain(turn, "output", subject)


async def check_json(
    turn: Turn, text: str, validate: _payload.Validator | None, truncated: bool = False
) -> ChainRun:
    """Check typed output. Unless an orbital edits the JSON, it keeps its very characters."""
    shown, form = _payload.render(text)
    fits = partial(_payload.fits, shown, validate=validate) if form == "json" else None
    subject = Subject(shown, form, truncated=truncated, fits=fits)
    run = await run_chain(turn, "output", subject)
    if run.text == shown:
        run.text = text
    return run


async def keeps_reasoning(turn: Turn, reasoning: str, beside_calls: bool) -> bool:
    """Under output orbitals, reasoning stays only beside calls, and only if it passes unchanged."""
    if not turn.enforces("output"):
        return True
    if not (beside_calls and reasoning) or reasoning in turn.checked_reasoning:
        return beside_calls
    subject = Subject(_payload.storable(reasoning), part="reasoning")
    run = await run_chain(turn, "output", subject)
    if has_passed := run.stop is None and run.text == subject.text:
        turn.checked_reasoning.add(reasoning)
    return has_passed


async def check_extras(turn: Turn, extras: Any) -> Any:
    """A reply's citations and the like, masked in place, or None if an orbital objects to them."""
    if extras is None or not turn.enforces("output"):
        return extras
    text, form = _payload.render(extras)
    if text in turn.checked_extras:
        return extras
    run = await run_chain(turn, "output", Subject(text, form, part="extras"))
    if run.stop:
        return None
    turn.checked_extras.add(run.text)
    return extras if run.text == text else edited_extras(extras, run.text)
