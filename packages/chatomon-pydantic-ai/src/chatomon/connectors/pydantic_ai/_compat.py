"""Every use of a member that PydanticAI keeps private, each with its reason."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from copy import copy, deepcopy
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar, cast

from pydantic_ai import (
    Agent,
    AgentRun,
    AgentRunResult,
    DeferredToolRequests,
    DeferredToolResults,
    RunContext,
    capture_run_conversation,
    capture_run_messages,
)
from pydantic_ai._cancel import _current_run_binding
from pydantic_ai._compaction_requests import _compaction_only
from pydantic_ai._conversation_marks import stored_boundary
from pydantic_ai.capabilities import AbstractCapability, CombinedCapability
from pydantic_ai.conversation import Conversation
from pydantic_ai.messages import ModelMessage
from pydantic_ai.models import Model, StreamedResponse
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.wrapper import WrapperModel

from chatomon.engine import Validator

SomeAgent = TypeVar("SomeAgent", bound=Agent[Any, Any])


def copy_agent(
    agent: Agent[Any, Any], cls: type[SomeAgent], capability: AbstractCapability[Any]
) -> SomeAgent:
    """The agent as a `cls` with one more capability, sharing nothing that a decorator changes.

    An agent cannot be rebuilt from its public members, and a `WrapperAgent` has no decorators.
    """
    twin, fresh = cast(SomeAgent, copy(agent)), vars(Agent())
    twin.__class__ = cls
    for name, value in vars(agent).items():
        if isinstance(fresh.get(name), ContextVar) or name.startswith(("_entered", "_exit_stack")):
            setattr(twin, name, fresh[name])  # The copy is neither overridden nor entered.
        elif type(value) in (list, dict, set):
            setattr(twin, name, copy(value))
    vars(twin).pop("_enter_lock", None)
    twin._function_toolset = copy(agent._function_toolset)
    twin._function_toolset.tools = dict(agent._function_toolset.tools)
    twin._event_hooks = _own_hooks(agent._event_hooks)
    twin._root_capability = CombinedCapability([agent.root_capability, capability])
    return twin


def _own_hooks(hooks: Any) -> Any:
    entries = {id(entry): entry for listed in hooks._registry.values() for entry in listed}
    own = copy(hooks)
    own._registry = deepcopy(hooks._registry, entries)
    vars(own).pop("on", None)  # It is cached, and registers with the original.
    return own


def append_instructions(agent: Agent[Any, Any], text: str) -> None:
    """Add instructions after all others. The decorator could only add dynamic ones."""

    async def after_the_dynamic_ones() -> str:
        return text

    if any(callable(sourced.instruction) for sourced in agent._instructions):
        agent.instructions(after_the_dynamic_ones)
    else:
        agent._instructions += Agent(instructions=text)._instructions


def fixed_instructions(agent: Agent[Any, Any]) -> list[str]:
    """The instructions that are texts. Publicly they show only in a request to the model."""
    given = (sourced.instruction for sourced in agent._instructions)
    return [text for each in given if isinstance(text := getattr(each, "content", each), str)]


def as_overridden(
    agent: Agent[Any, Any], model: Model | str | None, deps: Any
) -> tuple[Model | str | None, Any]:
    """A run's model and deps under `agent.override`, which has no getter before the run begins."""
    chosen = agent._pick_raw_model(model) if agent._has_model(model) else None
    return chosen, agent._get_deps(deps)


def overridden_root(agent: Agent[Any, Any]) -> AbstractCapability[Any]:
    """The capabilities under `agent.override`. The public getter is newer than 2.78."""
    return agent._effective_root_capability()


@contextmanager
def before_the_run() -> Iterator[None]:
    """Keep what the caller has set up for its run from an agent that an input orbital runs first.

    That agent would take the captures and the handle of `run_stream_events`, and fill them with the
    text under check. The handle and the request for compaction have no public shield.
    """
    binding, compaction = _current_run_binding.set(None), _compaction_only.set(None)
    try:
        with capture_run_messages(), capture_run_conversation():
            yield
    finally:
        _compaction_only.reset(compaction)
        _current_run_binding.reset(binding)


def is_streaming_events() -> bool:
    """Whether the run that is starting is one of `run_stream_events`, as a UI adapter's is."""
    return _current_run_binding.get() is not None


def output_tools(agent: Agent[Any, Any]) -> frozenset[str]:
    """The names of the output tools. History does not tell their calls from others."""
    return frozenset(agent._output_toolset.processors if agent._output_toolset else ())


def text_validator(agent_run: AgentRun[Any, Any], context: Any) -> Validator | None:
    """Validates typed output that comes as text. Publicly there is only its JSON schema."""
    processor = agent_run.ctx.deps.output_schema.text_processor
    return partial(processor.validate, validation_context=context) if processor else None


def allows_none(agent_run: AgentRun[Any, Any]) -> bool:
    """Whether an empty response is the output `None`. A request's parameters do not say."""
    return agent_run.ctx.deps.output_schema.allows_none


def stored_count(conversation: Conversation) -> int:
    """How many messages are a store's. Unlike `new_message_index`, a client cannot set this."""
    return (conversation.revision and stored_boundary(conversation)) or 0


def with_settings(model: Model, change: Callable[[dict[str, Any]], dict[str, Any]]) -> Model:
    """A copy with changed settings. A request can replace a model's setting, but not remove it."""
    twin: Any = copy(model)
    if isinstance(model, WrapperModel):
        twin.wrapped = with_settings(model.wrapped, change)
    elif isinstance(model, FallbackModel):
        twin.models = [with_settings(member, change) for member in model.models]
    elif (changed := change({**(model.settings or {})})) != (model.settings or {}):
        twin._settings = changed
    else:
        return model
    return cast(Model, twin)


def refresh_http_client(model: Model) -> None:
    """Replace a client that belongs to an earlier event loop, as a run does when it starts."""
    model._refresh_http_client()


def was_cut_off(stream: StreamedResponse) -> bool:
    """Whether a provider's stream closed without a stop reason. For OpenAI one is made up."""
    has_reason = getattr(stream, "_has_finish_reason", stream.finish_reason)
    return bool(stream.provider_url) and not has_reason


def filter_inline_results(
    root: AbstractCapability[Any],
    check: Callable[[DeferredToolRequests, DeferredToolResults], Awaitable[DeferredToolResults]],
) -> None:
    """Put what a run's own capabilities answer to deferred calls through `check`.

    No hook lies between those answers and their events. `root` must belong to this run alone.
    """
    handle = root.handle_deferred_tool_calls

    async def checked(
        ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults | None:
        results = await handle(ctx, requests=requests)
        return results and await check(requests, results)

    vars(root).setdefault("handle_deferred_tool_calls", checked)


def with_messages(
    result: AgentRunResult[Any], history: list[ModelMessage], new: list[ModelMessage]
) -> AgentRunResult[Any]:
    """A copy of the result with other messages, for which its constructor has no public field."""
    state = replace(result._state, message_history=[*history, *new])
    return replace(result, _state=state, _new_message_index=len(history), _output_tool_name=None)
