"""What happens in a turn, noted as it happens and made into a report at the end."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from time import perf_counter, time
from typing import Any, NamedTuple, Protocol, Self

from chatomon import _payload
from chatomon.engine.nucleus import Request
from chatomon.engine.setup import Setup
from chatomon.schemas import (
    Draft,
    ModelCall,
    OrbitalResult,
    Outcome,
    Side,
    ToolCall,
    TurnReport,
    TurnUsage,
    Usage,
    Verdict,
)
from chatomon.schemas.frozen import FrozenDict
from chatomon.schemas.model import NO_USAGE


@dataclass(slots=True, eq=False)
class Finding:
    """One check of one text. Most fields are those of `OrbitalResult`."""

    name: str
    side: Side
    chain: int
    attempt: int
    message: str
    tool: ToolCall | None
    replayed: bool
    shadow: bool
    parallel: bool
    began: float
    ended: float = 0.0
    verdict: Verdict | None = None
    """None until the check ends, and for good if it does not apply or is cancelled."""
    error: BaseException | None = None
    usage: Usage = NO_USAGE
    costly: bool = False
    """Whether the check called a model or waited, so that its verdict is worth caching."""
    recalled: bool = False
    """Whether the verdict came from the cache, so that no check ran."""
    waited: float = 0.0
    """How long a shadow's task waited to run. A report dates a shadow by its place in the chain."""

    def close(self, verdict: Verdict, error: BaseException | None = None) -> Self:
        self.verdict, self.error, self.ended = verdict, error, perf_counter()
        return self


class _Reported(Protocol):
    """What a report takes from its turn."""

    id: str
    conversation_id: str | None
    metadata: Mapping[str, Any]
    attempt: int


class _Call(NamedTuple):
    attempt: int
    began: float
    ended: float
    request: Request
    draft: Draft


class Conclusion(NamedTuple):
    """How a turn ended. The fields are those of `TurnReport`."""

    outcome: Outcome
    decided_by: str | None
    error_type: str | None = None


class Journal:
    def __init__(self) -> None:
        self.findings: list[Finding] = []
        self.message: str | None = None
        """The user's message, as stored."""
        self.reply: str | None = None
        """The last reply that the user was shown."""
        self.uninspected: tuple[str, ...] = ()
        self.drafted = False
        self.calls: list[_Call] = []
        self._began, self._began_at = perf_counter(), time()
        self._ended = self._began
        self._chains = 0
        self._shadows: list[asyncio.Task[None]] = []
        self._orbital_usage = NO_USAGE
        self._uncharged: dict[str, Usage] = {}
        """The tokens of questions, by orbital, that are on no finding yet."""
        self._timeouts: dict[str, int] = {}

    def elapsed(self) -> float:
        """The seconds since the turn began."""
        return perf_counter() - self._began

    def next_chain(self) -> int:
        self._chains += 1
        return self._chains

    def add_call(self, attempt: int, began: float, request: Request, draft: Draft) -> None:
        self.calls.append(_Call(attempt, began, perf_counter(), request, draft))

    def add_question(self, orbital: str, usage: Usage) -> None:
        self._orbital_usage += usage
        self._uncharged[orbital] = self._uncharged.get(orbital, NO_USAGE) + usage

    def charge(self, finding: Finding) -> None:
        """Put the tokens of an orbital's questions on its finding."""
        if self._uncharged:
            finding.usage = self._uncharged.pop(finding.name, NO_USAGE)

    def add_timeout(self, orbital: str) -> None:
        self._timeouts[orbital] = self.timeouts(orbital) + 1

    def timeouts(self, orbital: str) -> int:
        return self._timeouts.get(orbital, 0)

    def add_shadow(self, task: asyncio.Task[None]) -> None:
        self._shadows.append(task)

    @property
    def has_shadows(self) -> bool:
        return bool(self._shadows)

    async def wait_for_shadows(self, held_loop: asyncio.AbstractEventLoop | None) -> None:
        """A sync step of an async run starts its shadows on another loop than the caller's.

        `held_loop` is itself waiting for this call, so the shadows on that loop cannot end.
        """
        for task in self._shadows:
            if task.done() or task.get_loop() is held_loop or not task.get_loop().is_running():
                continue
            if task.get_loop() is asyncio.get_running_loop():
                await asyncio.wait([task])
            else:
                waiting = asyncio.run_coroutine_threadsafe(asyncio.wait([task]), task.get_loop())
                await asyncio.wrap_future(waiting)

    def stop(self) -> None:
        """Stop the clock, and any shadow that is still running."""
        self._ended = perf_counter()
        for task in self._shadows:
            if not task.done():
                with suppress(RuntimeError):  # Its loop has closed.
                    task.get_loop().call_soon_threadsafe(task.cancel)

    def report(self, setup: Setup, turn: _Reported, conclusion: Conclusion) -> TurnReport:
        content = setup.capture.covers(conclusion.outcome)
        results: dict[str, list[OrbitalResult]] = defaultdict(list)
        for finding in self.findings:
            if finding.verdict:
                kind = "history" if finding.replayed else finding.side
                results[kind].append(self._result(finding, finding.verdict, content))
        started_at = datetime.fromtimestamp(self._began_at, UTC)
        duration = self._ended - self._began
        reported = [key for key in setup.report_metadata if key in turn.metadata]
        nucleus_usage = sum((call.draft.usage for call in self.calls), NO_USAGE)
        report = TurnReport(
            turn_id=turn.id,
            conversation_id=turn.conversation_id,
            atom_name=setup.atom_name,
            started_at=started_at,
            finished_at=started_at + timedelta(seconds=duration),
            duration=duration,
            outcome=conclusion.outcome,
            decided_by=conclusion.decided_by,
            error_type=conclusion.error_type,
            fingerprints=setup.fingerprints,
            usage=TurnUsage(nucleus_usage, self._orbital_usage),
            attempts=turn.attempt if self.drafted else 0,
            input=tuple(results["input"]),
            output=tuple(results["output"]),
            tool_calls=tuple(results["tool_call"]),
            tool_results=tuple(results["tool_result"]),
            history=tuple(results["history"]),
            model_calls=tuple([self._model_call(call, content) for call in self.calls]),
            uninspected=self.uninspected,
            metadata=FrozenDict({key: _payload.plain(turn.metadata[key]) for key in reported}),
            message=self.message if content else None,
            reply=self.reply if content else None,
        )
        return setup.capture.apply(report) if content else report

    def _result(self, finding: Finding, verdict: Verdict, with_content: bool) -> OrbitalResult:
        error = finding.error
        content: dict[str, Any] = {}
        if with_content:
            content = {
                "message": finding.message,
                "text": verdict.text,
                "reply": verdict.reply,
                "guidance": verdict.guidance,
                "annotations": verdict.annotations,
                "error": None if error is None else str(error),
            }
        return OrbitalResult(
            name=finding.name,
            side=finding.side,
            action=verdict.action,
            reason=verdict.reason,
            attempt=finding.attempt,
            chain=finding.chain,
            started=finding.began - finding.waited - self._began,
            duration=finding.ended - finding.began,
            error_type=None if error is None else type(error).__name__,
            shadow=finding.shadow,
            parallel=finding.parallel,
            tool=finding.tool.name if finding.tool else None,
            usage=finding.usage,
            **content,
        )

    def _model_call(self, call: _Call, with_content: bool) -> ModelCall:
        request, draft = call.request, call.draft
        content: dict[str, Any] = {}
        if with_content:
            content = {
                "guidance": request.guidance,
                "messages": request.rewrite,
                "text": draft.text,
                "output": draft.output,
                "calls": draft.calls,
            }
        return ModelCall(
            attempt=call.attempt,
            started=call.began - self._began,
            duration=call.ended - call.began,
            usage=draft.usage,
            truncated=draft.truncated,
            **content,
        )
