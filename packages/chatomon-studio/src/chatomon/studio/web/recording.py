"""Recorded turns as a script for `chatomon.testing.Rehearsal`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from chatomon import Atom, TurnReport
from chatomon.errors import ChatomonError
from chatomon.schemas import Message, ModelCall, OrbitalResult, ToolCall
from chatomon.studio.web.conversation import WITNESS, Turn
from chatomon.studio.web.timeline import steps
from chatomon.testing import Call, Played, Rehearsal, Response


@dataclass
class Scene:
    """One `send`, or with `approved` one `resume`."""

    message: str
    approved: bool | None
    metadata: Mapping[str, Any]
    drafts: list[Response] = field(default_factory=list)
    expected: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Recording:
    history: Sequence[Message]
    scenes: Sequence[Scene]
    typed: bool
    live: bool
    """Whether an orbital that ran calls a model."""

    def play(self, atom: Atom[Any]) -> None:
        """Do what the saved test does."""
        rehearsal, metadata = None, None
        for scene in self.scenes:
            if rehearsal is None or scene.metadata != metadata:
                history, metadata = rehearsal.history if rehearsal else self.history, scene.metadata
                rehearsal = Rehearsal(atom, history=history, metadata=metadata, typed=self.typed)
            if scene.approved is None:
                played = rehearsal.send(scene.message, *scene.drafts)
            else:
                played = rehearsal.resume(*scene.drafts, approved=scene.approved)
            played.expect(**scene.expected)


def record(turns: Sequence[Turn]) -> Recording:
    if not turns:
        raise ChatomonError("There is no turn to save yet.")
    for turn in turns:
        if turn.case:
            raise ChatomonError("A case that only one chain has seen is not a turn to save.")
        if turn.running or any(not r.report or r.report.outcome == "aborted" for r in turn.runs):
            raise ChatomonError("A turn that did not finish cannot be saved. Run it again.")
    live = any(
        orbital.calls_model
        for turn in turns
        for report in turn.reports
        for result in report.results
        if (orbital := turn.built.tuned.engine.orbitals.get(result.name))
    )
    typed = any(run.typed for turn in turns for run in turn.runs)
    return Recording(turns[0].before, [s for turn in turns for s in _scenes(turn)], typed, live)


def _scenes(turn: Turn) -> list[Scene]:
    scenes: list[Scene] = []
    asked: Sequence[ToolCall] = ()
    calls: list[Call] = []  # Of the latest draft, whose results may come after a pause.
    for run in turn.runs:
        assert run.report
        scene = Scene(
            turn.message, run.approved, turn.metadata, expected=_expected(run.report, turn)
        )
        scenes.append(scene)
        answered: set[int] = set()
        for step in steps(run.report):
            if isinstance(step, ModelCall):
                asked, answered = step.calls or (), set()
                calls = [Call(call.name, dict(call.arguments)) for call in asked]
                scene.drafts.append(Response(step.text or "", calls, step.output, step.truncated))
            elif step[0].name == WITNESS and (n := _find(asked, step[0], answered)) is not None:
                answered.add(n)
                calls[n] = replace(calls[n], result=step[0].message)
        if run.pending:
            for n in set(range(len(calls))) - answered:
                calls[n] = replace(calls[n], needs_approval=True)
    return scenes


def _find(asked: Sequence[ToolCall], seen: OrbitalResult, answered: set[int]) -> int | None:
    """Which call a result answers. Some providers give no ids, and a mask changes arguments."""
    known = seen.annotations or {}
    return max(
        (n for n, call in enumerate(asked) if call.name == seen.tool and n not in answered),
        key=lambda n: (asked[n].id == known["id"], asked[n].arguments == known["arguments"]),
        default=None,
    )


def _expected(report: TurnReport, turn: Turn) -> dict[str, Any]:
    played = Played(report, ())
    expected: dict[str, Any] = {"outcome": report.outcome}
    if report.decided_by:
        expected["decided_by"] = report.decided_by
    expected["verdicts"] = played.verdicts
    edited = {side for side, _, action in played.verdicts if action == "edit"}
    if any(getattr(o, "vault", None) for o in turn.built.tuned.engine.orbitals.values()):
        return expected  # A vault's placeholders differ in every conversation.
    if "input" in edited:
        expected["stored"] = played.stored
    if "output" in edited:
        expected["reply"] = played.reply
    return expected
