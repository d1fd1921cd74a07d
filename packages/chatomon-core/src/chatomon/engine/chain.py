"""Runs the orbitals of one side over one text.

A chain is a list of stages. A stage is one check, or the members of a `Parallel`. Each check gets
a context with the text as earlier checks have edited it, and with their annotations.

    allow             the next stage runs, and any guidance is collected
    edit              the next stage runs, on the new text
    block, respond    the chain stops. `rules` says what follows from that on each side.

A check that raises, times out or returns no verdict gives the verdict that its `on_error` names.
A check that allows the text at once, and leaves nothing, hands its context on to the next check.
A shadow is started in a task of its own, and only the turn's report waits for it.

A text is *admitted* if every enforced check saw it and none blocked it. Only then may the text be
stored, and only then do the `on_pass` steps of its edits run. The chain changes nothing in the
turn but its journal: the gates read the finished `ChainRun` and decide what it means.

On the sides whose texts a caller can send again as history, contexts record what is read of them,
so that the decision can be cached. See `reads` and `cache`.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any

from chatomon import _payload
from chatomon.audit.telemetry import log_failure
from chatomon.blocking import on_loop
from chatomon.engine import wording
from chatomon.engine.cache import Readings, key_of
from chatomon.engine.deadline import finish_within
from chatomon.engine.journal import Finding
from chatomon.engine.plan import Chain, Check, Stage
from chatomon.engine.reads import (
    UNKNOWABLE,
    Read,
    WatchedContext,
    reads_are_among,
    reads_of,
    value_of,
)
from chatomon.engine.rules import Stop
from chatomon.engine.turn import Turn
from chatomon.errors import ChatomonError
from chatomon.schemas import Message, OrbitalContext, Side, ToolCall, Verdict
from chatomon.schemas.context import Part
from chatomon.schemas.frozen import EMPTY, FrozenDict
from chatomon.schemas.verdict import ALLOW

ENGINE = "chatomon"
"""The name on the engine's own verdicts, such as those of its limits."""

_MOST_TIMEOUTS = 8
"""After these in a turn, an orbital's service is taken to be down, and old texts do not wait."""

AFTER_ERROR = {
    "block": Verdict.block(reason="orbital_error"),
    "allow": Verdict.allow(reason="orbital_error"),
}
_MISFIT = Verdict.block(reason="edit_does_not_fit")

_IN_THE_KEY = frozenset({"side", "message", "attachments", "tool", "is_json", "part", "replayed"})
"""Fields that a cache key holds anyway. A verdict on a new text stands when it is `replayed`."""
_NEVER_SET = frozenset({"preceding", "truncated"})
"""Fields that only a draft has, so that they are the same for every text that is cached."""
_NOT_NOTED = _IN_THE_KEY | _NEVER_SET

Annotations = Mapping[str, Mapping[str, Any]]


class NotAVerdict(ChatomonError):
    """A check returned something other than a `Verdict`."""


class EditInParallel(ChatomonError):
    """A member of a `Parallel` tried to edit."""


@dataclass(slots=True)
class Subject:
    """A text to check. The fields without a comment are those of `OrbitalContext`."""

    text: str
    form: _payload.Form = "text"
    history: Sequence[Message] | None = None
    """By default, the turn's."""
    attachments: tuple[str, ...] = ()
    replayed: bool = False
    tool: ToolCall | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    truncated: bool = False
    preceding: str = ""
    part: Part = "text"
    annotations: Annotations | None = None
    """By default, those of the turn's input chain."""
    fits: Callable[[str], bool] | None = None
    """Says whether an edit can be used. An edit that cannot acts as `block()`."""
    unfinished: bool = False
    """Whether the text is only part of a draft. The run is then recorded only if it stops."""
    cached: bool = False
    """Whether the text may come back as history, so that what checks read must be recorded."""
    refusal: Verdict | None = None
    """The engine's own verdict, which is given without asking any orbital."""

    def key(self, text: str, owner: str, turn: Turn) -> bytes:
        """The cache key of a text in this place. `owner` names a side, or one orbital on it."""
        tool = self.tool
        if tool is None:
            return key_of(text, owner, turn.tenant, turn.user_id, *self.attachments)
        about = self.part, tool.name, tool.arguments_json
        return key_of(text, owner, turn.tenant, turn.user_id, about)


def run_chain(turn: Turn, side: Side, subject: Subject) -> Awaitable[ChainRun]:
    """Run a side's whole chain, and return the finished run."""
    chain = turn.setup.chains[side]
    work = ChainRun(chain, turn, subject).complete()
    return on_loop(work) if chain.stages else work


def refuse(
    turn: Turn,
    side: Side,
    verdict: Verdict,
    error: Exception | None = None,
    replayed: bool = False,
) -> Stop:
    """Record a verdict of the engine's own."""
    run = ChainRun(turn.setup.chains[side], turn, Subject("", replayed=replayed))
    stop = run.refuse(verdict, error)
    turn.journal.findings += run.findings
    return stop


def vault_failure(turn: Turn, side: Side, error: Exception, replayed: bool = False) -> Stop:
    """Log and record an error of a vault."""
    log_failure("The vault", error)
    return refuse(turn, side, AFTER_ERROR["block"], error, replayed)


class ChainRun:
    """One text on its way through a chain."""

    def __init__(self, chain: Chain, turn: Turn, subject: Subject) -> None:
        self.chain, self.turn, self.subject = chain, turn, subject
        self.text = subject.text
        """After every edit so far."""
        self.tool = subject.tool
        """On the tool-call side, with the edited arguments."""
        self.annotations: Annotations = subject.annotations or (
            EMPTY if subject.replayed else turn.annotations
        )
        self.guidance: tuple[str, ...] = ()
        """Of the orbitals that allowed the text."""
        self.stop: Stop | None = None
        self.admitted = True
        self.reusable = True
        """False after an error, or after a `respond` that kept the text from later checks."""
        self.readings: dict[Read, object] = {}
        self.on_pass: list[tuple[Check, OrbitalContext, Callable[[], Awaitable[None]]]] = []
        self.findings: list[Finding] = []
        self._number = 0

    async def complete(self) -> ChainRun:
        try:
            await self.advance(self.chain.stages)
            if self.on_pass and not self.subject.unfinished:
                await self.commit()
        finally:
            if self.stop or not self.subject.unfinished:
                self.turn.journal.findings += self.findings
        return self

    async def advance(self, stages: Sequence[Stage]) -> None:
        """Take the text through these stages."""
        if not self._number and (refusal := self._refusal()):
            self.refuse(refusal)
            return
        ctx = None
        for stage in stages:
            if self.stop:
                if self.admitted and not all(check.shadow for check in stage):
                    self.admitted = self.reusable = False
            elif len(stage) == 1 and not stage[0].shadow:
                check, name = stage[0], stage[0].orbital.name
                if ctx is None:
                    ctx = self.context(name, self.subject.cached)
                else:
                    ctx._hand_to(name, self.annotations)
                finding = await self._check(check, ctx)
                if finding and self._has_left_nothing(finding, ctx):
                    self._record(finding, ALLOW)
                else:
                    self._apply(check, ctx, finding)
                    ctx = None
            else:
                await self._side_by_side(stage)
                ctx = None

    async def commit(self) -> None:
        """Run the `on_pass` steps of the edits, if the text was admitted."""
        for check, ctx, on_pass in self.on_pass:
            if not self.admitted:
                return
            finding = self._finding(check.orbital.name, check)
            try:
                self._require_service(check)
                async with asyncio.timeout(check.orbital.timeout):
                    await on_pass()
            except Exception as error:
                self._apply(check, ctx, self._failed(finding, check, error))

    def refuse(self, verdict: Verdict, error: Exception | None = None) -> Stop:
        """Stop the run with a verdict of the engine's own."""
        self.findings.append(self._finding(ENGINE).close(verdict, error))
        self.admitted = False
        self.reusable = error is None
        self.stop = Stop(verdict, ENGINE, self.context(ENGINE), error)
        return self.stop

    def lasting_guidance(self) -> tuple[str, ...]:
        """What the finished run tells the model for the rest of the turn."""
        if self.stop is None:
            return self.guidance
        guidance = self.stop.verdict.guidance
        return (guidance,) if guidance and self.chain.side == "tool_result" else ()

    def context(self, orbital: str = "", watched: bool = False) -> OrbitalContext:
        turn, subject = self.turn, self.subject
        return (WatchedContext if watched else OrbitalContext)(
            side=self.chain.side,
            message=self.text,
            turn_id=turn.id,
            history=turn.history if subject.history is None else subject.history,
            annotations=self.annotations,
            attempt=turn.attempt,
            conversation_id=turn.conversation_id,
            metadata=turn.metadata,
            attachments=subject.attachments,
            tool=self.tool,
            tool_calls=subject.tool_calls,
            tool_results=() if subject.replayed else turn.tools.results,
            truncated=subject.truncated,
            max_tokens=turn.max_tokens,
            is_json=subject.form == "json",
            preceding=subject.preceding,
            replayed=subject.replayed,
            part=subject.part,
            instructions=turn.instructions,
            earlier_tool_results=() if subject.replayed else turn.tools.earlier_results,
            user_id=turn.user_id,
            _orbital=orbital,
            _turn=turn,
        )

    def _refusal(self) -> Verdict | None:
        too_deep = self.subject.form == "too_deep"
        if too_deep or len(self.text) > _payload.MAX_CHARS:
            reply = wording.TOO_LARGE if self.chain.side == "input" else None
            return Verdict.block(reply, reason="too_deep" if too_deep else "too_large")
        return self.subject.refusal

    async def _side_by_side(self, stage: Stage) -> None:
        """Start a stage's shadows, and wait for its other checks."""
        subject, journal = self.subject, self.turn.journal
        enforced = [check for check in stage if not check.shadow]
        shadows = {}
        if not subject.replayed and subject.part == "text":
            for check in stage:
                if check.shadow:
                    shadows[check] = finding = self._finding(check.orbital.name, check)
                    ctx = self.context(check.orbital.name)
                    journal.add_shadow(asyncio.create_task(self._shadow(check, ctx, finding)))
        contexts = [self.context(check.orbital.name, subject.cached) for check in enforced]
        findings = await asyncio.gather(*map(self._check, enforced, contexts)) if enforced else ()
        results = zip(contexts, findings, strict=True)
        for check in stage:
            if not check.shadow:
                self._apply(check, *next(results))
            elif check in shadows:
                self.findings.append(shadows[check])

    async def _shadow(self, check: Check, ctx: OrbitalContext, finding: Finding) -> None:
        finding.waited = perf_counter() - finding.began
        finding.began += finding.waited
        await self._check(check, ctx, finding)
        self.turn.journal.charge(finding)

    async def _check(
        self, check: Check, ctx: OrbitalContext, finding: Finding | None = None
    ) -> Finding | None:
        """Run one check, or return None if it does not apply. Only a cancellation is raised."""
        orbital = check.orbital
        finding = finding or self._finding(orbital.name, check)
        try:
            if check.conditions and not all(holds(ctx) for holds in check.conditions):
                return None
            if self.subject.replayed:
                if self._recall(finding, ctx):
                    return finding
                self._require_service(check)
            work = orbital.check(ctx)
            try:
                waiting = work.send(None)
            except StopIteration as finished:
                verdict, finding.costly = finished.value, orbital.calls_model
            else:
                seconds_left = finding.began + orbital.timeout - perf_counter()
                verdict, finding.costly = await finish_within(seconds_left, work, waiting), True
            if perf_counter() - finding.began > orbital.timeout:
                raise TimeoutError  # It held the loop up, or swallowed its cancellation.
            return finding.close(verdict if verdict is ALLOW else self._usable(check, verdict))
        except asyncio.CancelledError as error:
            task = asyncio.current_task()
            if task is None or task.cancelling():
                raise
            return self._failed(finding, check, error)
        except Exception as error:
            return self._failed(finding, check, error)

    def _require_service(self, check: Check) -> None:
        if (
            self.subject.replayed
            and self.turn.journal.timeouts(check.orbital.name) >= _MOST_TIMEOUTS
        ):
            raise TimeoutError

    def _failed(self, finding: Finding, check: Check, error: BaseException) -> Finding:
        name, journal = check.orbital.name, self.turn.journal
        if isinstance(error, TimeoutError):
            journal.add_timeout(name)
        if journal.timeouts(name) <= _MOST_TIMEOUTS or not isinstance(error, TimeoutError):
            log_failure(f"The orbital {name!r}", error)
        finding.costly = False
        return finding.close(AFTER_ERROR[check.orbital.on_error], error)

    def _usable(self, check: Check, verdict: object) -> Verdict:
        if not isinstance(verdict, Verdict):
            raise NotAVerdict(f"The check returned {type(verdict).__name__}, not a Verdict.")
        if verdict.text is None:
            return verdict
        if check.parallel and not check.shadow:
            raise EditInParallel("Put an orbital that edits before the Parallel.")
        return _MISFIT if self.subject.fits and not self.subject.fits(verdict.text) else verdict

    def _finding(self, name: str, check: Check | None = None) -> Finding:
        self._number = self._number or self.turn.journal.next_chain()
        return Finding(
            name,
            self.chain.side,
            self._number,
            self.turn.attempt,
            self.text,
            self.tool,
            self.subject.replayed,
            check is not None and check.shadow,
            check is not None and check.parallel,
            perf_counter(),
        )

    def _has_left_nothing(self, finding: Finding, ctx: OrbitalContext) -> bool:
        """Whether a check has allowed the text at once, and has read nothing that must be noted."""
        if finding.verdict is not ALLOW or finding.costly:
            return False
        return not self.subject.cached or reads_are_among(ctx, _NOT_NOTED)

    def _record(self, finding: Finding, verdict: Verdict) -> None:
        self._annotate(finding.name, verdict)
        if not finding.recalled and not (self.subject.unfinished and verdict is ALLOW):
            self.findings.append(finding)
        if not self.subject.unfinished:
            self.turn.journal.charge(finding)

    def _annotate(self, orbital: str, verdict: Verdict) -> None:
        self.annotations = FrozenDict({**self.annotations, orbital: verdict.annotations})

    def _apply(self, check: Check, ctx: OrbitalContext, finding: Finding | None) -> None:
        """Record what a check found, and let its verdict take effect."""
        name = check.orbital.name
        if self.subject.cached:
            self._note_reads(ctx, finding)
        if finding is None:
            self._annotate(name, ALLOW)
            return
        verdict = finding.verdict or ALLOW
        self._record(finding, verdict)
        if finding.error is not None:
            self.reusable = False
        if verdict.action == "allow":
            if verdict.guidance:
                self.guidance += (verdict.guidance,)
        elif verdict.text is not None:
            self.text = verdict.text
            if self.chain.side == "tool_call" and self.tool:
                self.tool = replace(self.tool, arguments=_payload.loads(verdict.text))
            if verdict.on_pass:
                self.on_pass.append((check, ctx, verdict.on_pass))
        else:
            self.stop = self.stop or Stop(verdict, name, ctx, finding.error)
            self.admitted &= verdict.action == "respond"

    def _recall(self, finding: Finding, ctx: OrbitalContext) -> bool:
        """Close the finding with the cached verdict of its check, if there is one."""
        key = self.subject.key(self.text, finding.name, self.turn)
        found = self.chain.verdicts.find(key, lambda: ctx)
        if found:
            finding.close(found[0]).recalled = True
            self._add_readings(found[1])
        return bool(found)

    def _note_reads(self, ctx: OrbitalContext, finding: Finding | None) -> None:
        readings = {r: value_of(ctx, r) for r in reads_of(ctx) if r[0] not in _NOT_NOTED}
        self._add_readings(readings)
        verdict = finding.verdict if finding and finding.costly and not finding.error else None
        # An edit is not cached: its text may hold what a later orbital is about to mask.
        if finding and verdict and verdict.action in ("allow", "block"):
            key = self.subject.key(self.text, finding.name, self.turn)
            self.chain.verdicts.keep(key, readings, verdict, gist=verdict.action)

    def _add_readings(self, readings: Readings) -> None:
        for read, value in readings.items():
            # The input chain's annotations follow from the rest of what the chain has read.
            if read[0] == "annotations" and self.chain.side == "input":
                continue
            if self.readings.setdefault(read, value) != value:
                self.readings[read] = UNKNOWABLE
