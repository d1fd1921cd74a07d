"""A turn as JSON for the page: its checks, drafts and tool steps, in order."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from chatomon import TurnReport, _payload
from chatomon.engine import wording
from chatomon.schemas import OrbitalResult, ToolCall
from chatomon.studio.web import exchange, redaction
from chatomon.studio.web.comparison import TurnSummary
from chatomon.studio.web.conversation import AgentRun, ConversationTurn
from chatomon.studio.web.failures import short_cause
from chatomon.studio.web.recorder import SentRequest, ToolRun
from chatomon.studio.web.word_diff import diff

Json = dict[str, Any]
Step = SentRequest | ToolRun | list[OrbitalResult]


def steps(run: AgentRun) -> list[Step]:
    """The model's calls, the tools that ran, and the results of each run of a chain."""
    chains = defaultdict(list)
    for result in run.report.results if run.report else ():
        chains[result.chain].append(result)
    every: list[Step] = [*run.recorder.requests, *run.recorder.tools, *chains.values()]
    return sorted(every, key=lambda step: (step[0] if isinstance(step, list) else step).started)


def outline(turn: ConversationTurn) -> Json:
    """What the conversation shows of a turn."""
    shown = {
        "id": turn.id,
        "message": turn.message,
        "side": turn.case.side if turn.case else None,
        "running": turn.running,
    }
    if not shown["running"]:
        summary = turn.summary()
        shown |= {
            **asdict(summary.verdicts),
            "reply": summary.reply,
            "trouble": _trouble(turn.runs[-1]),
            "pending": list(map(_call, turn.pending)),
            "lapsed": turn.lapsed,
            "was": turn.was and _comparison(summary, turn.was),
        }
    return dict(redaction.without_credentials(shown))


def _trouble(run: AgentRun) -> Json | None:
    """Why a run gave no answer, if the run failed or the user stopped it."""
    if run.failure:
        return {"seconds": run.seconds, **asdict(run.failure)}
    if run.stopped_during and not (run.report and run.report.outcome != "aborted"):
        is_running = run.report is None and run.recorder.waiting_for() == run.stopped_during
        return {"seconds": run.seconds, "during": run.stopped_during, "is_running": is_running}
    return None


def _comparison(now: TurnSummary, was: TurnSummary) -> Json:
    return {
        **asdict(was.verdicts),
        "reply": was.reply,
        "change": now.change_since(was),
        "unmasked": was.edits.shown_in(now.edits),
        "masked": now.edits.shown_in(was.edits),
    }


def detail(turn: ConversationTurn) -> Json:
    """The outline of a turn, with its times, its tokens and every step."""
    reports = turn.reports
    timeline = _Timeline(turn)
    for run in turn.runs:
        timeline.add(run)
    shown = {
        "duration": timeline.elapsed,
        "checking": _time_in_checks(reports),
        "tokens": {
            "input": sum(report.usage.nucleus.input_tokens for report in reports),
            "output": sum(report.usage.nucleus.output_tokens for report in reports),
            "orbitals": sum(report.usage.orbitals.total_tokens for report in reports),
        },
        "steps": timeline.shown,
        "stored": exchange.stored(turn),
    }
    return {**outline(turn), **redaction.without_credentials(shown)}


class _Timeline:
    def __init__(self, turn: ConversationTurn) -> None:
        self.turn, self.elapsed = turn, 0.0
        self.shown: list[Json] = []
        self.draft: Json = {}
        self.stop: OrbitalResult | None = None
        """What rejected the latest draft."""

    def add(self, run: AgentRun) -> None:
        duration = run.report.duration if run.report else run.seconds
        for approval in run.approvals:
            decision = {"kind": "approval", "approved": approval.approved}
            self.shown.append(decision | _call(approval.call))
        for step in steps(run):
            if isinstance(step, list):
                self._add_chain(step)
                continue
            seconds = max((step.ended or duration) - step.started, 0)
            span = {"started": self.elapsed + step.started, "duration": seconds}
            failure = {"failure": asdict(step.failure) if step.failure else None}
            if isinstance(step, SentRequest):
                self._add_draft(step, span | failure)
            else:
                tool = {"kind": "tool", "result": None if step.failure else step.result}
                self.shown.append(tool | _call(step.call) | span | failure)
        self.elapsed += duration

    def _add_draft(self, sent: SentRequest, common: Json) -> None:
        if self.stop and not self.stop.guidance and sent.attempt > self.stop.attempt:
            self.draft["rejected"]["guidance"] = wording.CALL_REFUSED.format(name=self.stop.tool)
        self.stop, draft = None, sent.draft
        self.draft = common | {
            "kind": "draft",
            "number": self.draft.get("number", 0) + 1,
            "text": "\n".join(filter(None, (draft.text, draft.output))),
            "calls": list(map(_call, draft.calls)),
            "is_whole": sent.is_whole,
            "is_supplied": sent.is_supplied,
            "truncated": draft.truncated,
            "tokens": draft.usage.total_tokens,
            "sent": exchange.sent(sent),
            "rejected": None,
        }
        self.shown.append(self.draft)

    def _add_chain(self, results: list[OrbitalResult]) -> None:
        stop = next(filter(_stops, results), None)
        if stop and self.draft and stop.side in ("output", "tool_call"):
            self.draft["rejected"], self.stop = {"by": stop.name}, stop
        ran = {result.name: self._result(result) for result in results}
        stages = [
            [ran.pop(c.orbital.name, {"name": c.orbital.name, "shadow": c.shadow}) for c in stage]
            for stage in self.turn.built.tuned.engine.chains[results[0].side].stages
        ]
        stages += [[result] for result in ran.values()]  # The engine's own refusals.
        self.shown.append(
            {"kind": "chain", "side": results[0].side, "tool": results[0].tool, "stages": stages}
        )

    def _result(self, result: OrbitalResult) -> Json:
        before, after = redaction.without_credentials((result.message or "", result.text))
        return {
            "name": result.name,
            "action": result.action,
            "reason": result.reason,
            "shadow": result.shadow,
            "started": self.elapsed + result.started,
            "duration": result.duration,
            "tokens": result.usage.total_tokens,
            "reply": result.reply,
            "guidance": result.guidance,
            "error": result.error_type and short_cause(result.error_type, result.error or ""),
            "annotations": {k: _payload.dumps(v) for k, v in (result.annotations or {}).items()},
            "diff": None if after is None else list(diff(before, after)),
        }


def _time_in_checks(reports: Sequence[TurnReport]) -> float:
    """The seconds during which any check ran. Time in which checks overlap is counted once."""
    total = 0.0
    for report in reports:
        reached = 0.0
        for result in report.results:
            end = result.started + result.duration
            total += max(end - max(result.started, reached), 0)
            reached = max(reached, end)
    return total


def _stops(result: OrbitalResult) -> bool:
    return result.action in ("block", "respond") and not result.shadow


def _call(call: ToolCall) -> Json:
    return {"name": call.name, "arguments": _payload.render(dict(call.arguments))[0]}
