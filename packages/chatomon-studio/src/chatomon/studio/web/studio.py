"""The studio's state: the atom, the conversations, the evaluation and the running job."""

import asyncio
import logging
from collections import Counter, deque
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, Literal

from chatomon import turn_scope
from chatomon.errors import ChatomonError
from chatomon.studio.evaluation import Case
from chatomon.studio.target import Target
from chatomon.studio.web import timeline
from chatomon.studio.web.conversation import Conversation, ConversationTurn
from chatomon.studio.web.evaluation_state import EvaluationState
from chatomon.studio.web.working_copy import WorkingCopy

Section = Literal["atom", "chat", "live", "evaluation"]

_MOST_CONVERSATIONS = 50
_POLL_SECONDS = 0.4
_FRAME_SECONDS = 0.03

_log = logging.getLogger("chatomon.studio")


class Studio:
    """Jobs belong to the server, so a page that is reloaded or opened twice loses nothing."""

    def __init__(self, target: Target) -> None:
        self.working_copy = WorkingCopy(target)
        self.conversation = Conversation("Conversation")
        self.conversations = deque([self.conversation], _MOST_CONVERSATIONS)
        self.evaluation: EvaluationState | None = None
        self._job: asyncio.Task[None] | None = None
        self._versions: Counter[Section] = Counter()
        self._changed = asyncio.Event()

    def mark_changed(self, *sections: Section) -> None:
        """Have these sections sent to every open page again."""
        self._versions.update(sections)
        self._changed.set()
        self._changed = asyncio.Event()

    async def updates(self, is_closing: Callable[[], bool]) -> AsyncIterator[dict[str, Any]]:
        """The JSON of every section of the page, and from then on of each section that changes."""
        views: dict[Section, Callable[[], Any]] = {
            "atom": self.working_copy.view,
            "chat": self._chat_view,
            "live": self._live_view,
            "evaluation": lambda: self.evaluation and self.evaluation.view(),
        }
        sent: dict[Section, int] = {}
        while not is_closing():
            if stale := [name for name in views if sent.get(name) != self._versions[name]]:
                sent.update({name: self._versions[name] for name in stale})
                yield {name: views[name]() for name in stale}
                await asyncio.sleep(_FRAME_SECONDS)
            else:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._changed.wait(), _POLL_SECONDS)

    async def watch(self) -> None:
        """Reload the user's code whenever it has changed and no job is using it."""
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            if self._job is None and self.working_copy.target.changed():
                await self.working_copy.reload()
                self.mark_changed("atom")

    def send(self, message: str) -> None:
        self._start(partial(self._send, message))

    def resume(self, approved: bool) -> None:
        async def job() -> None:
            await self._run(
                self.conversation.turns[-1], self.conversation.resume(approved, self._on_text)
            )
            await self._continue_replay()

        if not self.conversation.can_resume:
            raise ChatomonError("No call is waiting for approval.")
        self._start(job)

    def again(self, turn_id: int) -> None:
        """Run a message again from the history that it had, in a branch of the conversation."""
        turn, turns = self.turn(turn_id), self.conversation.turns
        self.open("Run again", turns[: turns.index(turn)]).to_replay.append(turn)
        self._start(self._continue_replay)

    def replay(self) -> None:
        if not (turns := self.conversation.turns):
            raise ChatomonError("There is nothing to replay yet.")
        self.open("Replay").to_replay.extend(turns)
        self._start(self._continue_replay)

    def open(self, title: str, turns: list[ConversationTurn] | None = None) -> Conversation:
        """Start a new conversation, and make it the current one."""
        self._require_idle()
        if not self.conversation.turns:
            self.conversations.remove(self.conversation)
        self.conversation = Conversation(title, turns or ())
        self.conversations.append(self.conversation)
        self.mark_changed("chat")
        return self.conversation

    def show(self, conversation_id: int) -> None:
        self._require_idle()
        found = (each for each in self.conversations if each.id == conversation_id)
        self.conversation = next(found, self.conversation)
        self.mark_changed("chat")

    def turn(self, turn_id: int) -> ConversationTurn:
        for turn in self.conversation.turns:
            if turn.id == turn_id:
                return turn
        raise ChatomonError("That turn is not in this conversation.")

    def evaluate(self, evaluation: EvaluationState, with_shadows: bool) -> None:
        async def job() -> None:
            def on_case() -> None:
                scope.reports.clear()  # The scope is only there for its metadata.
                self.mark_changed("evaluation")

            evaluation.follow(self.evaluation)
            self.evaluation = evaluation
            with turn_scope(self.working_copy.metadata) as scope:
                on_case()
                await evaluation.measure(self.working_copy.tuned.atom, with_shadows, on_case)

        self._start(job)

    def open_case(self, case: Case) -> None:
        """Take a case through its side's chain alone, so that no tool runs."""
        self.open(f"Case on line {case.line}")
        self._start(partial(self._send, case.text, case=case))

    def send_case(self, case: Case) -> None:
        """Give a case's message a real turn, with the case's metadata."""
        self.open(f"Message on line {case.line}")
        self._start(partial(self._send, case.text, metadata=case.metadata))

    async def stop(self) -> None:
        if job := self._job:
            self.conversation.to_replay.clear()
            job.cancel()
            await asyncio.wait([job])

    def _require_idle(self) -> None:
        if self._job:
            raise ChatomonError("Something is running. Wait for it, or stop it.")

    def _start(self, work: Callable[[], Awaitable[None]]) -> None:
        async def job() -> None:
            try:
                await work()
            except Exception:
                _log.exception("The studio's job failed.")

        def done(_: object) -> None:
            self._job = None
            self.mark_changed("chat", "live", "evaluation")

        self._require_idle()
        self._job = asyncio.create_task(job())
        self._job.add_done_callback(done)
        self.mark_changed("chat")

    async def _send(
        self,
        message: str,
        case: Case | None = None,
        was: ConversationTurn | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        if was is None:
            self.conversation.to_replay.clear()
        turn = ConversationTurn(
            message,
            self.working_copy.built,
            {**self.working_copy.metadata, **(metadata or {})},
            was.summary() if was else None,
            case,
        )
        self.conversation.turns.append(turn)
        await self._run(turn, self.conversation.send(turn, self._on_text))

    async def _continue_replay(self) -> None:
        """Replay turns until one waits for approval. The studio never approves for the user."""
        conversation = self.conversation
        while conversation.to_replay and not conversation.can_resume:
            was = conversation.to_replay.popleft()
            await self._send(was.message, was.case, was)

    async def _run(self, turn: ConversationTurn, running: Awaitable[None]) -> None:
        turn.running = True
        self.mark_changed("chat", "live")
        try:
            await running
        finally:
            turn.running = False

    def _on_text(self) -> None:
        self.mark_changed("live")

    def _live_view(self) -> str:
        turns = self.conversation.turns
        return turns[-1].summary().reply if turns and turns[-1].running else ""

    def _chat_view(self) -> dict[str, Any]:
        return {
            "id": self.conversation.id,
            "busy": self._job is not None,
            "can_resume": self.conversation.can_resume,
            "to_replay": len(self.conversation.to_replay),
            "turns": list(map(timeline.outline, self.conversation.turns)),
            "conversations": [
                {"id": c.id, "title": c.title, "first": c.turns[0].message[:40] if c.turns else ""}
                for c in self.conversations
            ],
        }
