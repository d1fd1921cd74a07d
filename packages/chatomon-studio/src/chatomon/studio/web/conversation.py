"""Conversations with the tuned atom, through its connector's neutral chat."""

import logging
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from itertools import count
from time import monotonic
from typing import Any

from chatomon import TurnRefused, TurnReport, turn_scope
from chatomon.chat import Approval, Chat, Snapshot
from chatomon.schemas import ToolCall
from chatomon.studio.evaluation import Case, check_case
from chatomon.studio.models import require_model_for_judges
from chatomon.studio.web import forms, redaction
from chatomon.studio.web.comparison import Edits, TurnSummary, Verdicts
from chatomon.studio.web.failures import Failure
from chatomon.studio.web.recorder import Recorder
from chatomon.studio.web.tuning import TunedAtom

_NOTHING_STORED = Snapshot()

_ids = count(1)
_log = logging.getLogger("chatomon.studio")


class BuiltAgent:
    """A tuned atom's agent. Its reports have full content, and stay out of the user's audit log."""

    def __init__(self, tuned: TunedAtom) -> None:
        require_model_for_judges(tuned.atom)
        self.tuned = tuned
        for made in tuned.made.values():
            redaction.register_secrets(forms.hidden_texts(made.orbital))
        self.atom = tuned.atom.unobserved("full")
        self.agent = self.atom.build()

    async def chat(self, conversation_id: str | None, stored: Snapshot) -> Chat:
        """A chat that holds `stored`. It keeps the id if possible: a vault stores values by id."""
        open_chat, free_id = self.atom.connector.chat, None
        if conversation_id and stored.items:
            chat = open_chat(self.agent, conversation_id)
            found = await chat.snapshot()
            if found.items == stored.items:  # The user's own store has it.
                return chat
            free_id = None if found.items else conversation_id
        chat = open_chat(self.agent, free_id, stored.messages)
        chat.restore(stored)
        return chat


@dataclass
class AgentRun:
    """One run of the agent, which answers a message or continues after a pause for approval."""

    recorder: Recorder
    approvals: Sequence[Approval] = ()
    pieces: list[str] = field(default_factory=list)
    """The text that the user has seen."""
    report: TurnReport | None = None
    pending: tuple[ToolCall, ...] = ()
    typed: bool = False
    failure: Failure | None = None
    stopped_during: str | None = None
    """What the run was waiting for, if the user stopped it."""
    began: float = field(default_factory=monotonic)
    ended: float | None = None
    id: int = field(default_factory=lambda: next(_ids))

    @property
    def text(self) -> str:
        return self.recorder.paragraphs("".join(self.pieces))

    @property
    def seconds(self) -> float:
        return (self.ended or monotonic()) - self.began


@dataclass(eq=False)
class ConversationTurn:
    """A user's message, and the runs of the agent that answer it."""

    message: str
    built: BuiltAgent
    metadata: Mapping[str, Any]
    was: TurnSummary | None = None
    """The summary of the earlier turn that this turn repeats."""
    case: Case | None = None
    """Set if the text is an evaluation's case, which goes through one chain and no model."""
    case_metadata: Mapping[str, Any] = field(default_factory=dict)
    """The part of `metadata` that came with an evaluation's case, and that a replay keeps."""
    conversation_id: str | None = None
    before: Snapshot = _NOTHING_STORED
    after: Snapshot = _NOTHING_STORED
    runs: list[AgentRun] = field(default_factory=list)
    running: bool = True
    lapsed: bool = False
    """Whether a new message came while the turn's calls were waiting, so that they never ran."""
    id: int = field(default_factory=lambda: next(_ids))
    _edits: Edits | None = None

    @property
    def reports(self) -> list[TurnReport]:
        return [run.report for run in self.runs if run.report]

    @property
    def pending(self) -> tuple[ToolCall, ...]:
        return self.runs[-1].pending

    @property
    def reply(self) -> str:
        return "\n\n".join(filter(None, (run.text for run in self.runs)))

    @property
    def has_vault(self) -> bool:
        return any(getattr(o, "vault", None) for o in self.built.tuned.engine.orbitals.values())

    @property
    def edits(self) -> Edits:
        """Kept until another run reports, since comparing long texts takes time."""
        if self._edits is None or len(self._edits.reports) != len(self.reports):
            self._edits = Edits(self.reports)
        return self._edits

    def begin_run(self, approvals: Sequence[Approval] = ()) -> None:
        self.runs.append(AgentRun(Recorder(self.built.atom.name), approvals))
        self.running = True

    def summary(self) -> TurnSummary:
        last = self.runs[-1].report
        acted = (
            (result.name, result.side, result.action, result.shadow)
            for report in self.reports
            for result in report.results
            if result.action != "allow"
        )
        verdicts = Verdicts(
            last.outcome if last else "aborted",
            last.decided_by if last else None,
            tuple(dict.fromkeys(acted)),
            max((report.attempts - 1 for report in self.reports), default=0),
        )
        return TurnSummary(verdicts, self.reply, self.edits, self.has_vault)


class Conversation:
    """A list of turns, and the chat on which the next turn runs."""

    def __init__(self, title: str, turns: Sequence[ConversationTurn] = ()) -> None:
        self.id, self.title, self.turns = next(_ids), title, list(turns)
        self.to_replay: deque[ConversationTurn] = deque()
        self._chat: Chat | None = None

    @property
    def pause(self) -> AgentRun | None:
        """The run whose calls are waiting for approval. A new message ends the wait."""
        return self.turns[-1].runs[-1] if self._chat and self.turns[-1].pending else None

    @property
    def running(self) -> ConversationTurn | None:
        return self.turns[-1] if self.turns and self.turns[-1].running else None

    async def send(self) -> None:
        """Make the first run of the last turn. A new agent takes over what is stored so far."""
        turn = self.turns[-1]
        run = turn.runs[-1]
        if turn.case:
            with turn_scope(turn.metadata):
                run.report = await check_case(turn.built.atom, turn.case)
            return
        last = next((t for t in self.turns[-2::-1] if t.case is None), None)
        turn.before = turn.after = last.after if last else _NOTHING_STORED
        turn.conversation_id = last.conversation_id if last else None
        if last and last.pending:
            last.lapsed = True
        if last is None or last.built is not turn.built:
            self._chat = None
        await self._run(turn, run, [turn.message])

    async def resume(self) -> None:
        """Make the run that gives the user's decisions to the agent that made the calls."""
        turn = self.turns[-1]
        await self._run(turn, turn.runs[-1], turn.runs[-1].approvals)

    def note_stop(self) -> None:
        """Note that the user is stopping the job."""
        self.to_replay.clear()
        if turn := self.running:
            run = turn.runs[-1]
            run.stopped_during = run.stopped_during or run.recorder.waiting_for()
            run.ended = run.ended or monotonic()

    def leave_behind(self) -> None:
        """Go on without a run that does not end. The next turn gets a chat of its own."""
        if turn := self.running:
            turn.running, self._chat = False, None

    async def _run(
        self, turn: ConversationTurn, run: AgentRun, given: Sequence[str | Approval]
    ) -> None:
        chat = self._chat
        try:
            chat = self._chat = chat or await turn.built.chat(turn.conversation_id, turn.before)
            turn.conversation_id = chat.conversation_id
            with turn_scope(turn.metadata) as scope:
                scope.listen = run.recorder.listen
                async with aclosing(chat.stream(*given)) as texts:
                    async for text in texts:
                        run.pieces.append(text)
            assert chat.answer
            run.pending, run.typed = chat.answer.pending, chat.answer.output is not None
            run.recorder.forget_paused(run.pending)
            if run.typed or not run.pieces:
                run.pieces = [chat.answer.text]
        except TurnRefused as refusal:
            run.pieces, run.typed = [refusal.reply], True
        except Exception as error:
            _log.exception("The run failed.")
            run.failure = Failure.of(error)
        finally:
            run.ended = run.ended or monotonic()
            if chat:
                run.report = chat.report
                turn.after = await chat.snapshot()
