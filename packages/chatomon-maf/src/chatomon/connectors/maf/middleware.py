"""Puts the model gate and the tool gate among the framework's chat and function middleware.

The gates come last, so that the user's middleware sees only what has been checked. That middleware
can also supply a response or a result itself, so each list of it gets our checks at its head.
"""

from asyncio import CancelledError
from collections.abc import Awaitable, Sequence
from contextvars import ContextVar
from typing import Any, TypeVar

from agent_framework import (
    AgentContext,
    AgentSession,
    ChatContext,
    ChatMiddleware,
    ContextProvider,
    FunctionInvocationContext,
    FunctionInvocationLayer,
    FunctionMiddleware,
    SessionContext,
)

from chatomon import ChatomonConfigError, blocking
from chatomon.connectors.base import Guard
from chatomon.connectors.maf import tools
from chatomon.connectors.maf.interruptions import note_interrupted
from chatomon.connectors.maf.model import ModelGate
from chatomon.connectors.maf.tools import Next

T = TypeVar("T")

# A client keeps the last middleware that it was given, so middleware must not hold a run itself.
_current: ContextVar[ModelGate] = ContextVar("chatomon_maf_gate")


def with_gate(gate: ModelGate, step: Awaitable[T]) -> Awaitable[T]:
    """Take one step of a run. Each step of a stream runs in the context of its reader."""
    return blocking.with_value(_current, gate, step)


class _CallModel(ChatMiddleware):
    async def process(self, context: ChatContext, call_next: Next) -> None:
        await _current.get().call_model(context, call_next)


class _RunTool(FunctionMiddleware):
    async def process(self, context: FunctionInvocationContext, call_next: Next) -> None:
        gate = _current.get()
        if not gate.has_answered:
            gate.resumed_calls.append(context.metadata["call_id"])
        try:
            await tools.run_tool(gate.turn, context, call_next)
        except CancelledError:  # The results of the calls that have finished are lost too.
            note_interrupted(gate.session, gate.resumed_calls)
            raise


class _CheckResponse(ChatMiddleware):
    async def process(self, context: ChatContext, call_next: Next) -> None:
        gate = _gate_of(context.session)
        await (gate.check_other_middleware(context, call_next) if gate else call_next())


class _CheckResult(FunctionMiddleware):
    async def process(self, context: FunctionInvocationContext, call_next: Next) -> None:
        gate = _gate_of(context.session)
        await (tools.check_result(gate.turn, context, call_next) if gate else call_next())


_GATES = _CallModel(), _RunTool()
_CHECKS = _CHECK_RESPONSE, _CHECK_RESULT = _CheckResponse(), _CheckResult()


def _gate_of(session: AgentSession | None) -> ModelGate | None:
    """None for a call that is no step of a guarded run: a client can have other users."""
    gate = _current.get(None)
    return gate if gate and session and gate.session is session else None


def _usable(client: object, pair: tuple[ChatMiddleware, FunctionMiddleware]) -> list[Any]:
    return list(pair if isinstance(client, FunctionInvocationLayer) else pair[:1])


def _headed_by(check: object, middleware: Sequence[Any]) -> list[Any]:
    return [check, *(other for other in middleware if other is not check)]


class GateProvider(ContextProvider):
    """The agent's last provider, since only a provider can add middleware after all the others."""

    def __init__(self, guard: Guard, instructions: str | None) -> None:
        super().__init__("chatomon")
        self.guard, self.instructions = guard, instructions

    def arrange(self, context: AgentContext) -> None:
        """Call this in each run, since providers and middleware can be added at any time."""
        agent: Any = context.agent
        client = agent.client
        if agent.context_providers[-1:] != [self]:
            agent.context_providers = [*(p for p in agent.context_providers if p is not self), self]
        if client.chat_middleware:
            client.chat_middleware = _headed_by(_CHECK_RESPONSE, client.chat_middleware)
        if getattr(client, "function_middleware", None):
            client.function_middleware = _headed_by(_CHECK_RESULT, client.function_middleware)
        if others := context.client_kwargs.get("middleware"):
            context.client_kwargs["middleware"] = [*_usable(client, _CHECKS), *others]

    async def before_run(
        self, *, agent: Any, session: AgentSession, context: SessionContext, **_: Any
    ) -> None:
        gate = _current.get(None)
        if gate is None or gate.guard is not self.guard:
            raise ChatomonConfigError(
                "This run did not pass the guard's middleware. Call agent.run(), and add to "
                "agent.middleware rather than replace it."
            )
        gate.session = session
        vary = self.guard.instructions_vary
        if instructions := self.guard.instructions_for(gate.turn) if vary else self.instructions:
            context.extend_instructions(self.source_id, instructions)
        if context.middleware:
            checks = _usable(agent.client, _CHECKS)
            context.middleware = {"chatomon_checks": checks, **context.middleware}
        context.middleware[self.source_id] = _usable(agent.client, _GATES)

    async def after_run(self, *, session: AgentSession, context: SessionContext, **_: Any) -> None:
        """Providers finish in reverse order, so this comes before any history is saved."""
        if (gate := _gate_of(session)) and context.response:
            gate.add_outcome(context.response)
