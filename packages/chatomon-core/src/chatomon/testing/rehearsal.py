"""An atom's turns, by the real rules, against a scripted nucleus."""

import inspect
from collections import deque
from collections.abc import AsyncGenerator, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress
from secrets import token_hex
from typing import TYPE_CHECKING, Any

from chatomon import blocking, engine
from chatomon._payload import Validator
from chatomon.atom import Atom
from chatomon.audit import trail
from chatomon.engine import Item, Nucleus, Reply, Request, Supplied, ToolOutput
from chatomon.engine.transcript import NeutralTranslator
from chatomon.errors import ChatomonConfigError, TurnRefused
from chatomon.schemas import Draft, Message, Outcome, Side, ToolCall, TurnReport
from chatomon.testing.edits import is_masked, passed_texts
from chatomon.testing.script import (
    Answers,
    Call,
    OutOfScript,
    Scripted,
    as_history,
    as_items,
    as_response,
)
from chatomon.testing.turn import ScriptedTurn
from chatomon.vault.scratch import ScratchVaults

if TYPE_CHECKING:
    from pydantic import BaseModel

_ANY: Any = object()
_Calls = list[tuple[ToolCall, Call]]
"""Calls as the gate has passed them, each with its script."""


@dataclass(frozen=True, repr=False)
class Played:
    """A finished turn. Its `repr` is its trail, so a failed assertion on it shows what happened."""

    report: TurnReport
    """With full content."""
    tools_run: tuple[ToolCall, ...]
    """The calls that ran, with the arguments that they ran with."""

    @property
    def outcome(self) -> Outcome:
        return self.report.outcome

    @property
    def reply(self) -> str | None:
        """What the user saw last."""
        return self.report.reply

    @property
    def stored(self) -> str | None:
        """The user's message, as it was stored."""
        return self.report.message

    @property
    def verdicts(self) -> list[tuple[str, str, str]]:
        """The side, orbital and action of each verdict that changed or stopped something."""
        acted = (r for r in self.report.results if r.action != "allow" and not r.shadow)
        return [(result.side, result.name, result.action) for result in acted]

    def expect(
        self,
        outcome: Outcome = _ANY,
        *,
        decided_by: str | None = _ANY,
        reply: str | None = _ANY,
        stored: str | None = _ANY,
        attempts: int = _ANY,
        verdicts: Sequence[tuple[str, str, str]] = _ANY,
        tools_run: Sequence[str] = _ANY,
        masked: Mapping[Side, Sequence[str]] | None = None,
    ) -> "Played":
        """Assert each of these that is given.

        Args:
            tools_run: The names of the tools.
            masked: By side, values that came to the side's chain and are in no text that left it.
        """
        __tracebackhide__ = True
        pairs = {
            "outcome": (outcome, self.outcome),
            "decided_by": (decided_by, self.report.decided_by),
            "reply": (reply, self.reply),
            "stored": (stored, self.stored),
            "attempts": (attempts, self.report.attempts),
            "verdicts": (verdicts, self.verdicts),
            "tools_run": (tools_run, [call.name for call in self.tools_run]),
        }
        misses = [
            f"Expected {name} to be {wanted!r}, but it is {actual!r}."
            for name, (wanted, actual) in pairs.items()
            if wanted is not _ANY and actual != (list(wanted) if type(wanted) is tuple else wanted)
        ]
        texts = passed_texts(self.report)
        misses += [
            f"Expected {value!r} to be masked on the {side} side, but it is not."
            for side, values in (masked or {}).items()
            for value in ([values] if isinstance(values, str) else values)
            if not is_masked(value, side, texts)
        ]
        if misses:
            raise AssertionError("\n".join((*misses, "", trail(self.report))))
        return self

    def __repr__(self) -> str:
        return trail(self.report)


class Rehearsal:
    """A conversation with an atom, whose connector is never built and whose `on_turn` never runs.

    The rehearsal keeps masked values in memory, and neither reads nor writes the atom's vault.

    Args:
        history: What is stored to begin with: messages, and a `Call` for each tool that has run.
        metadata: For `ctx.metadata`.
        typed: Whether the agent's replies are JSON, or the model that they must fit.
        live: Whether questions without a scripted answer go to the real model.
    """

    def __init__(
        self,
        atom: Atom[Any],
        *,
        history: Iterable[Message | Call] = (),
        metadata: Mapping[str, Any] | None = None,
        conversation_id: str | None = None,
        typed: "bool | type[BaseModel]" = False,
        live: bool = False,
    ) -> None:
        self._transcript: list[Item] = list(as_items(history))
        self.conversation_id = conversation_id or token_hex(16)
        self._atom, self._metadata, self._typed, self._live = atom, metadata, typed, live
        self._engine = atom.unobserved("full").engine()
        self._vaults = ScratchVaults()
        self._waiting: _Calls = []

    @property
    def history(self) -> list[Message]:
        """The conversation as stored."""
        return NeutralTranslator().conversation(self._transcript)

    @property
    def history_with_calls(self) -> list[Message | Call]:
        """`history` and the tool steps, as another rehearsal can begin with them."""
        return list(as_history(self._transcript))

    def send(self, message: str | Message, *drafts: Scripted, answers: Answers = ()) -> Played:
        """Play a turn, in which the model writes `drafts` in order, as far as it is asked to."""
        __tracebackhide__ = True
        self._waiting = []
        new = Message("user", message) if isinstance(message, str) else message
        return self._play([new], drafts, answers, ready=[])

    def resume(
        self, *drafts: Scripted, approved: bool | Sequence[bool] = True, answers: Answers = ()
    ) -> Played:
        """Play on from a pause. `approved` decides all the calls that wait, or each in order."""
        __tracebackhide__ = True
        waiting = self._waiting
        if not waiting:
            raise ChatomonConfigError("No call waits for approval. Script one with needs_approval.")
        decisions = approved if isinstance(approved, Sequence) else [approved] * len(waiting)
        if len(decisions) != len(waiting):
            raise ChatomonConfigError(
                f"approved needs one decision for each call that waits: {len(waiting)}, "
                f"not {len(decisions)}."
            )
        self._waiting = []
        return self._play([], drafts, answers, ready=list(compress(waiting, decisions)))

    def _play(
        self, new: list[Message], drafts: Sequence[Scripted], answers: Answers, ready: _Calls
    ) -> Played:
        __tracebackhide__ = True
        connector = self._atom.connector
        turn = ScriptedTurn(
            *(self._engine, self.conversation_id, self._metadata, connector.max_tokens),
            *(answers, connector if self._live else None),
        )
        turn.instructions = self._atom.for_tenant(turn.tenant).instructions
        nucleus = _ScriptedNucleus(turn, drafts, self._typed, self._transcript)
        with suppress(TurnRefused, OutOfScript), turn:
            blocking.run(self._vaults.use_in(self._run(turn, nucleus, new, ready)))
        if turn.unscripted:
            raise OutOfScript(f"{turn.unscripted}\n\n{trail(turn.report())}")
        return Played(turn.report(), tuple(nucleus.tools_run))

    async def _run(
        self, turn: ScriptedTurn, nucleus: "_ScriptedNucleus", new: list[Message], ready: _Calls
    ) -> None:
        transcript = self._transcript
        transcript += (await engine.admit(turn, stored=transcript, new=list[Item](new))).messages
        while True:
            replies = [await nucleus.run_tool(call, scripted) for call, scripted in ready]
            if notices := turn.instead_of_pause(call for call, _ in self._waiting):
                transcript += notices
                self._waiting = []
            if self._waiting:
                return turn.pause()
            reply = next(filter(None, replies[::-1]), None) or await nucleus.respond()
            if said := reply.output or reply.text:
                transcript.append(Message("assistant", said))
            transcript += reply.calls
            if not reply.calls:
                return None
            ready = [pair for pair in _scripted(reply) if not pair[1].needs_approval]
            self._waiting = [pair for pair in _scripted(reply) if pair[1].needs_approval]


def _scripted(reply: Reply) -> _Calls:
    assert reply.draft
    return list(zip(reply.calls, reply.draft.native.calls, strict=True))


class _ScriptedNucleus(Nucleus):
    has_tools = True

    def __init__(
        self,
        turn: ScriptedTurn,
        drafts: Sequence[Scripted],
        typed: "bool | type[BaseModel]",
        transcript: list[Item],
    ) -> None:
        self._turn, self._typed, self._transcript = turn, typed, transcript
        self._drafts = deque(map(as_response, drafts))
        self.tools_run: list[ToolCall] = []
        if any(response.output is not None for response in self._drafts):
            self.form = "tool"
        elif typed:
            self.form = "json"

    async def respond(self) -> Reply:
        *_, reply = [piece async for piece in engine.stream(self._turn, self)]
        assert isinstance(reply, Reply)
        return reply

    async def stream(self, request: Request) -> AsyncGenerator[str | Draft, None]:
        draft = await self.call(request)
        for character in draft.text if draft.native.streamed else "":
            yield character
        yield draft

    async def call(self, request: Request) -> Draft:
        if not self._drafts:
            self._turn.unscripted = OutOfScript("The model was called, and no draft is left.")
            raise self._turn.unscripted
        return self._drafts.popleft().draft(len(self._turn.journal.calls))

    def validator(self, tool: str | None) -> Validator | None:
        return None if tool or isinstance(self._typed, bool) else self._typed.model_validate_json

    async def run_tool(self, call: ToolCall, scripted: Call) -> Reply | None:
        """Returns the reply, if the tool's result is that."""
        cleared = await engine.clear_call(self._turn, call)
        if cleared.refusal:
            self._transcript.append(ToolOutput(call.id, cleared.refusal))
            return None
        self.tools_run.append(cleared.call)
        result = scripted.result
        if callable(result):
            with self._turn.in_tool():
                result = result(**cleared.arguments)
                if inspect.isawaitable(result):
                    result = await blocking.on_loop(result)
        result = (await engine.screen_result(self._turn, cleared.call, result)).value
        self._transcript.append(ToolOutput(call.id, result))
        return await engine.respond(self._turn, Supplied(result)) if scripted.is_reply else None
