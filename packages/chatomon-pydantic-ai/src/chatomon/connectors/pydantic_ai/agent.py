"""The guarded agent. Every way of running an `Agent` goes through its `iter`."""

from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from functools import cache
from typing import Any, NoReturn

from pydantic_ai import Agent, AgentRun
from pydantic_ai.capabilities import AbstractCapability, Instrumentation

from chatomon.connectors.base import Guard
from chatomon.connectors.pydantic_ai import entry, internals, outputs
from chatomon.connectors.pydantic_ai.hooks import DURABLE, Backstop, Gates
from chatomon.connectors.pydantic_ai.judge import Judge
from chatomon.connectors.pydantic_ai.messages import Content
from chatomon.connectors.pydantic_ai.model import max_tokens
from chatomon.connectors.pydantic_ai.run import Run
from chatomon.errors import ChatomonConfigError

_EVERY_TURN = (
    *("before_run", "wrap_run", "after_run", "before_node_run", "after_node_run"),
    *("prepare_model_request", "wrap_model_request", "after_model_request"),
    *("before_output_process", "wrap_output_process", "after_output_process"),
)


class GuardedAgent(Agent[Any, Any]):
    _guard: Guard
    _gates: Gates

    @asynccontextmanager
    async def iter(
        self, user_prompt: Content | None = None, **options: Any
    ) -> AsyncGenerator[AgentRun[Any, Any]]:
        model, deps = internals.as_overridden(self, options.get("model"), options.get("deps"))
        turn = self._guard.start_turn(entry.settle_conversation_id(options), deps, Judge(model))
        turn.max_tokens = max_tokens(model, self.model_settings, options.get("model_settings"))
        run, runs = Run(turn), self._gates.runs
        async with turn:
            with internals.before_the_run():
                prompt = await entry.enter(turn, user_prompt, options, internals.output_tools(self))
            options["capabilities"] = self._run_capabilities(run, options)
            async with super().iter(prompt, **options) as native:
                turn.anchor()
                run.native, run_id = native, native.run_id
                if runs.setdefault(run_id, run) is not run:
                    raise ChatomonConfigError(f"A run with the run_id {run_id!r} is under way.")
                try:
                    yield native
                finally:
                    del runs[run_id]
            if native.result is None:
                await turn.close(turn.refused or GeneratorExit())  # The caller left early.
            elif isinstance(native.result.output, outputs.PAUSES):
                turn.pause()

    def _run_capabilities(self, run: Run, options: entry.Options) -> list[Any]:
        """The caller's, and those of ours that the run needs and the agent does not bring."""
        given = list(options.get("capabilities") or ())
        present = _leaves(self.effective_root_capability, *given)
        ours: list[Any] = []
        if not any(leaf is self._gates for leaf in present):  # `override` has replaced them.
            ours.append(self._gates)
        if _others(present) or options.get("spec") or any(map(callable, given)):
            ours.append(Backstop(run))
        return given + ours

    def realtime(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ChatomonConfigError(
            "A realtime session speaks before any check could run, so it cannot be guarded. "
            "Transcribe the audio and use run_stream."
        )


def guarded(original: Agent[Any, Any], guard: Guard) -> GuardedAgent:
    """A copy of the agent that enforces the atom."""
    gates = Gates()
    agent = internals.clone(original, _guarded_class(type(original)), gates)
    agent._guard, agent._gates = guard, gates
    if not _others(_leaves(original.root_capability)):
        _dispatch_directly(agent.root_capability, gates)
    agent.name = original.name or guard.name
    if guard.instructions:
        internals.append_instructions(agent, guard.instructions)
    return agent


def is_guarded(agent: object) -> bool:
    return isinstance(agent, GuardedAgent)


def _guarded_class(cls: type) -> type[GuardedAgent]:
    """A user's subclass keeps its methods, and whatever they start goes through the guard."""
    return GuardedAgent if cls is Agent else type(cls.__name__, (cls, GuardedAgent), {})


def _leaves(*capabilities: object) -> list[AbstractCapability[Any]]:
    leaves: list[AbstractCapability[Any]] = []
    for capability in capabilities:
        if isinstance(capability, AbstractCapability):
            capability.apply(leaves.append)
    return leaves


def _dispatch_directly(root: AbstractCapability[Any], gates: Gates) -> None:
    """Point the hooks that no other member of `root` implements straight at the gates.

    PydanticAI copies the run's context for each member at each hook, implemented or not, which
    costs more than all our checks. A run with further capabilities gets a new, ordinary root.
    """
    others = [type(leaf) for leaf in _leaves(root) if leaf is not gates]
    for hook in _EVERY_TURN:
        if all(getattr(other, hook) is getattr(AbstractCapability, hook) for other in others):
            vars(root)[hook] = getattr(gates, hook)


def _others(leaves: list[AbstractCapability[Any]]) -> bool:
    """Whether any of these might answer in the model's place. Refuses a durable engine."""
    others = set(map(type, leaves)) - _in_every_agent() - {Instrumentation, Gates}
    if others:
        from pydantic_ai.durable_exec import BaseDurabilityCapability  # Slow to import.

        if any(issubclass(other, BaseDurabilityCapability) for other in others):
            raise ChatomonConfigError(DURABLE)
    return bool(others)


@cache
def _in_every_agent() -> frozenset[type]:
    return frozenset(map(type, _leaves(Agent().root_capability)))
