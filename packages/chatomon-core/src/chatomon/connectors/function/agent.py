"""The agent, and its runs."""

from collections.abc import AsyncGenerator, Generator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from secrets import token_hex
from typing import Any

from chatomon import blocking, engine
from chatomon.connectors.base import Guard
from chatomon.connectors.function.model import Model, Piece, Prompt
from chatomon.engine import Instruction, Item, Nucleus, Reply, Request
from chatomon.errors import ChatomonConfigError
from chatomon.schemas import Draft, Message, TurnReport


@dataclass
class Session:
    """A conversation that the agent keeps up to date, and trusts."""

    messages: list[Message] = field(default_factory=list)
    id: str = field(default_factory=lambda: token_hex(16))


@dataclass(frozen=True, slots=True)
class Result:
    text: str
    messages: list[Message]
    """The conversation with this turn, as it may be stored."""
    report: TurnReport


class FunctionAgent:
    """What `build()` returns. Every way of running takes the same arguments.

    Args:
        message: The user's new message, or several.
        session: Holds the conversation between turns.
        history: Earlier messages from the caller, in place of a session. They are checked.
        conversation_id: By default the session's.
        context: For the connector's `turn_metadata`.
    """

    def __init__(self, model: Model, guard: Guard) -> None:
        self._model, self._guard = model, guard

    async def run(self, message: str | Sequence[str | Message], **options: Any) -> Result:
        run = _FunctionRun(self._model, self._guard, message, **options)
        async with run.turn:
            await run.enter()
            reply = await engine.respond(run.turn, run)
            run.store(reply)
        return Result(reply.text, run.messages, run.turn.report())

    async def stream(
        self, message: str | Sequence[str | Message], **options: Any
    ) -> AsyncGenerator[str, None]:
        run = _FunctionRun(self._model, self._guard, message, **options)
        async with run.turn:
            await run.enter()
            async with aclosing(engine.stream(run.turn, run)) as pieces:
                async for piece in pieces:
                    if isinstance(piece, str):
                        yield piece
                    elif isinstance(piece, Reply):
                        run.store(piece)

    def run_sync(self, message: str | Sequence[str | Message], **options: Any) -> Result:
        return blocking.run(self.run(message, **options))

    def stream_sync(
        self, message: str | Sequence[str | Message], **options: Any
    ) -> Generator[str, None, None]:
        return blocking.iterate(self.stream(message, **options))


class _FunctionRun(Nucleus):
    def __init__(
        self,
        model: Model,
        guard: Guard,
        message: str | Sequence[str | Message],
        *,
        session: Session | None = None,
        history: Sequence[Message] = (),
        conversation_id: str | None = None,
        context: Any = None,
    ) -> None:
        if session and history:
            raise ChatomonConfigError("Pass a session or a history, not both.")
        given = [message] if isinstance(message, str) else message
        self.new = [Message("user", m) if isinstance(m, str) else m for m in given]
        if not self.new or not all(map(_is_message, (*self.new, *history))):
            raise ChatomonConfigError(
                'Pass a text, or Message objects with the role "user" or "assistant". The same '
                "goes for history."
            )
        self.model, self.guard, self.session, self.passed = model, guard, session, history
        self.messages: list[Message] = []
        self.turn = guard.start_turn(conversation_id or (session.id if session else None), context)

    async def enter(self) -> None:
        stored = tuple(self.session.messages) if self.session else ()
        admission = await engine.admit(
            self.turn, stored=stored, passed=self.passed, new=self.new, has_store=bool(self.session)
        )
        self.messages = [*stored, *admission.messages]

    def store(self, reply: Reply) -> None:
        self.messages.append(Message("assistant", reply.text))
        if self.session:
            self.session.messages += self.messages[-len(self.new) - 1 :]

    async def call(self, request: Request) -> Draft:
        return await self.model.draft(self._prompt(request))

    def stream(self, request: Request) -> AsyncGenerator[Piece, None]:
        prompt = self._prompt(request)
        prompt.streamed = True
        return self.model.pieces(prompt)

    def prepared_items(self) -> list[Item]:
        return [Instruction(self._prompt(Request()).instructions or ""), *self.messages]

    def _prompt(self, request: Request) -> Prompt:
        prompt = Prompt([*self.messages, *request.messages])
        prompt.instructions = self.guard.instructions_for(self.turn)
        prompt.max_tokens = self.guard.connector.max_tokens
        return prompt


def _is_message(given: object) -> bool:
    """Text under any other role would pass no check."""
    return isinstance(given, Message) and given.role in ("user", "assistant")
