"""Every use of ADK's private members, each where it has no public one."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from contextlib import aclosing
from typing import Any, cast

from google.adk.agents import Context, InvocationContext, LlmAgent
from google.adk.events import Event
from google.adk.events._rewind_events import get_active_events
from google.adk.flows.llm_flows.tools._caller import _extract_multimodal_parts
from google.adk.models.base_llm import BaseLlm
from google.adk.utils._callback_pipeline import _run_callbacks, _stop_on_non_none
from google.adk.workflow import BaseNode
from google.genai import types


def invocation(context: Context) -> InvocationContext:
    """The context that the agent is running on. `get_invocation_context()` gives a copy."""
    return context._invocation_context


def stand_in(context: Context, agent: LlmAgent, members: Mapping[str, Any]) -> None:
    """For the rest of this agent's run, have ADK use a copy of it with other members.

    So the guard reaches agents that no walk of the tree would find, and changes none of them.
    """
    invocation(context).agent = agent.model_copy(update={**members, "stands_in_for": agent})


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
    if vars(model).get("store", False) is not False:
        # Each copy would otherwise open a client of its own.
        model = model.model_copy(update={"store": False, "client": model._openai_client})
    return cast(BaseLlm, model)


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
