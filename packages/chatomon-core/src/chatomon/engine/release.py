"""Lets a draft's text out while the model is still writing, as far as every orbital has settled it.

Each stage of the output chain becomes a valve, which passes on to the next the text that it has
settled and checked. When the draft is whole, the model gate runs the chain on all of it, as it
would unstreamed, and sends what is left. So the valves only ever decide how early text leaves.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from chatomon import _payload
from chatomon.audit.telemetry import log_failure, logger
from chatomon.blocking import on_loop
from chatomon.engine.chain import ChainRun, Subject, refuse
from chatomon.engine.nucleus import Aside, Nucleus, Request
from chatomon.engine.plan import Chain, Check, Stage
from chatomon.engine.reads import reads_of
from chatomon.engine.rules import Stop
from chatomon.engine.turn import Turn
from chatomon.errors import ChatomonError
from chatomon.schemas import Verdict
from chatomon.schemas.frozen import EMPTY, FrozenDict

_TO_LAST_SENTENCE_END = re.compile(r".*(?:[.!?…؟।][\"'”’)\]]{0,3}\s|[。！？\n])", re.DOTALL)

# A valve that holds more than this many characters looks again only when they have grown by this
# share. That keeps its work linear in the length of the reply.
_ALWAYS_LOOK_BELOW = 1024
_GROWTH = 1 / 32

_KNOWN_ONLY_WITH_THE_DRAFT = frozenset({"message", "annotations", "truncated", "part", "is_json"})


class SettledTextChanged(ChatomonError):
    """An orbital edited text that its `settled` had let go."""


class Release:
    """The streaming of one draft."""

    def __init__(self, turn: Turn, nucleus: Nucleus, request: Request) -> None:
        self.sent: list[str] = []
        self.stop: Stop | None = None
        """An objection to the text so far. After one, nothing more is let out."""
        self.held_asides: list[Aside] = []
        """These may leave if the draft is accepted."""
        self._blank: list[str] = []
        self._turn = turn
        self._drops_asides = turn.enforces("output") or not request.as_prepared
        """Reasoning is not checked here, and can repeat guidance or a rejected draft."""
        self._annotations: Mapping[str, Mapping[str, Any]] = turn.annotations
        self._valves = _valves(turn, nucleus, request)
        self._uncommitted: list[ChainRun] = []

    async def offer(self, piece: str | Aside) -> str | Aside | None:
        """Take in what the model has written, and return what may leave now."""
        if isinstance(piece, Aside):
            if not self._drops_asides and self._valves is None:
                self.held_asides.append(piece)
            return None if self._drops_asides or self._valves is None else piece
        if self._valves is None or self.stop:
            return None
        piece = _payload.storable(piece)
        if self._valves and not (piece := await self._through(self._valves, piece)):
            return None
        if not self.sent:  # A draft that stays blank is rewritten, so nothing of it may leave.
            if not piece.strip():
                self._blank.append(piece)
                return None
            piece = "".join((*self._blank, piece))
        self.sent.append(piece)
        return piece

    async def _through(self, valves: "list[_Valve]", text: str) -> str:
        """What comes out of the last valve."""
        for valve in valves:
            preceding = valve.preceding
            if not (settled := valve.settle(text)):
                return ""
            if valve.needs_no_check(settled, preceding):
                if valve is not valves[-1]:
                    self._annotations = FrozenDict({**self._annotations, **valve.no_annotations})
                text = settled
                continue
            subject = Subject(
                settled, preceding=preceding, annotations=self._annotations, unfinished=True
            )
            run = await on_loop(ChainRun(valve.chain, self._turn, subject).complete())
            self.stop, self._annotations = run.stop, run.annotations
            if run.on_pass:
                self._uncommitted.append(run)
            if run.stop or not (text := valve.new_part(run.text)):
                return ""
        while self._uncommitted:  # A placeholder that leaves must be in the vault already.
            run = self._uncommitted.pop(0)
            await on_loop(run.commit())
            if run.stop:
                self.stop = run.stop
                self._turn.journal.findings += run.findings
                return ""
        return text

    def settled_text_changed(self) -> Stop:
        """The objection to a checked reply that does not begin with the text that has left."""
        logger.error("An output orbital changed text that it had settled. Correct its settled().")
        verdict = Verdict.block(reason="orbital_error")
        return refuse(self._turn, "output", verdict, SettledTextChanged())


class _Valve:
    def __init__(self, stage: Stage) -> None:
        self.chain = Chain("output", (stage,))
        self._stage = stage
        self._streaming = [check.orbital for check in stage if check.orbital.streams]
        self._by_sentence = any(check.by_sentence for check in stage)
        self.no_annotations = {check.orbital.name: EMPTY for check in stage}
        self._piecewise = all(c.orbital.piecewise and not c.by_sentence for c in stage)
        self._furthest = max((check.orbital for check in stage), key=lambda each: each.lookbehind)
        self.preceding = ""
        self._held = ""
        self._fresh: list[str] = []
        self._fresh_length = 0
        self._checked_length = 0
        self._passed = ""

    def settle(self, text: str) -> str:
        """Take more text, and return what there is to check now, if anything."""
        if len(self._held) > _ALWAYS_LOOK_BELOW:
            self._fresh.append(text)
            self._fresh_length += len(text)
            if self._fresh_length < len(self._held) * _GROWTH:
                return ""
            text, self._fresh, self._fresh_length = "".join(self._fresh), [], 0
        held = self._held = self._held + text
        end = self._settled(held)
        if end <= self._checked_length:
            return ""
        if self._piecewise:
            self._held = held[end:]
            if self._furthest.lookbehind:
                self.preceding = self._furthest.context_after(self.preceding, held[:end])
        else:
            self._checked_length = end
        return held[:end]

    def needs_no_check(self, settled: str, preceding: str) -> bool:
        for check in self._stage:
            if not (self._piecewise and check.orbital.needs_no_check(settled, preceding)):
                return False
        return True

    def new_part(self, checked: str) -> str:
        """The part of a checked text that this valve has not passed on before."""
        if self._piecewise:
            return checked
        if not checked.startswith(self._passed):
            return ""
        new, self._passed = checked[len(self._passed) :], checked
        return new

    def _settled(self, text: str) -> int:
        """The length of the start of the text that every check of the stage has settled."""
        end = len(text)
        for orbital in self._streaming:
            try:
                end = min(end, orbital.settled(text))
            except Exception as error:
                log_failure(f"settled() of {orbital.name!r}", error)
                return 0
        if self._by_sentence and end > 0:
            sentences = _TO_LAST_SENTENCE_END.match(text, 0, end)
            return sentences.end() if sentences else 0
        return end


def _valves(turn: Turn, nucleus: Nucleus, request: Request) -> list[_Valve] | None:
    """None if the whole draft must be held."""
    output, calls = turn.setup.chains["output"], turn.setup.chains["tool_call"]
    if nucleus.form != "text" and (output.enforced or not request.typed):
        return None
    # A blocked call rejects the text before it too, unless the user has accepted that risk.
    if (
        nucleus.has_tools
        and request.tools
        and not all(check.orbital.streams for check in calls.enforced)
        and not any(check.by_sentence for check in output.enforced + calls.enforced)
    ):
        return None
    valves = []
    for stage in output.stages:
        checks = [applied for check in stage if (applied := _as_it_applies(check, turn))]
        if not all(c.by_sentence or (c.orbital.streams and not c.conditions) for c in checks):
            return None
        if checks:
            valves.append(_Valve(tuple(checks)))
    return valves


def _as_it_applies(check: Check, turn: Turn) -> Check | None:
    """The check without the conditions that can be decided now, or None if it will not count."""
    if check.shadow:
        return None
    if not check.conditions:
        return check
    ctx = ChainRun(turn.setup.chains["output"], turn, Subject("")).context(watched=True)
    try:
        applies = all(holds(ctx) for holds in check.conditions)
    except Exception:
        return check
    if any(name in _KNOWN_ONLY_WITH_THE_DRAFT for name, _ in reads_of(ctx)):
        return check
    return replace(check, conditions=()) if applies else None
