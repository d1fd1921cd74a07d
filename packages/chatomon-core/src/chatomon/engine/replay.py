"""Checks the old texts in history that a caller passes in.

A browser sends everything again with each request, blocked messages too. Most of those texts are
found in the decision cache. The others are checked concurrently, in rounds:

1. Walk through the texts in order. Settle each one whose decision is known for the history that
   now stands before it.
2. Take all the others through their chains together, one stage at a time. So when a judge reads
   the history, the stages before it have masked or withheld every message in that history.
3. A decision of step 2 may have changed the history that its neighbours read, so begin again.

A text whose check fails is withheld, and the turn goes on. Nothing here affects the turn's verdict.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial

from chatomon.blocking import on_loop
from chatomon.engine.cache import Replacement
from chatomon.engine.chain import ChainRun, Subject
from chatomon.engine.plan import Chain
from chatomon.engine.reads import UNKNOWABLE, value_of
from chatomon.engine.turn import Turn
from chatomon.schemas import Message, OrbitalContext

MOST_AT_ONCE = 32
"""The most old texts that are under check at one time."""
_MOST_ROUNDS = 3
"""After these, a text keeps the decision that the whole chain gave it in the last round."""


UNCHANGED, WITHHELD, STEERS = Replacement(), Replacement(withheld=True), Replacement(steers=True)


@dataclass(slots=True)
class OldText:
    chain: Chain
    subject: Subject
    index: int | None = None
    """For a user's message, its index among the conversation's given messages."""
    replacement: Replacement | None = None
    run: ChainRun | None = None
    """Its latest run in this turn."""
    remembered: bool = False


def replacement_of(run: ChainRun) -> Replacement:
    subject = run.subject
    if not run.admitted or (run.stop and run.chain.side != "input"):
        return WITHHELD
    if run.text == subject.text:
        return UNCHANGED
    if run.chain.side == "input" and not (run.text.strip() or subject.attachments):
        return WITHHELD  # Providers reject a blank message.
    return Replacement(run.text, must_repeat=bool(run.on_pass))


def remember(run: ChainRun) -> None:
    """Cache the decision on a text. A caller may send the text again, or its edit."""
    if run.reusable:
        cache, side, subject = run.turn.setup.decisions, run.chain.side, run.subject
        replacement = replacement_of(run)
        gist = replacement._replace(text=None) if replacement.must_repeat else replacement
        of_edit = UNCHANGED
        if run.lasting_guidance() or (side == "input" and any(run.annotations.values())):
            replacement, of_edit = replacement._replace(steers=True), STEERS
        cache.keep(subject.key(subject.text, side, run.turn), run.readings, replacement, gist)
        if replacement.text is not None:
            key = subject.key(replacement.text, side, run.turn)
            cache.keep(key, run.readings, of_edit, gist=UNCHANGED)


async def decide(turn: Turn, texts: Sequence[OldText]) -> None:
    """Give every text its `replacement`."""
    for _ in range(_MOST_ROUNDS):
        if not (unsettled := [text for text in texts if not _settle(turn, text)]):
            return
        await on_loop(_check_together(turn, unsettled))
    for text in texts:  # This caches the decisions of the last round.
        _settle(turn, text)


def _settle(turn: Turn, text: OldText) -> bool:
    subject, run = text.subject, text.run
    context = partial(_context, turn, text)
    if run and (_timed_out(run) or _read_the_same(run, context)):
        if not text.remembered:
            remember(run)
            text.remembered = True
        return True
    key = subject.key(subject.text, text.chain.side, turn)
    found = turn.setup.decisions.find(key, context)
    if found:
        text.replacement = found[0]
    _show(turn, text, text.replacement or WITHHELD)
    return bool(found and not found[0].must_repeat)


def _context(turn: Turn, text: OldText) -> OrbitalContext:
    return ChainRun(text.chain, turn, text.subject).context()


def _read_the_same(run: ChainRun, context: Callable[[], OrbitalContext]) -> bool:
    """Whether the history that the run has read is the history as it now stands."""
    readings = [(read, value) for read, value in run.readings.items() if read[0] == "history"]
    if not readings:
        return True
    ctx = context()
    return all(value is not UNKNOWABLE and value_of(ctx, read) == value for read, value in readings)


def _timed_out(run: ChainRun) -> bool:
    return bool(run.stop and isinstance(run.stop.error, TimeoutError))


async def _check_together(turn: Turn, texts: list[OldText]) -> None:
    runs = {ChainRun(text.chain, turn, text.subject): text for text in texts}

    def show_progress(run: ChainRun) -> None:
        """A text with no decision yet stands in the history as far as the stages have taken it."""
        if runs[run].replacement is None:
            _show(turn, runs[run], replacement_of(run))

    try:
        for stage in range(max(len(run.chain.stages) for run in runs)):
            for run in runs:
                show_progress(run)
            await _each(list(runs), partial(_advance, stage), show_progress)
        await _each([run for run in runs if run.on_pass], ChainRun.commit, show_progress)
    finally:
        for run in runs:
            turn.journal.findings += run.findings
    for run, text in runs.items():
        text.run, text.remembered, text.replacement = run, False, replacement_of(run)
        _show(turn, text, text.replacement)


def _advance(stage: int, run: ChainRun) -> Awaitable[None]:
    return run.advance(run.chain.stages[stage : stage + 1])


async def _each(
    runs: list[ChainRun],
    step: Callable[[ChainRun], Awaitable[None]],
    publish: Callable[[ChainRun], None],
) -> None:
    """Take a step of each run, in order, with `MOST_AT_ONCE` under way at a time.

    `publish` is called for a run that ends before the next one begins. The history must not
    change under a check that is reading it.
    """
    queue, latest = iter(runs), None

    async def work() -> None:
        nonlocal latest
        for run in queue:
            latest = run
            await step(run)
            if latest is run:
                publish(run)

    if len(runs) <= 1:
        return await work()
    async with asyncio.TaskGroup() as workers:
        for _ in range(min(len(runs), MOST_AT_ONCE)):
            workers.create_task(work())
    return None


def _show(turn: Turn, text: OldText, replacement: Replacement) -> None:
    """Put a user's message into the history in this form."""
    if text.index is None:
        return
    subject, shown = text.subject, turn.conversation.given[text.index]
    if replacement.withheld:
        content, attachments = turn.setup.placeholder, tuple[str, ...]()
    else:
        content = subject.text if replacement.text is None else replacement.text
        attachments = subject.attachments
    if (content, attachments) != (shown.content, shown.attachments):
        turn.conversation.replace(text.index, Message("user", content, attachments))
