"""Every use of private members, each where it has no public one."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from contextlib import aclosing
from typing import Any, TypeVar, cast

from google.adk.agents import Context, InvocationContext, LlmAgent
from google.adk.agents.invocation_context import _AbortState
from google.adk.events import Event
from google.adk.events._rewind_events import get_active_events
from google.adk.flows.llm_flows.tools._caller import _extract_multimodal_parts
from google.adk.models import FallbackModel
from google.adk.models.base_llm import BaseLlm
from google.adk.plugins import BasePlugin
from google.adk.plugins.plugin_manager import PluginCallbackName, PluginManager
from google.adk.utils._callback_pipeline import _run_callbacks, _stop_on_non_none
from google.adk.workflow import BaseNode
from google.genai import types
from pydantic import BaseModel

Model = TypeVar("Model", bound=BaseModel)


def invocation(context: Context) -> InvocationContext:
    """The context that the agent is running on. `get_invocation_context()` gives a copy."""
    return context._invocation_context


def copied(model: Model, changes: Mapping[str, Any]) -> Model:
    """`model_copy(update=changes)`, without its general machinery: a turn makes three."""
    copy, put = object.__new__(type(model)), object.__setattr__
    extra, private = model.__pydantic_extra__, model.__pydantic_private__
    put(copy, "__dict__", {**model.__dict__, **changes})
    put(copy, "__pydantic_fields_set__", {*model.__pydantic_fields_set__, *changes})
    put(copy, "__pydantic_extra__", None if extra is None else extra.copy())
    put(copy, "__pydantic_private__", None if private is None else private.copy())
    return copy


def stand_in(context: Context, agent: LlmAgent, members: Mapping[str, Any]) -> None:
    """For the rest of this agent's run, have ADK use a copy of it with other members.

    So the guard reaches agents that no walk of the tree would find, and changes none of them.
    """
    invocation(context).agent = copied(agent, {**members, "stands_in_for": agent})


def original(agent: Any) -> Any:
    """The agent that `agent` stands in for, or else itself."""
    return getattr(agent, "__dict__", {}).get("stands_in_for", agent)


async def first_answer(callbacks: Sequence[Callable[..., Any]], **arguments: Any) -> Any:
    """Run an agent's callbacks as ADK does, whatever they have named their parameters."""
    return await _run_callbacks(callbacks, _stop_on_non_none, **arguments) if callbacks else None


def standing(events: list[Event]) -> list[Event]:
    """The events that no rewind has taken back."""
    return get_active_events(events)


def split_media(result: Any) -> tuple[Any, list[types.Part]]:
    """A tool's result without the images and files that ADK will take out of it, and those."""
    rest, media = _extract_multimodal_parts(result)
    return rest, [types.Part.model_validate(m.model_dump(exclude_none=True)) for m in media or ()]


def unstored(model: Any) -> BaseLlm:
    """The model, with the Responses API told not to keep drafts and guidance, as it would."""
    settings = getattr(model, "__dict__", {})
    if settings.get("store", False) is not False and hasattr(type(model), "_openai_client"):
        # Each copy would otherwise open a client of its own.
        model = copied(model, {"store": False, "client": model._openai_client})
    elif "models" in settings and isinstance(model, FallbackModel):
        model = copied(model, {"models": [unstored(model._delegate(m)) for m in model.models]})
    return cast(BaseLlm, model)


def stop_alone(context: Context) -> None:
    """Abort an `AgentTool`'s run. `abort()` would trip the signal that its caller shares."""
    invocation(context)._abort_state.aborted = True


def when_aborted(invocation: InvocationContext, callback: Callable[[], None]) -> None:
    """Call back as ADK winds up an aborted run. With an interrupt open, it tells no plugin."""
    # `invocation._abort_state` gets there slowly, after a failed lookup.
    state = cast(dict[str, Any], invocation.__pydantic_private__)["_abort_state"]
    state.__class__, vars(state)["callback"] = _WatchedAbortState, callback


class _WatchedAbortState(_AbortState):
    callback: Callable[[], None]

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "event_synthesized":
            self.callback()


class UsersPlugins(PluginManager):
    """Runs a hook only if there are plugins besides the guard's, or if the guard needs it."""

    def __init__(self, plugins: list[BasePlugin]) -> None:
        super().__init__()
        self.plugins = plugins
        self.has_plugins = len(plugins) > 1

    async def _run_callbacks(self, callback_name: PluginCallbackName, **kwargs: Any) -> Any:
        if self.has_plugins or callback_name == "after_run_callback":
            return await super()._run_callbacks(callback_name, **kwargs)
        return None


def with_check(node: BaseNode, check: Callable[[Context], Awaitable[None]]) -> BaseNode:
    """A copy of a workflow that awaits `check` first. Unlike an agent, it takes no callbacks."""

    class Checked(type(node)):  # type: ignore[misc]
        async def _run_impl(self, *, ctx: Context, node_input: Any) -> AsyncGenerator[Any, None]:
            await check(ctx)
            async with aclosing(super()._run_impl(ctx=ctx, node_input=node_input)) as events:
                async for event in events:
                    yield event

    checked = node.model_copy()
    object.__setattr__(checked, "__class__", Checked)
    return checked
