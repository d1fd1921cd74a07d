"""The guarded agent. Every way of running an `Agent` goes through its `iter`."""

from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from functools import cache
from typing import Any, NoReturn

from pydantic_ai import Agent, AgentRun, RunContext
from pydantic_ai.capabilities import AbstractCapability, Instrumentation

from chatomon import ChatomonConfigError
from chatomon.connectors.base import Guard
from chatomon.connectors.pydantic_ai import _compat, entry, outputs
from chatomon.connectors.pydantic_ai.capabilities import DURABLE, InnerGates, OuterGates
from chatomon.connectors.pydantic_ai.judge import Judge
from chatomon.connectors.pydantic_ai.messages import Content, MessageTranslator
from chatomon.connectors.pydantic_ai.nucleus import max_tokens
from chatomon.connectors.pydantic_ai.state import RunState


class GuardedAgent(Agent[Any, Any]):
    _guard: Guard
    _gates: InnerGates
    _fixed_instructions: str

    @asynccontextmanager
    async def iter(
        self, user_prompt: Content | None = None, **options: Any
    ) -> AsyncGenerator[AgentRun[Any, Any]]:
        model, deps = _compat.as_overridden(self, options.get("model"), options.get("deps"))
        turn = self._guard.start_turn(
            *(entry.choose_conversation_id(options), deps, Judge(model)),
            max_tokens=max_tokens(model, self.model_settings, options.get("model_settings")),
            instructions=self._fixed_instructions,
        )
        run, translator = RunState(turn), MessageTranslator(_compat.output_tools(self))
        if _compat.is_streaming_events():  # A UI adapter sends the text of an error to the browser.
            turn.keep_errors_checked()
        async with turn:
            self._add_missing_gates(run, options)
            with _compat.before_the_run():
                prompt = await entry.admit_input(turn, user_prompt, options, translator)
            async with super().iter(prompt, **options) as agent_run:
                turn.anchor()
                run.agent_run = agent_run
                with self._gates.runs.including(run):
                    yield agent_run
            if agent_run.result is None:  # The caller left early.
                await turn.close(turn.owed_refusal() or GeneratorExit())
            elif isinstance(agent_run.result.output, outputs.PAUSES):
                turn.pause()

    def _add_missing_gates(self, run: RunState, options: entry.Options) -> None:
        given = list(options.get("capabilities") or ())
        present = _leaves(_compat.overridden_root(self), *given)
        chosen_later = bool(options.get("spec")) or any(map(callable, given))
        run.has_hooks = _has_users_capabilities(present) or chosen_later
        if not any(leaf is self._gates for leaf in present):  # `override` has replaced them.
            given.append(self._gates)
        if run.has_hooks:
            given.append(OuterGates(self._gates.runs, run))
        options["capabilities"] = given

    def realtime(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ChatomonConfigError(
            "A realtime session speaks before any check could run, so it cannot be guarded. "
            "Transcribe the audio and use run_stream."
        )


def guarded(original: Agent[Any, Any], guard: Guard) -> GuardedAgent:
    """A copy of the agent that enforces the atom."""
    _has_users_capabilities(_leaves(original.root_capability))
    cls: Any = type(original)  # A subclass keeps its methods, and they call the guarded `iter`.
    cls = GuardedAgent if cls is Agent else type(cls.__name__, (cls, GuardedAgent), {})
    gates = InnerGates(wraps_tools=guard.may_change_tool_steps())
    agent: GuardedAgent = _compat.copy_agent(original, cls, gates)
    agent._guard, agent._gates, agent.name = guard, gates, original.name or guard.name
    texts = [*_compat.fixed_instructions(original), guard.instructions]
    agent._fixed_instructions = "\n\n".join(filter(None, texts))
    if guard.instructions:
        _compat.append_instructions(agent, guard.instructions)
    elif guard.instructions_vary:

        @agent.instructions
        async def of_the_tenant(ctx: RunContext[Any]) -> str | None:
            return guard.instructions_for(gates.runs.of(ctx).turn)

    return agent


def _leaves(*capabilities: object) -> list[AbstractCapability[Any]]:
    leaves: list[AbstractCapability[Any]] = []
    for capability in capabilities:
        if isinstance(capability, AbstractCapability):
            capability.apply(leaves.append)
    return leaves


def _has_users_capabilities(leaves: list[AbstractCapability[Any]]) -> bool:
    """Whether any of these could answer in the place of a gate. A durable engine is refused."""
    others = set(map(type, leaves)) - _in_every_agent() - {Instrumentation, InnerGates}
    if others:
        from pydantic_ai.durable_exec import BaseDurabilityCapability  # Slow to import.

        if any(issubclass(other, BaseDurabilityCapability) for other in others):
            raise ChatomonConfigError(DURABLE)
    return bool(others)


@cache
def _in_every_agent() -> frozenset[type]:
    return frozenset(map(type, _leaves(Agent().root_capability)))
