"""The studio's state: the atom, the conversations, the evaluation and the running job."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from itertools import count
from typing import Any, Literal, get_args

from chatomon import turn_scope
from chatomon.chat import Approval
from chatomon.errors import ChatomonError
from chatomon.studio.evaluation import Case
from chatomon.studio.target import Target
from chatomon.studio.web import redaction, timeline
from chatomon.studio.web.atom_view import atom_view
from chatomon.studio.web.conversation import Conversation, ConversationTurn
from chatomon.studio.web.evaluation_state import EvaluationState
from chatomon.studio.web.jobs import Jobs, Work
from chatomon.studio.web.working_copy import WorkingCopy

Section = Literal["atom", "chat", "evaluation"]

_MOST_CONVERSATIONS = 50
_WATCH_SECONDS = 0.4


class Studio:
    """Jobs belong to the server, so a page that is reloaded or opened twice loses nothing.

    Pages poll for changes. A browser allows only six open streams to one host, for all its tabs.
    """

    def __init__(self, target: Target) -> None:
        self.working_copy = WorkingCopy(target)
        self.conversation = Conversation("Conversation")
        self.conversations = deque([self.conversation], _MOST_CONVERSATIONS)
        self.evaluation: EvaluationState | None = None
        self.jobs = Jobs(on_end=lambda: self.mark_changed("chat", "evaluation"))
        self._versions: dict[Section, int] = dict.fromkeys(get_args(Section), 0)
        self._next_version = count(1)

    def mark_changed(self, *sections: Section) -> None:
        """Have every open page get these sections again. Any thread may call this."""
        self._versions.update(dict.fromkeys(sections, next(self._next_version)))

    def changes(self, known: Mapping[Section, int]) -> dict[str, Any]:
        """The JSON of each section of which a page has an older version, and the running turn."""
        views: dict[Section, Callable[[], Any]] = {
            "atom": partial(atom_view, self.working_copy),
            "chat": self._chat_view,
            "evaluation": lambda: self.evaluation and self.evaluation.view(),
        }
        versions = self._versions.copy()
        stale = (name for name in versions if known.get(name) != versions[name])
        changed: dict[str, Any] = {name: views[name]() for name in stale}
        return {**changed, "versions": versions, "live": self._live_view()}

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            await self.reload_if_changed()

    async def reload_if_changed(self) -> None:
        """Load the user's files again if they have changed, unless a job is using the code."""
        if not self.jobs.is_busy and self.working_copy.target.changed():
            await self.working_copy.reload()
            self.mark_changed("atom", "chat")

    async def save_policy(self, digest: str) -> None:
        self._require_idle()  # Saving loads the user's code again.
        await self.reload_if_changed()
        await self.working_copy.save_policy(digest)
        self.mark_changed("atom", "chat")

    def send(self, message: str) -> None:
        self._start(partial(self._send, message))

    def resume(self, pause: int, approved: Sequence[bool]) -> None:
        """Decide each call of a pause. The id makes sure that the page has shown these calls."""
        conversation = self.conversation
        run = conversation.pause
        if run is None or run.id != pause:
            raise ChatomonError("Those calls are no longer waiting for approval.")
        if len(approved) != len(run.pending):
            raise ChatomonError("Approve or deny each of the calls that are waiting.")

        async def job() -> None:
            turn = conversation.turns[-1]
            turn.begin_run(list(map(Approval, run.pending, approved)))
            await self._run(turn, conversation.resume())
            await self._continue_replay()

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
                await evaluation.measure(self.working_copy.whole_atom, with_shadows, on_case)

        self._start(job)

    def open_case(self, case: Case) -> None:
        """Take a case through its side's chain alone, so that no tool runs."""
        self.open(f"Case on line {case.line}")
        self._start(partial(self._send, case.text, case=case, metadata=case.metadata))

    def send_case(self, case: Case) -> None:
        """Give a case's message a real turn, with the case's metadata."""
        self.open(f"Message on line {case.line}")
        self._start(partial(self._send, case.text, metadata=case.metadata))

    async def stop(self) -> None:
        if self.jobs.is_busy:
            conversation = self.conversation
            conversation.note_stop()
            self.mark_changed("chat")
            if not await self.jobs.stop():
                conversation.leave_behind()
                self.mark_changed("chat")

    async def close(self) -> None:
        await self.stop()
        self.jobs.close()

    def _require_idle(self) -> None:
        if self.jobs.is_busy:
            raise ChatomonError("Something is running. Wait for it, or stop it.")

    def _start(self, work: Work) -> None:
        self._require_idle()
        self.jobs.start(work)
        self.mark_changed("chat")

    async def _send(
        self,
        message: str,
        case: Case | None = None,
        was: ConversationTurn | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        conversation, own = self.conversation, metadata or {}
        metadata = {**self.working_copy.metadata, **own}
        if was is None:
            conversation.to_replay.clear()
        built = await self.working_copy.built_for(metadata)
        turn = ConversationTurn(message, built, metadata, was.summary() if was else None, case, own)
        turn.begin_run()
        conversation.turns.append(turn)
        await self._run(turn, conversation.send())

    async def _continue_replay(self) -> None:
        """Replay turns until one waits for approval. The studio never approves for the user."""
        conversation = self.conversation
        while conversation.to_replay and not conversation.pause:
            was = conversation.to_replay.popleft()
            await self._send(was.message, was.case, was, was.case_metadata)

    async def _run(self, turn: ConversationTurn, running: Awaitable[None]) -> None:
        self.mark_changed("chat")
        try:
            await running
        finally:
            turn.running = False

    def _live_view(self) -> dict[str, Any] | None:
        if (turn := self.conversation.running) is None:
            return None
        run = turn.runs[-1]
        return {
            "text": redaction.without_credentials(turn.reply),
            "waiting_for": run.recorder.waiting_for(),
            "seconds": run.seconds,
        }

    def _chat_view(self) -> dict[str, Any]:
        busy, conversation = self.jobs.is_busy, self.conversation
        pause = None if busy else conversation.pause
        outdated = pause and self.working_copy.outdated(conversation.turns[-1].built)
        return {
            "id": conversation.id,
            "busy": busy,
            "stopping": self.jobs.is_stopping,
            "pause": pause and {"id": pause.id, "outdated": outdated},
            "to_replay": len(conversation.to_replay),
            "turns": list(map(timeline.outline, conversation.turns)),
            "conversations": [
                {"id": c.id, "title": c.title, "first": c.turns[0].message[:40] if c.turns else ""}
                for c in self.conversations
            ],
        }
