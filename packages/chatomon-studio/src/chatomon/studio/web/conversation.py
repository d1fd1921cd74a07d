"""Conversations with the tuned atom, through its connector's neutral chat."""

import logging
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from chatomon import Orbital, OrbitalContext, Shadow, TurnRefused, TurnReport, Verdict, turn_scope
from chatomon.chat import Approval, Chat
from chatomon.connectors.function import FunctionConnector
from chatomon.schemas import Message, ToolCall
from chatomon.studio.evaluation import Case, check_case
from chatomon.studio.web import forms, redaction
from chatomon.studio.web.tuning import TunedAtom

TOOL_RECORDER = "studio:tool"

_ids = count(1)
_log = logging.getLogger("chatomon.studio")


class _ToolResultRecorder(Orbital):
    """Puts each tool's result into the report, which holds only results that an orbital checked."""

    calls_model = False

    async def check(self, ctx: OrbitalContext) -> Verdict:
        assert ctx.tool
        return Verdict.allow(annotations={"id": ctx.tool.id, "arguments": dict(ctx.tool.arguments)})


class BuiltAgent:
    """A tuned atom's agent. Its reports have full content, and stay out of the user's audit log."""

    def __init__(self, tuned: TunedAtom) -> None:
        self.tuned = tuned
        for made in tuned.made.values():
            redaction.register_secrets(forms.hidden_texts(made.orbital))
        recorded = list(tuned.atom.tool_result_orbitals)
        if not isinstance(tuned.atom.connector, FunctionConnector):  # A function has no tools.
            recorded.insert(0, Shadow(_ToolResultRecorder(name=TOOL_RECORDER)))
        self.atom = replace(tuned.atom.unobserved("full"), tool_result_orbitals=recorded)
        self.agent = self.atom.build()

    async def chat(self, conversation_id: str | None, history: Sequence[Message]) -> Chat:
        """A chat that holds `history`. It keeps the id if possible: a vault stores values by id."""
        open_chat = self.atom.connector.chat
        if conversation_id and history:
            chat = open_chat(self.agent, conversation_id)
            stored = await chat.history()
            if stored == list(history):  # The user's own store has it, with the tool steps.
                return chat
            if not stored:
                return open_chat(self.agent, conversation_id, history)
        return open_chat(self.agent, None, history)


@dataclass
class AgentRun:
    """One run of the agent, which answers a message or continues after a pause for approval."""

    approved: bool | None = None
    text: str = ""
    """What the user has seen."""
    report: TurnReport | None = None
    pending: tuple[ToolCall, ...] = ()
    typed: bool = False
    error: str | None = None


@dataclass
class ConversationTurn:
    """A user's message, and the runs of the agent that answer it."""

    message: str
    built: BuiltAgent
    metadata: Mapping[str, Any]
    was: "TurnSummary | None" = None
    """The summary of the earlier turn that this turn repeats."""
    case: Case | None = None
    """Set if the text is an evaluation's case, which goes through one chain and no model."""
    conversation_id: str | None = None
    before: Sequence[Message] = ()
    after: Sequence[Message] = ()
    runs: list[AgentRun] = field(default_factory=list)
    running: bool = True
    id: int = field(default_factory=lambda: next(_ids))

    @property
    def reports(self) -> list[TurnReport]:
        return [run.report for run in self.runs if run.report]

    @property
    def pending(self) -> tuple[ToolCall, ...]:
        return self.runs[-1].pending if self.runs else ()

    def summary(self) -> "TurnSummary":
        last = self.runs[-1].report if self.runs else None
        acted = (
            (result.name, result.side, result.action, result.shadow)
            for report in self.reports
            for result in report.results
            if result.action != "allow"
        )
        return TurnSummary(
            last.outcome if last else "aborted",
            last.decided_by if last else None,
            tuple(dict.fromkeys(acted)),
            max((report.attempts - 1 for report in self.reports), default=0),
            "\n\n".join(run.text for run in self.runs if run.text),
        )


@dataclass(frozen=True)
class TurnSummary:
    """What a replay compares between two turns."""

    outcome: str
    decided_by: str | None
    acted: tuple[tuple[str, str, str, bool], ...]
    """Each orbital that did not allow, with its side, action, and whether it was a shadow."""
    rewrites: int
    reply: str

    def change_since(self, was: "TurnSummary") -> str:
        """`same`, `changed`, or `reworded` if only the reply differs, as a real model's will."""
        if replace(was, reply=self.reply) != self:
            return "changed"
        return "same" if was.reply == self.reply else "reworded"


class Conversation:
    """A list of turns, and the chat on which the next turn runs."""

    def __init__(self, title: str, turns: Sequence[ConversationTurn] = ()) -> None:
        self.id, self.title, self.turns = next(_ids), title, list(turns)
        self.to_replay: deque[ConversationTurn] = deque()
        self._chat: Chat | None = None

    @property
    def can_resume(self) -> bool:
        return bool(self._chat and self.turns and self.turns[-1].pending)

    async def send(self, turn: ConversationTurn, on_text: Callable[[], None]) -> None:
        """Run a turn that has been appended. A new agent takes over what is stored so far."""
        if turn.case:
            with turn_scope(turn.metadata):
                report = await check_case(turn.built.atom, turn.case)
            return turn.runs.append(AgentRun(report=report))
        last = next((t for t in self.turns[-2::-1] if t.case is None), None)
        turn.before = turn.after = last.after if last else ()
        turn.conversation_id = last.conversation_id if last else None
        turn.runs.append(AgentRun())
        if last is None or last.built is not turn.built:
            self._chat = None
        return await self._run(turn, [turn.message], on_text)

    async def resume(self, approved: bool, on_text: Callable[[], None]) -> None:
        """Approve or deny the pending tool calls, on the agent that made the calls."""
        turn = self.turns[-1]
        approvals = [Approval(call, approved) for call in turn.pending]
        turn.runs.append(AgentRun(approved))
        await self._run(turn, approvals, on_text)

    async def _run(
        self, turn: ConversationTurn, given: Sequence[str | Approval], on_text: Callable[[], None]
    ) -> None:
        run, chat = turn.runs[-1], self._chat
        try:
            chat = self._chat = chat or await turn.built.chat(turn.conversation_id, turn.before)
            turn.conversation_id = chat.conversation_id
            async with aclosing(chat.stream(*given, metadata=turn.metadata)) as texts:
                async for text in texts:
                    run.text += text
                    on_text()
            assert chat.answer
            run.pending, run.typed = chat.answer.pending, chat.answer.output is not None
            run.text = chat.answer.text if run.typed else run.text or chat.answer.text
        except TurnRefused as refusal:
            run.text, run.typed = refusal.reply, True
        except Exception as error:
            _log.exception("The run failed.")
            run.error = redaction.describe_error(error)
        finally:
            if chat:
                run.report = chat.report
                turn.after = await chat.history()
