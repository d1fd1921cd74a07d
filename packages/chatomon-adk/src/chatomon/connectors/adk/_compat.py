"""Every use of the private members of ADK and LiteLLM. None has a public equal."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from typing import Any

from google.adk.agents import BaseAgent, Context, InvocationContext
from google.adk.workflow import BaseNode

BEDROCK_TOOLS_OFF = {"_parallel_tool_use_config": {"tool_choice": {"type": "none"}}}
"""Converse cannot switch tools off. Under this key, LiteLLM passes on Claude's own setting."""

A2A_LOGGER = "google_adk.google.adk.a2a.agent._remote_a2a_agent"


def invocation_of(context: Context) -> InvocationContext:
    """The context that the agent is running on. `get_invocation_context()` gives only a copy."""
    return context._invocation_context


def abort_inner_run(context: Context) -> None:
    """Abort an `AgentTool`'s run. `abort()` would set the signal that the calling run shares."""
    invocation_of(context)._abort_state.aborted = True


def with_check(node: BaseNode, check: Callable[[Context], Awaitable[None]]) -> BaseNode:
    """A copy of a workflow that awaits `check` first. Unlike an agent, it takes no callbacks."""

    class CheckedNode(type(node)):  # type: ignore[misc]
        async def _run_impl(self, *, ctx: Context, node_input: Any) -> AsyncGenerator[Any, None]:
            await check(ctx)
            async with aclosing(super()._run_impl(ctx=ctx, node_input=node_input)) as events:
                async for event in events:
                    yield event

    checked = node.model_copy()
    object.__setattr__(checked, "__class__", CheckedNode)
    return checked


def pass_on_checked_output(agent: BaseAgent) -> None:
    """Make an agent hand the next node, or its parent, the output that the event gate has left.

    ADK takes a node's output from an event before any plugin sees that event.
    """

    class CheckedAgent(type(agent)):  # type: ignore[misc]
        async def _run_impl(self, *, ctx: Context, node_input: Any) -> AsyncGenerator[Any, None]:
            async with aclosing(super()._run_impl(ctx=ctx, node_input=node_input)) as events:
                async for event in events:
                    error = event.error_message
                    yield event  # ADK goes on only once the event is checked and stored.
                    if event.output is not None:
                        ctx._output_value = event.output
                    elif error and ctx.output == {"error": error}:
                        ctx._output_value = {"error": event.error_message}

    object.__setattr__(agent, "__class__", CheckedAgent)
