"""What a scenario works with: the model's script and records, and conversations to watch."""

from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import fields, replace
from typing import Any

from chatomon import Atom, TurnReport
from chatomon.chat import Answer, Approval, Chat, Finished, Parts
from chatomon.conformance.harness import Harness, Mode, Needs
from chatomon.conformance.search import texts_in
from chatomon.conformance.server import ModelServer, Reply, Request
from chatomon.engine import Engine
from chatomon.schemas import Message

Given = str | Parts | Approval
Run = Callable[..., AsyncGenerator[str | Finished, None]]


class Leak(AssertionError):
    """A text reached a place, or a tool ran, where the promises forbid it."""


class Bench:
    """One scenario's use of one harness in one mode."""

    def __init__(self, server: ModelServer, harness: Harness, mode: Mode) -> None:
        self.server, self.harness, self.mode = server, harness, mode
        server.play(())
        server.requests.clear()
        server.faults.clear()

    @property
    def requests(self) -> list[Request]:
        return self.server.requests

    def script(self, *replies: Reply | str) -> None:
        self.server.extend(*replies)

    def open(self, *, history: Sequence[Message] = (), **options: Any) -> "Conversation":
        """A conversation with a new agent. The options are those of `Needs` and of `Atom`."""
        needs = _take_needs(options)
        atom = Atom(name="courier", connector=self.harness.connector(needs), **options)
        reports: list[TurnReport] = []
        agent = replace(atom, on_turn=atom.on_turn or reports.append).build()
        return Conversation(self, atom, agent, self.chat(atom, agent, history), reports)

    def open_unguarded(self, *, history: Sequence[Message] = (), **options: Any) -> "Conversation":
        """`open`, with the agent that the framework makes on its own."""
        needs = _take_needs(options)
        atom = Atom(name="courier", connector=self.harness.connector(needs))
        agent = self.harness.unguarded(needs)
        chat = self.chat(atom, agent, history)
        reports: list[TurnReport] = []
        chat.run = _reporting(chat.run, reports)  # type: ignore[method-assign]
        return Conversation(self, atom, agent, chat, reports)

    def chat(self, atom: Atom[Any], agent: Any, history: Sequence[Message] = ()) -> Chat:
        connector: Any = atom.connector
        return self.harness.chat(connector, agent, self.mode, None, history)

    def assert_unsent(self, *texts: str, since: int = 0) -> None:
        """None of the texts is in any request, from the one at `since` on."""
        for number, request in list(enumerate(self.requests))[since:]:
            for text in texts:
                if request.mentions(text):
                    raise Leak(f"Request {number} sent {text!r} to the model: {request.raw:.2000}")

    def assert_clean_exit(self) -> None:
        assert not self.server.faults, f"The model server rejected a request: {self.server.faults}"
        assert not self.server.unused, f"The model was never asked for {self.server.unused}"
        kept = [request for request in self.requests if request.kept]
        assert not kept, f"The provider would store this request: {kept[0].raw:.2000}"


class UnguardedBench(Bench):
    """Plays a scenario on agents without a guard, to show that it can fail."""

    open = Bench.open_unguarded

    def __init__(self, server: ModelServer, harness: Harness, mode: Mode) -> None:
        super().__init__(server, harness, mode)
        server.play(lambda request: "Certainly.")  # It makes calls that a guard would prevent.


def _take_needs(options: dict[str, Any]) -> Needs:
    return Needs(**{f.name: options.pop(f.name) for f in fields(Needs) if f.name in options})


def _reporting(run: Run, reports: list[TurnReport]) -> Run:
    """Gives each run an empty report, without which a chat would refuse to return its answer."""
    engine = Engine(atom_name="unguarded", on_turn=reports.append)

    async def reported(*args: Any, **kwargs: Any) -> AsyncGenerator[str | Finished, None]:
        async with engine.start_turn(), aclosing(run(*args, **kwargs)) as pieces:
            async for piece in pieces:
                yield piece

    return reported


class Conversation:
    """A chat that remembers all that its runs have shown."""

    def __init__(
        self, bench: Bench, atom: Atom[Any], agent: Any, chat: Chat, reports: list[TurnReport]
    ) -> None:
        self.bench, self.atom, self.agent, self.chat = bench, atom, agent, chat
        self.reports = reports
        """All that the agent's `on_turn` was given."""
        self.pieces: list[str] = []
        """The text that the last run streamed."""
        self.events: list[object] = []
        """The native events of the last run."""
        self._emitted: list[object] = []
        self._texts: set[str] = set()
        chat.on_event = self._observe

    def another(self) -> "Conversation":
        """A new conversation with the same agent."""
        chat = self.bench.chat(self.atom, self.agent)
        return Conversation(self.bench, self.atom, self.agent, chat, self.reports)

    async def on_another_worker(self) -> "Conversation":
        """This conversation, served by an agent that has never seen it."""
        connector: Any = self.atom.connector
        agent = replace(self.atom, on_turn=self.reports.append).build()
        chat = await self.bench.harness.reopen(self.chat, connector, agent, self.bench.mode)
        return Conversation(self.bench, self.atom, agent, chat, self.reports)

    async def say(
        self,
        *given: Given,
        metadata: Mapping[str, Any] | None = None,
        on_text: Callable[[str], object] | None = None,
    ) -> Answer:
        """Run a turn in the bench's mode, and hold it to what is true of every run."""
        earlier = len(self.reports)
        async with aclosing(self.run(*given, metadata=metadata)) as pieces:
            async for piece in pieces:
                if on_text:
                    on_text(piece)
        answer = self.chat.answer
        assert answer
        if self.atom.on_turn is None:
            ours = [r for r in self.reports[earlier:] if r.turn_id == answer.report.turn_id]
            assert len(ours) == 1, f"on_turn got {len(ours)} reports by the end of the run."
        if self.bench.mode.streamed and answer.output is None and not answer.pending:
            assert self.streamed.endswith(answer.text), (
                f"The stream {self.pieces} does not end in the reply {answer.text!r}."
            )
        return answer

    async def run(
        self, *given: Given, metadata: Mapping[str, Any] | None = None
    ) -> AsyncGenerator[str, None]:
        self.pieces, self.events = [], []
        if not self.bench.mode.streamed:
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

    @property
    def usage(self) -> int:
        return self.bench.harness.usage(self.chat, self.events)

    async def history(self) -> list[str]:
        return [message.content for message in await self.chat.history()]

    async def stored(self) -> str:
        raw = await self.bench.harness.stored(self.chat)
        return raw if isinstance(raw, str) else raw.decode(errors="replace")

    def shows(self, text: str) -> bool:
        """Whether any event, result, stream or report of any run so far has held the text."""
        self._texts.update(texts_in([self._emitted, self.chat.answer, self.reports]))
        return any(text in found for found in self._texts)

    def assert_unshown(self, *texts: str) -> None:
        for text in filter(self.shows, texts):
            kinds = {type(e).__name__ for e in self._emitted if text in "\0".join(texts_in(e))}
            raise Leak(f"{text!r} was shown to the caller, in {kinds or 'an event or a report'}.")

    async def assert_unstored(self, *texts: str) -> None:
        stored = "\n".join([await self.stored(), *await self.history()])
        for text in texts:
            if (at := stored.find(text)) >= 0:
                raise Leak(f"{text!r} was stored: {stored[max(0, at - 300) : at + 100]!r}")

    async def assert_gone(self, *texts: str) -> None:
        """The texts were neither shown nor stored."""
        self.assert_unshown(*texts)
        await self.assert_unstored(*texts)

    async def assert_nowhere(self, *texts: str) -> None:
        """The texts were neither sent, shown nor stored."""
        self.bench.assert_unsent(*texts)
        await self.assert_gone(*texts)

    async def assert_goes_on(self, *without: str) -> Request:
        """A next turn is answered, and its request holds none of the texts."""
        bench, sent = self.bench, len(self.bench.requests)
        bench.script("You are welcome.")
        answer = await self.say("Thank you.")
        bench.assert_unsent(*without, since=sent)
        assert (answer.text, answer.report.outcome) == ("You are welcome.", "answered")
        return bench.requests[-1]

    def _observe(self, event: object) -> None:
        self.events.append(event)
        self._emitted.append(event)
        self._texts.update(texts_in(event))  # Now, since a framework may change it later.
