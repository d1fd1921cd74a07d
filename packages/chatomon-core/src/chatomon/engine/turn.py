"""One run of an agent, as a state machine.

A turn is always in one phase. The phase alone says whether the model may be called and whether
tools may run. The gates move it along by the table below, and connectors never see it.

    STARTED      Nothing has been checked, so nothing may run.
    ANSWERING    The input has passed. The model writes, and tools run.
    DECLINING    The input was blocked with guidance. The model writes a refusal, without tools.
    ENDED        A verdict on a draft, a call or a result has chosen the reply. The model is not
                 called again, but calls that had been accepted together with that one still run.
    REFUSED      The reply is chosen and no tool runs: the input was stopped, or this run resumes
                 a turn that had ended.
    CLOSED       The run is over, and its report has been delivered.

The first ending stands. A pause is no phase: in some frameworks one call pauses while others go
on, so it only decides the outcome. A resume is a new turn, which finds the earlier tool steps in
the transcript.

The rest of a turn's state is kept by three parts: the `Conversation` that orbitals see, the
`ToolLedger` of calls and results, and the `Journal` from which the report is made.
"""

from __future__ import annotations

import os
import random
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, Literal, Self

from chatomon import _payload, _validation, blocking
from chatomon.audit import telemetry
from chatomon.audit.delivery import deliver
from chatomon.engine import answers, provider_history, wording
from chatomon.engine.history import Conversation
from chatomon.engine.journal import Conclusion, Journal
from chatomon.engine.ledger import ToolLedger
from chatomon.engine.listening import Listener
from chatomon.engine.nucleus import Reply, Request
from chatomon.engine.rules import Stop
from chatomon.engine.setup import Setup
from chatomon.engine.transcript import OUTCOME_KEY, ToolOutput, hosted_names
from chatomon.errors import ChatomonConfigError, ChatomonError, TurnRefused
from chatomon.schemas import (
    Asks,
    Draft,
    OrbitalContext,
    Outcome,
    Question,
    ReplyText,
    Side,
    ToolCall,
    TurnReport,
    Usage,
)
from chatomon.schemas.frozen import EMPTY, FrozenDict
from chatomon.scope import TENANT_KEY, open_scope, tool_turn

if TYPE_CHECKING:
    from opentelemetry.context import Context
    from pydantic import BaseModel


class Phase(Enum):
    STARTED = auto()
    ANSWERING = auto()
    DECLINING = auto()
    ENDED = auto()
    REFUSED = auto()
    CLOSED = auto()


STARTED, ANSWERING, DECLINING, ENDED, REFUSED, CLOSED = Phase
Event = Literal["admit", "decline", "end", "refuse"]

# An event that a phase does not list leaves the phase as it is. Any phase can be closed.
_NEXT: dict[Phase, dict[Event, Phase]] = {
    STARTED: {"admit": ANSWERING, "decline": DECLINING, "end": ENDED, "refuse": REFUSED},
    ANSWERING: {"decline": DECLINING, "end": ENDED, "refuse": REFUSED},
    DECLINING: {"end": REFUSED, "refuse": REFUSED},
    ENDED: {"decline": REFUSED, "refuse": REFUSED},
    REFUSED: {},
    CLOSED: {},
}
_RUNS_TOOLS = (ANSWERING, ENDED)

_ENDING_KEY = "chatomon_ending"
"""In a result's metadata: the ending, for a resume, in case another call pauses the run."""

_ids = random.Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_ids.seed)


@dataclass(frozen=True, slots=True)
class Ending:
    """A reply that ends the turn in place of the model's."""

    reply: str
    outcome: Outcome
    orbital: str

    @classmethod
    def stored_in(cls, metadata: object) -> Self | None:
        """The ending in the metadata of a tool's result, as `Turn.ending_metadata` wrote it."""
        match metadata.get(_ENDING_KEY) if isinstance(metadata, Mapping) else None:
            case [str(reply), "blocked" | "orbital_response" | "orbital_error" as outcome, str(by)]:
                return cls(reply, outcome, by)
        return None


class Turn:
    """One run of an agent. Use it as a context manager, sync or async, around the whole run.

    Leaving the block makes the report, as `aborted` if an exception is passing, and then raises
    any `TurnRefused` that the caller is owed. A connector passes the turn to the gates, and may
    call the methods from `enforces` to `close`. The fields are the engine's own.
    """

    def __init__(
        self,
        setup: Setup,
        conversation_id: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        max_tokens: int | None = None,
        model: Asks | None = None,
        instructions: str | None = None,
        user_id: str | None = None,
    ) -> None:
        self.setup = setup
        self.tenant: str | None = None
        self.id = _ids.randbytes(16).hex()
        self.conversation_id, self.user_id = conversation_id, user_id
        self.max_tokens, self.instructions = max_tokens, instructions
        self.model = model
        """What `ctx.ask` asks."""
        self._scope = scope = open_scope.get()
        self.metadata: Mapping[str, Any] = scope.metadata if scope else EMPTY
        if metadata is not None:
            self.add_metadata(metadata)
        self.start_error: Exception | None = None
        """Raised by the entry gate, so that the run fails inside its turn and has a report."""

        self.phase = STARTED
        self.ending: Ending | None = None
        self.declined: Stop | None = None
        """The input verdict for which the model is to write a refusal."""
        self._paused = False
        self._restores_errors = self._raises_refusal = True
        self._refusal: TurnRefused | None = None

        self.annotations: Mapping[str, Mapping[str, Any]] = EMPTY
        """Those of the input chain."""
        self.guidance: tuple[str, ...] = ()
        """For every later model call."""
        self.corrections: tuple[str, ...] = ()
        """The guidance that has rejected drafts."""
        self.attempt = 1
        self.replies: dict[str, str] = {}
        """What the output chain has made of each text that it let through."""
        self.checked_extras: set[str] = set()
        self.checked_reasoning: set[str] = set()
        self.checked_notes: set[str] = set()
        self.last_reply: Reply | None = None
        """What the model gate gave last."""
        self.provider_history: str | None = None
        """The setting under which the provider keeps the conversation."""

        self.conversation = Conversation(())
        self.history = self.conversation.so_far()
        self.tools = ToolLedger()
        self.journal = Journal()
        self._parent_span: Context | None = None
        self._conclusion: Conclusion | None = None
        self._report: TurnReport | None = None
        self.listener: Listener | None = scope.listen(self) if scope and scope.listen else None

    # For connectors.

    def enforces(self, side: Side) -> bool:
        """Whether any orbital, shadows aside, checks this side."""
        return bool(self.setup.chains[side].enforced)

    def watches(self, side: Side) -> bool:
        """Whether anything reads this side's texts. If not, the side's gate may be skipped."""
        if self.listener and side == "tool_result":
            return True
        return side in self.setup.watched_sides

    def may_change_results(self) -> bool:
        """Whether an orbital or a vault may change a tool's result. If so, hide the raw result."""
        return self.enforces("tool_result") or bool(self.setup.keepers)

    def may_change_tool_steps(self) -> bool:
        """Whether an orbital or a vault may stop or change a tool's call or its result."""
        return self.enforces("tool_call") or self.may_change_results()

    def has_ended(self) -> bool:
        """Whether the reply is chosen. Go on to the model gate, which gives it without a call."""
        return self.ending is not None

    def is_refusing(self) -> bool:
        """Whether the next reply is the turn's last word, after which no other agent may run."""
        return self.ending is not None or self.declined is not None

    def has_checked(self, reply: Any) -> bool:
        """Whether this text or typed value has left the model gate, so that it needs no check."""
        text = _payload.to_text(reply)
        return self.replies.get(text) == text

    def note_checked(self, reply: Any) -> None:
        """Note another form of a checked reply, such as the value parsed from its JSON."""
        text = _payload.to_text(reply)
        self.replies[text] = text

    def checked_call(self, call_id: str | None) -> ToolCall | None:
        """The turn's latest call with this id, as the orbitals have left it."""
        return self.tools.latest(call_id or "")

    def has_made_calls(self) -> bool:
        """Whether the last reply of the model gate calls a tool."""
        return bool(self.last_reply and self.last_reply.calls)

    def reply_metadata(self) -> dict[str, Any]:
        """For the final reply's metadata: the outcome so far, and the turn's id."""
        outcome = {"outcome": self._outcome()[0], "turn_id": self.id}
        return {OUTCOME_KEY: outcome, **self.tools.hosted_metadata()}

    def note_hosted_tools(self, names: Iterable[str], cites: bool = False) -> None:
        """As `Draft.hosted_tools` and `cites`, for a call that does not pass the model gate."""
        self.tools.note_hosted(hosted_names(names, cites))

    def owed_refusal(self) -> TurnRefused | None:
        """The exception that leaving the turn will raise, since a typed agent was refused."""
        return self._refusal

    def use_provider_history(self, *options: Mapping[str, Any] | None) -> bool:
        """Say with which options the model is called. True if the provider then keeps the history.

        Raises:
            ChatomonConfigError: if the provider could then keep a rejected draft.
        """
        self.provider_history = setting = provider_history.setting_in(*options)
        if setting and (self.enforces("output") or self.enforces("tool_call")):
            raise provider_history.refusal(setting)
        return setting is not None

    def count_call(self, began: float, usage: Usage) -> None:
        """Report a model call that passed no gate, such as a router's. `began` is its start."""
        self.journal.add_call(self.attempt, began, Request(), Draft(usage=usage))

    def keep_errors_checked(self) -> None:
        """Say that a user will read this run's exception, so a tool's own must not come back."""
        self._restores_errors = False

    def return_refusals(self) -> None:
        """Say that a typed result can hold a refusal, so that leaving the turn raises none."""
        self._raises_refusal = False

    def anchor(self) -> None:
        """Put this turn's spans under the span that is current now. The first call counts."""
        if self._parent_span is None:
            self._parent_span = telemetry.current_context()

    @contextmanager
    def in_tool(self) -> Iterator[None]:
        """Put this around a tool's function, so that helpers such as a vault's find the turn."""
        token = tool_turn.set(self)
        try:
            yield
        finally:
            tool_turn.reset(token)

    def enter_tool(self) -> None:
        """`in_tool`, for a hook that runs before the tool, in a task that ends with the call."""
        tool_turn.set(self)

    def instead_of_pause(self, waiting: Iterable[ToolCall]) -> list[ToolOutput]:
        """Ask before a pause. If the turn has ended, these notices answer the waiting calls.

        Store them and go on to the model gate. An empty list means that the run may pause.
        """
        if self.ending is None:
            return []
        return [ToolOutput(call.id, self.tools.refuse(call), call.name) for call in waiting]

    def pause(self) -> None:
        """Note that the run is ending to wait for an approval or an interrupt."""
        self._paused = True

    async def close(self, error: BaseException | None = None) -> None:
        """Make and deliver the report, once however often this is called."""
        if self.phase is CLOSED:
            return
        self.phase = CLOSED
        if error is not None and error is not self._refusal:
            error = self.tools.original(error)
            self._conclusion = Conclusion("aborted", None, type(error).__name__)
        else:
            self._conclusion = Conclusion(*(("paused", None) if self._paused else self._outcome()))
        try:
            if self.journal.has_shadows and isinstance(error, Exception | None):
                await blocking.on_loop(self.journal.wait_for_shadows(blocking.held_loop()))
        finally:
            self.journal.stop()
            if self._refusal:
                self._refusal.report = self.report()
            if self._scope:
                self._scope.collect(self.report())
            if delivering := deliver(self.report, self._parent_span, self.setup.on_turn):
                await delivering

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        await self.close(error)
        if error is None:
            if self._refusal and self._raises_refusal:
                raise self._refusal
        elif self._restores_errors and (original := self.tools.original(error)) is not error:
            _raise_as_it_was(original)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        blocking.run(self.__aexit__(None, error, None))

    # For the gates.

    def advance(self, event: Event) -> None:
        self.phase = _NEXT[self.phase].get(event, self.phase)

    def require_admitted(self) -> None:
        if self.phase is STARTED:
            raise ChatomonError("The connector must call admit() before any other gate.")

    @property
    def runs_tools(self) -> bool:
        return self.phase in _RUNS_TOOLS

    def add_metadata(self, metadata: Mapping[str, Any] | None) -> None:
        if not isinstance(metadata, Mapping | None):
            raise ChatomonConfigError(
                f"turn_metadata must give a dict or None, not {type(metadata).__name__}."
            )
        if metadata:
            self.metadata = FrozenDict({**self.metadata, **metadata})

    def choose_tenant(self) -> None:
        """Take the setup of the tenant that the metadata names. An unlisted one keeps the base."""
        setup = self.setup
        if setup.default_tenant and self.metadata.get(TENANT_KEY) is None:
            self.add_metadata({TENANT_KEY: setup.default_tenant})
        if setup.tenants or setup.default_tenant:
            self.tenant = _validation.tenant(self.metadata.get(TENANT_KEY))
            self.setup = setup.tenants.get(self.tenant, setup)

    def guide(self, guidance: tuple[str, ...]) -> None:
        if guidance:
            self.guidance = tuple(dict.fromkeys(self.guidance + guidance))

    def decline(self, stop: Stop) -> None:
        self.declined = stop
        self.advance("decline")

    def end(self, stop: Stop, outcome: Outcome | None = None) -> None:
        """End the turn with the reply that `stop` calls for."""
        if self.ending is None:
            setup = self.setup
            if stop.error is not None:
                reply = _words(setup.error_reply, stop.ctx, wording.ERROR_REPLY)
            else:
                reply = stop.verdict.reply or _words(setup.refusal, stop.ctx, wording.REFUSAL)
            self.ending = Ending(reply, outcome or stop.outcome, stop.orbital)
            self.journal.reply = reply
        self.advance("refuse" if stop.side == "input" else "end")

    def ending_metadata(self) -> Mapping[str, Any]:
        ending = self.ending
        return {_ENDING_KEY: [ending.reply, ending.outcome, ending.orbital]} if ending else EMPTY

    def resume_ending(self, ending: Ending) -> None:
        """End the turn as the run before the pause had ended it."""
        self.ending = self.ending or ending
        self.journal.reply = self.ending.reply
        self.advance("refuse")

    def owe_refusal(self, reply: str) -> TurnRefused:
        self._refusal = self._refusal or TurnRefused(reply)
        return self._refusal

    async def ask(
        self, orbital: str, question: Question, schema: type[BaseModel] | None, model: Asks | None
    ) -> Any:
        if (model := model or self.model) is None:
            raise ChatomonConfigError(
                "ctx.ask has no model to ask. Run the turn through an atom, or pass a connector "
                "to start_turn(model=...)."
            )
        draft = await model.ask(answers.posed(question, schema))
        self.journal.add_question(orbital, draft.usage)
        return answers.read(draft, schema)

    def report(self) -> TurnReport:
        """The report of a closed turn. It is made when it is first needed."""
        if self._report is None:
            assert self._conclusion
            self._report = self.journal.report(self.setup, self, self._conclusion)
        return self._report

    def _outcome(self) -> tuple[Outcome, str | None]:
        if self.ending:
            return self.ending.outcome, self.ending.orbital
        if self.declined:
            return "guided_refusal", self.declined.orbital
        return "answered", None


def _raise_as_it_was(error: BaseException) -> None:
    """Raising inside `__aexit__` would make the passing exception the context of this one."""
    context = error.__context__
    try:
        raise error
    finally:
        error.__context__ = context


def _words(reply: ReplyText, ctx: OrbitalContext, default: str) -> str:
    try:
        return _validation.render(reply, ctx)
    except Exception as error:
        telemetry.log_failure("The atom's reply function", error)
        return default
