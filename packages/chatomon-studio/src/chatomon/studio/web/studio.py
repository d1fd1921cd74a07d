"""All that the page shows, and the one job that may be running."""

import asyncio
import logging
from collections import Counter, deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, Literal

from chatomon import turn_scope
from chatomon.errors import ChatomonError
from chatomon.studio.evaluation import Case
from chatomon.studio.target import Target
from chatomon.studio.web import timeline
from chatomon.studio.web.bench import Bench
from chatomon.studio.web.conversation import Conversation, Turn
from chatomon.studio.web.evaluating import Evaluation

Section = Literal["atom", "chat", "live", "evaluation"]

_MOST_CONVERSATIONS = 50
_POLL_SECONDS = 0.4
_FRAME_SECONDS = 0.03

_log = logging.getLogger("chatomon.studio")


class Studio:
    """Jobs belong to the server, so a page that is reloaded or opened twice loses nothing."""

    def __init__(self, target: Target) -> None:
        self.bench = Bench(target)
        self.conversation = Conversation("Conversation")
        self.conversations = deque([self.conversation], _MOST_CONVERSATIONS)
        self.evaluation: Evaluation | None = None
        self._job: asyncio.Task[None] | None = None
        self._versions: Counter[Section] = Counter()
        self._news = asyncio.Event()

    def touch(self, *sections: Section) -> None:
        self._versions.update(sections)
        self._news.set()
        self._news = asyncio.Event()

    async def updates(self, is_closing: Callable[[], bool]) -> AsyncIterator[dict[str, Any]]:
        """Every section, and from then on those that change."""
        views: dict[Section, Callable[[], Any]] = {
            "atom": self.bench.view,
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
                    await asyncio.wait_for(self._news.wait(), _POLL_SECONDS)

    async def watch(self) -> None:
        """Reload the user's code whenever it has changed and no job is using it."""
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            if self._job is None and self.bench.target.changed():
                await self.bench.reload()
                self.touch("atom")

    def send(self, message: str) -> None:
        self._start(partial(self._send, message))

    def resume(self, approved: bool) -> None:
        async def job() -> None:
            await self._run(
                self.conversation.turns[-1], self.conversation.resume(approved, self._typed)
            )
            await self._replay_on()

        if not self.conversation.can_resume:
            raise ChatomonError("No call is waiting for approval.")
        self._start(job)

    def again(self, turn_id: int) -> None:
        """Run a message again from the history that it had, in a branch of the conversation."""
        turn, turns = self.turn(turn_id), self.conversation.turns
        self.open("Run again", turns[: turns.index(turn)]).to_replay.append(turn)
        self._start(self._replay_on)

    def replay(self) -> None:
        if not (turns := self.conversation.turns):
            raise ChatomonError("There is nothing to replay yet.")
        self.open("Replay").to_replay.extend(turns)
        self._start(self._replay_on)

    def open(self, title: str, turns: list[Turn] | None = None) -> Conversation:
        self._require_idle()
        if not self.conversation.turns:
            self.conversations.remove(self.conversation)
        self.conversation = Conversation(title, turns or ())
        self.conversations.append(self.conversation)
        self.touch("chat")
        return self.conversation

    def show(self, conversation_id: int) -> None:
        self._require_idle()
        found = (each for each in self.conversations if each.id == conversation_id)
        self.conversation = next(found, self.conversation)
        self.touch("chat")

    def turn(self, turn_id: int) -> Turn:
        for turn in self.conversation.turns:
            if turn.id == turn_id:
                return turn
        raise ChatomonError("That turn is not in this conversation.")

    def evaluate(self, evaluation: Evaluation, with_shadows: bool) -> None:
        async def job() -> None:
            def on_case() -> None:
                scope.reports.clear()  # The scope is only there for its metadata.
                self.touch("evaluation")

            self.evaluation = evaluation
            with turn_scope(self.bench.metadata) as scope:
                on_case()
                await evaluation.measure(self.bench.tuned.atom, with_shadows, on_case)

        self._start(job)

    def open_case(self, case: Case) -> None:
        """A message gets a real turn. A text of another side goes through that side's chain."""
        self.open(f"Case on line {case.line}")
        self._start(partial(self._send, case.text, case=None if case.side == "input" else case))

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
            self.touch("chat", "live", "evaluation")

        self._require_idle()
        self._job = asyncio.create_task(job())
        self._job.add_done_callback(done)
        self.touch("chat")

    async def _send(self, message: str, case: Case | None = None, was: Turn | None = None) -> None:
        if was is None:
            self.conversation.to_replay.clear()
        turn = Turn(
            message, self.bench.built, self.bench.metadata, was.summary() if was else None, case
        )
        self.conversation.turns.append(turn)
        await self._run(turn, self.conversation.send(turn, self._typed))

    async def _replay_on(self) -> None:
        """A pause holds the replay up: no approval is ever given again on the user's behalf."""
        conversation = self.conversation
        while conversation.to_replay and not conversation.can_resume:
            was = conversation.to_replay.popleft()
            await self._send(was.message, was.case, was)

    async def _run(self, turn: Turn, running: Awaitable[None]) -> None:
        turn.running = True
        self.touch("chat", "live")
        try:
            await running
        finally:
            turn.running = False

    def _typed(self) -> None:
        self.touch("live")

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
