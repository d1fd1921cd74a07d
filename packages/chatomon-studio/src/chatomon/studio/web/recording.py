"""Recorded turns as a script for `chatomon.testing.Rehearsal`."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from chatomon import TurnReport, _payload
from chatomon.errors import ChatomonError
from chatomon.schemas import Message, OrbitalResult, ToolCall
from chatomon.studio.web.comparison import Edits
from chatomon.studio.web.conversation import ConversationTurn
from chatomon.studio.web.made_up_keys import MadeUpKeys
from chatomon.studio.web.recorder import SentRequest, ToolRun
from chatomon.studio.web.timeline import steps
from chatomon.testing import Call, Played, Response
from chatomon.testing.script import as_history


@dataclass
class RecordedRun:
    """One run of the agent: a `send`, or if `approved` has decisions, a `resume`."""

    message: str
    approved: list[bool]
    metadata: Mapping[str, Any]
    drafts: list[Response] = field(default_factory=list)
    expected: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Recording:
    """Everything that a saved test needs to repeat some turns."""

    history: Sequence[Message | Call]
    runs: Sequence[RecordedRun]
    typed: bool
    live: bool
    """Whether an orbital that ran calls a model."""
    results: Sequence[OrbitalResult]


def record(turns: Sequence[ConversationTurn]) -> Recording:
    if not turns:
        raise ChatomonError("There is no turn to save yet.")
    for turn in turns:
        if turn.case:
            raise ChatomonError("A case that only one chain has seen is not a turn to save.")
        if turn.running or any(not r.report or r.report.outcome == "aborted" for r in turn.runs):
            raise ChatomonError("A turn that did not finish cannot be saved. Run it again.")
    ran = [(turn, r) for turn in turns for report in turn.reports for r in report.results]
    live = any(
        orbital.calls_model
        for turn, result in ran
        if (orbital := turn.built.tuned.engine.orbitals.get(result.name))
    )
    typed = any(run.typed for turn in turns for run in turn.runs)
    runs = [recorded for turn in turns for recorded in _recorded_runs(turn)]
    history = list(as_history(turns[0].before.items))
    return _with_made_up_keys(Recording(history, runs, typed, live, [result for _, result in ran]))


def _with_made_up_keys(recording: Recording) -> Recording:
    recording = MadeUpKeys(_texts(recording)).put_in(recording)
    checked = [result.message or "" for result in recording.results]
    for recorded in recording.runs:
        # A masked value may be only one word of a key, which no text of the test holds any more.
        for values in recorded.expected.get("masked", {}).values():
            values[:] = [value for value in values if any(value in text for text in checked)]
    return recording


def _texts(recording: Recording) -> Iterator[str]:
    """All that the test's file will quote. Data is given as JSON, whose keys label its values."""
    calls = [step for step in recording.history if isinstance(step, Call)]
    yield from (step.content for step in recording.history if isinstance(step, Message))
    for recorded in recording.runs:
        yield from (recorded.message, _payload.to_text(dict(recorded.metadata)))
        for draft in recorded.drafts:
            yield from (draft.text, draft.output or "")
            calls += draft.calls
    for call in calls:
        yield from map(_payload.to_text, (call.arguments, call.result))


def _recorded_runs(turn: ConversationTurn) -> list[RecordedRun]:
    runs: list[RecordedRun] = []
    asked: Sequence[ToolCall] = ()
    calls: list[Call] = []  # The latest draft's calls. Their results may come after a pause.
    for run in turn.runs:
        assert run.report
        decisions = sorted(run.approvals, key=lambda approval: _find(asked, approval.call) or 0)
        recorded = RecordedRun(
            turn.message,
            [approval.approved for approval in decisions],
            turn.metadata,
            expected=_expected(run.report, turn),
        )
        runs.append(recorded)
        answered: set[int] = set()
        for step in steps(run):
            if isinstance(step, SentRequest) and not step.failure:
                draft = step.draft
                asked, answered = draft.calls, set()
                calls = [Call(call.name, dict(call.arguments)) for call in asked]
                recorded.drafts.append(Response(draft.text, calls, draft.output, draft.truncated))
            elif isinstance(step, ToolRun) and (n := _find(asked, step.call, answered)) is not None:
                answered.add(n)
                calls[n] = replace(calls[n], result=step.result or "")
        if run.pending:
            for n in set(range(len(calls))) - answered:
                calls[n] = replace(calls[n], needs_approval=True)
        elif answered:  # No draft came after the results.
            if not run.report.decided_by or _ended_on_output(run.report):
                for n in answered:
                    calls[n] = replace(calls[n], is_reply=True)
        elif recorded.drafts and _may_be_cut_short(run.report, turn):
            recorded.drafts[-1] = replace(recorded.drafts[-1], streamed=True)
    return runs


def _ended_on_output(report: TurnReport) -> bool:
    return any(result.name == report.decided_by for result in report.output)


def _may_be_cut_short(report: TurnReport, turn: ConversationTurn) -> bool:
    """Whether an orbital ended the run on a draft that the user may have seen in part."""
    chains = turn.built.tuned.engine.chains.values()
    by_sentence = any(check.by_sentence for chain in chains for check in chain.enforced)
    return by_sentence and report.outcome in ("blocked", "orbital_response", "orbital_error")


def _find(asked: Sequence[ToolCall], seen: ToolCall, answered: Collection[int] = ()) -> int | None:
    """The index, among a draft's calls, of a call that the gate has passed.

    Neither key is enough alone: some providers give no ids, and a mask changes the arguments.
    """
    return max(
        (n for n, call in enumerate(asked) if call.name == seen.name and n not in answered),
        key=lambda n: (asked[n].id == seen.id, asked[n].arguments == seen.arguments),
        default=None,
    )


def _expected(report: TurnReport, turn: ConversationTurn) -> dict[str, Any]:
    played = Played(report, ())
    expected: dict[str, Any] = {"outcome": report.outcome}
    if report.decided_by:
        expected["decided_by"] = report.decided_by
    expected["verdicts"] = played.verdicts
    edited = {side for side, _, action in played.verdicts if action == "edit"}
    whole = set() if turn.has_vault else edited & {"input", "output"}  # Placeholders would vary.
    if "input" in whole:
        expected["stored"] = played.stored
    if "output" in whole:
        expected["reply"] = played.reply
    for side, value in Edits([report]).masked:
        if side not in whole:
            expected.setdefault("masked", {}).setdefault(side, []).append(value)
    return expected
