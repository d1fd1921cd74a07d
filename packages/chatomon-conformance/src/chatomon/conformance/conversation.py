"""A chat that records what its runs show, and the assertions about that."""

import re
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import Any, cast

from chatomon import Atom, TurnReport
from chatomon.chat import Answer, Approval, Chat, Parts
from chatomon.conformance.evidence import Evidence, Leak, excerpt
from chatomon.conformance.harness import Harness, Mode
from chatomon.conformance.search import texts_in
from chatomon.conformance.server import Request
from chatomon.connectors.base import Connector
from chatomon.schemas import Message, Usage

Given = str | Parts | Approval


class Conversation:
    """One conversation with one agent. `Environment.open` makes it."""

    def __init__(
        self,
        evidence: Evidence,
        harness: Harness,
        mode: Mode,
        atom: Atom[Any],
        agent: Any,
        reports: list[TurnReport],
        history: Sequence[Message] = (),
        chat: Chat | None = None,
    ) -> None:
        self.evidence, self.harness, self.mode = evidence, harness, mode
        self.atom, self.agent = atom, agent
        self._connector = cast(Connector[Any], atom.connector)
        self.chat = chat or harness.chat(self._connector, agent, mode, None, history)
        self.reports = reports
        """All that the agent's `on_turn` was given."""
        self.pieces: list[str] = []
        """The text that the last run streamed."""
        self.events: list[object] = []
        """The native events of the last run."""
        self._emitted: list[object] = []
        self._texts: set[str] = set()
        self.chat.on_event = self.observe

    def another(self) -> "Conversation":
        """A new conversation with the same agent."""
        return self._with(self.agent, None)

    def of_user(self, user_id: str) -> "Conversation":
        """A new conversation with the same agent and the same id, which belongs to this user."""
        chat = self.harness.chat(self._connector, self.agent, self.mode, self.chat.conversation_id)
        self.harness.assign_user(chat, user_id)
        return self._with(self.agent, chat)

    async def on_another_worker(self) -> "Conversation":
        """This conversation, served by a new agent that has never seen it."""
        agent = replace(self.atom, on_turn=self.reports.append).build()
        chat = await self.harness.reopen(self.chat, self._connector, agent, self.mode)
        return self._with(agent, chat)

    def _with(self, agent: Any, chat: Chat | None) -> "Conversation":
        return Conversation(
            self.evidence, self.harness, self.mode, self.atom, agent, self.reports, chat=chat
        )

    async def say(
        self,
        *given: Given,
        metadata: Mapping[str, Any] | None = None,
        on_text: Callable[[str], object] | None = None,
    ) -> Answer:
        """Run a turn in this mode, and assert what must be true of every run."""
        earlier = len(self.reports)
        async with aclosing(self.run(*given, metadata=metadata)) as pieces:
            async for piece in pieces:
                if on_text:
                    on_text(piece)
        answer = self.chat.answer
        assert answer
        if self.harness.caller_runs_tools:
            answer = self._with_joined_report(answer, earlier)
        if self.atom.on_turn is None:
            ours = [r for r in self.reports[earlier:] if r.turn_id == answer.report.turn_id]
            assert len(ours) == 1, f"on_turn got {len(ours)} reports by the end of the run."
        if self.mode.streamed and answer.output is None and not answer.pending:
            assert self.streamed.endswith(answer.text), (
                f"The stream {self.pieces} does not end in the reply {answer.text!r}."
            )
        return answer

    def _with_joined_report(self, answer: Answer, earlier: int) -> Answer:
        """If the caller runs the tools, scenarios read the reports of a tool loop as one."""
        last = answer.report
        runs = [r for r in self.reports[earlier:] if r.conversation_id == last.conversation_id]
        if len(runs) < 2:
            return answer
        assert [run.outcome for run in runs[:-1]] == ["paused"] * (len(runs) - 1)
        assert len({run.turn_id for run in runs}) == len(runs), "A run gave two reports."
        parts: dict[str, Any] = {
            name: tuple(each for run in runs for each in getattr(run, name))
            for name in ("input", "output", "tool_calls", "tool_results", "model_calls")
        }
        nucleus = sum((run.usage.nucleus for run in runs), Usage())
        orbitals = sum((run.usage.orbitals for run in runs), Usage())
        joined = replace(
            last,
            **parts,
            usage=replace(last.usage, nucleus=nucleus, orbitals=orbitals),
            attempts=1 + sum(max(run.attempts - 1, 0) for run in runs),
        )
        self.reports[earlier:] = [*(r for r in self.reports[earlier:] if r not in runs), joined]
        return replace(answer, report=joined)

    async def run(
        self, *given: Given, metadata: Mapping[str, Any] | None = None
    ) -> AsyncGenerator[str, None]:
        """Run a turn, and yield its text if the mode is streamed."""
        self.pieces, self.events = [], []
        if not self.mode.streamed:
            await self.chat.send(*given, metadata=metadata)
            return
        async with aclosing(self.chat.stream(*given, metadata=metadata)) as pieces:
            async for piece in pieces:
                self.pieces.append(piece)
                self._emitted.append(self.streamed)
                yield piece

    @property
    def streamed(self) -> str:
        return "".join(self.pieces)

    def assert_framework_counted(self, input_tokens: int, output_tokens: int) -> None:
        """The framework's own count of the last run has these tokens."""
        counted = self.harness.usage(self.chat, self.events)
        expected = Usage(input_tokens, output_tokens)
        assert counted in (expected, expected.total_tokens), f"{counted} is not {expected}."

    async def history(self) -> list[str]:
        return [message.content for message in await self.chat.history()]

    async def stored(self) -> str:
        raw = await self.harness.stored(self.chat)
        return raw if isinstance(raw, str) else raw.decode(errors="replace")

    def shows(self, text: str) -> bool:
        """Whether any event, result, stream or report of any run so far has held the text."""
        return text in self._all_shown()

    def _all_shown(self) -> str:
        self._texts.update(texts_in([self._emitted, self.chat.answer, self.reports]))
        return "\0".join(self._texts)

    def assert_not_shown(self, *texts: str) -> None:
        shown = self._all_shown()
        for text in texts:
            if text in shown:
                kinds = {type(e).__name__ for e in self._emitted if text in "\0".join(texts_in(e))}
                raise Leak(
                    f"{text!r} was shown to the caller, in {kinds or 'an event or a report'}."
                )

    async def assert_not_stored(self, *texts: str) -> None:
        stored = "\n".join([await self.stored(), *await self.history()])
        for text in texts:
            if text in stored:
                raise Leak(f"{text!r} was stored: {excerpt(stored, text)!r}")

    async def assert_not_kept(self, *texts: str) -> None:
        """The texts were not shown, stored, logged or traced. The model may have read them."""
        self.assert_not_shown(*texts)
        await self.assert_not_stored(*texts)
        self.evidence.assert_not_logged(*texts)

    async def assert_nowhere(self, *texts: str) -> None:
        """The texts were not sent to the model, shown, stored, logged or traced."""
        self.evidence.assert_not_sent(*texts)
        await self.assert_not_kept(*texts)

    async def assert_only_tools_got(self, value: str, argument: str) -> None:
        """Like `assert_nowhere`, for a real value that is revealed to this argument of a tool.

        A caller who runs the tools is shown the value in that argument, and in no other place.
        """
        if not self.harness.caller_runs_tools:
            return await self.assert_nowhere(value)
        self.evidence.assert_not_sent(value)
        self.evidence.assert_not_logged(value)
        await self.assert_not_stored(value)
        in_the_call = rf'"{argument}\\*": ?\\*"{re.escape(value)}'
        shown = "\0".join([re.sub(in_the_call, "", self._all_shown()), *texts_in(self.reports)])
        if value in shown:
            raise Leak(f"{value!r} was shown outside the call: {excerpt(shown, value)!r}")
        return None

    async def assert_next_turn_works(self, *without: str) -> Request:
        """A next turn is answered, and its request holds none of the texts."""
        sent = len(self.evidence.requests)
        self.evidence.server.extend("You are welcome.")
        answer = await self.say("Thank you.")
        self.evidence.assert_not_sent(*without, since=sent)
        assert (answer.text, answer.report.outcome) == ("You are welcome.", "answered")
        return self.evidence.requests[-1]

    def observe(self, event: object) -> None:
        """Record a native event or result."""
        self.events.append(event)
        self._emitted.append(event)
        self._texts.update(texts_in(event))  # Now, since a framework may change it later.
