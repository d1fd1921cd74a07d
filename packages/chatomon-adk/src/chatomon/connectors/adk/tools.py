"""The gate around tools."""

import copy
import logging
from contextvars import ContextVar
from functools import partial
from typing import Any

from google.adk.agents import BaseAgent, Context, LlmAgent
from google.adk.agents.readonly_context import ReadonlyContext
from google.adk.models import BaseLlm, LlmRequest, LlmResponse
from google.adk.plugins.plugin_manager import PluginManager
from google.adk.tools import AgentTool, BaseTool
from google.adk.tools.set_model_response_tool import SetModelResponseTool
from google.genai import types

from chatomon.connectors.adk import _compat, a2a, agents, hosted, providers, refusals
from chatomon.connectors.adk.results import check_result
from chatomon.connectors.base import Guard
from chatomon.engine import Turn, clear_call, screen_result
from chatomon.errors import ToolFailed as ToolFailed  # 0.1.0 documents it in this module.
from chatomon.schemas import ToolCall

running_tool: ContextVar[tuple["ToolHooks", BaseTool] | None] = ContextVar(
    "chatomon_running_tool", default=None
)
"""Set in the task of a tool call. The agent of an `AgentTool` finds its caller's turn here."""


def _hide_mcp_error(record: logging.LogRecord) -> bool:
    """ADK logs an MCP server's error before it returns that error as the tool's result."""
    running = running_tool.get()
    if running and running[0].turn.may_change_results() and record.levelno >= logging.WARNING:
        record.msg, record.args = "The MCP tool %s failed. Its result says why.", (running[1].name,)
        record.exc_info = None
    return True


logging.getLogger("google_adk.google.adk.tools.mcp_tool.mcp_tool").addFilter(_hide_mcp_error)


class ToolHooks(PluginManager):
    """A run's own plugin manager, which keeps the tool gate around the user's hooks.

    In ADK the first hook to answer skips all others. So the gate is not one of the hooks: it runs
    the plugins and the agent's callbacks itself, in ADK's order.
    """

    def __init__(self, shared: PluginManager, guard: Guard, turn: Turn) -> None:
        super().__init__()
        self.plugins, self.guard, self.turn = shared.plugins, guard, turn
        self.has_user_plugins = len(self.plugins) > 1

    async def run_before_agent_callback(
        self, *, agent: BaseAgent, callback_context: Context
    ) -> types.Content | None:
        """Have ADK run a copy of the agent. So every agent is guarded, and none is changed."""
        if isinstance(own := original_agent(agent), LlmAgent):
            refusals.check_agent(own, self.guard)
            _compat.invocation_of(callback_context).agent = own.model_copy(update=self.changes(own))
        elif a2a.is_agent(agent):
            a2a.hides_errors.set(self.turn.enforces("output") or self.turn.may_change_results())
        if not self.has_user_plugins:
            return None
        return await super().run_before_agent_callback(
            agent=agent, callback_context=callback_context
        )

    def changes(self, agent: LlmAgent) -> dict[str, Any]:
        """What differs in the copy that ADK runs in place of the agent."""
        return {
            "chatomon_original": agent,
            "before_tool_callback": None,
            "after_tool_callback": None,
            "tools": [_with_guard(tool) for tool in agent.tools],
            "canonical_model_async": partial(self.model_of, agent),
        }

    async def model_of(self, agent: LlmAgent, context: ReadonlyContext) -> BaseLlm:
        model = await agent.canonical_model_async(context)
        if model is not agent.model:  # It was chosen for this call, so `check_agent` has missed it.
            self.guard.refuse_provider_history(*providers.settings_of(model))
        return providers.without_storage(model)

    async def run_before_tool_callback(
        self, *, tool: BaseTool, tool_args: dict[str, Any], tool_context: Context
    ) -> Any:
        answer = await super().run_before_tool_callback(
            tool=tool, tool_args=tool_args, tool_context=tool_context
        )
        if answer is None:
            answer = await _agent_callbacks("before_tool", tool, tool_args, tool_context)
        decision = tool_context.tool_confirmation
        if answer is not None or isinstance(tool, SetModelResponseTool):
            return answer
        # Each call has a task of its own, and these two settings end with that task.
        self.turn.enter_tool()
        running_tool.set((self, tool))
        if decision and not decision.confirmed:
            return None
        call = tool_call(tool, tool_args, tool_context)
        cleared = await clear_call(self.turn, call, agents.arguments_validator(tool))
        tool_args.clear()  # An edit can remove an argument, which ADK would put in its span.
        tool_args.update(cleared.call.arguments)
        if cleared.refusal or cleared.arguments == tool_args:
            return cleared.refusal
        try:  # ADK would put the vault's real values in its span, so the tool runs from here.
            return await self._run_tool(tool, call, dict(cleared.arguments), tool_context)
        except Exception as error:
            return await self.run_on_tool_error_callback(
                tool=tool, tool_args=tool_args, tool_context=tool_context, error=error
            )

    async def _run_tool(
        self, tool: BaseTool, call: ToolCall, real: dict[str, Any], context: Context
    ) -> Any:
        """Run a tool as ADK does. None leaves the call to ADK, so it is never a tool's result."""
        if not context.tool_confirmation and await tool.check_require_confirmation(real, context):
            if await tool.check_require_confirmation(dict(call.arguments), context) is True:
                return None  # ADK asks the client.
            context.request_confirmation(hint=f"Please approve or reject the call to {tool.name}.")
            context.actions.skip_summarization = True
            return {"error": "This tool call requires confirmation, please approve or reject."}
        result = await tool.run_async(args=real, tool_context=context)
        if context.actions.requested_tool_confirmations:  # A workflow asks before any later hook.
            result, _ = await check_result(self.turn, call, result, context)
        if result is None:
            return {} if tool.is_long_running else {"result": None}
        return result

    async def run_after_tool_callback(
        self, *, tool: BaseTool, tool_args: dict[str, Any], tool_context: Context, result: Any
    ) -> Any:
        """The user's hooks are given the checked result, and what they make of it is checked."""
        call = tool_call(tool, tool_args, tool_context)
        is_result = await _is_result(tool, call, tool_context, result)
        if is_result and (self.has_user_plugins or _callbacks("after_tool", tool_context)):
            result, _ = await check_result(self.turn, call, result, tool_context)
        answer = await super().run_after_tool_callback(
            tool=tool, tool_args=tool_args, tool_context=tool_context, result=result
        )
        if answer is None:
            answer = await _agent_callbacks(
                "after_tool", tool, tool_args, tool_context, tool_response=result
            )
        if answer is not None and answer is not result:
            result, is_result = answer, not isinstance(tool, SetModelResponseTool)
        return await self.last_check(call, result, tool_context) if is_result else result

    async def last_check(self, call: ToolCall, result: Any, context: Context) -> Any:
        """The result as ADK may store it."""
        return (await check_result(self.turn, call, result, context))[0]

    async def run_on_tool_error_callback(
        self, *, tool: BaseTool, tool_args: dict[str, Any], tool_context: Context, error: Exception
    ) -> Any:
        """An answer is checked like any result. Without one, ADK logs and stores the exception."""
        call = tool_call(tool, tool_args, tool_context)
        run_plugins = partial(
            super().run_on_tool_error_callback,
            tool=tool,
            tool_args=tool_args,
            tool_context=tool_context,
        )
        if type(tool) is BaseTool:  # The model has called a tool that does not exist.
            return await run_plugins(error=error)
        answer = None
        try:
            if self.has_user_plugins:  # Plugins log and store the exceptions that they are given.
                answer = await run_plugins(
                    error=(await screen_result(self.turn, call, error)).value
                )
            if answer is None:
                answer = await _agent_callbacks(
                    "on_tool_error", tool, tool_args, tool_context, error=error
                )
        except Exception as raised:  # The tool's exception is the context of this one.
            error = raised
        if answer is None:
            raise (await screen_result(self.turn, call, error)).value
        return answer


class AgentToolHooks(ToolHooks):
    """The hooks of an `AgentTool`'s run, which is part of the calling agent's turn."""

    async def run_before_model_callback(
        self, *, callback_context: Context, llm_request: LlmRequest
    ) -> LlmResponse | None:
        if self.turn.has_ended():
            _compat.abort_inner_run(callback_context)
            return LlmResponse(error_code="TURN_ENDED")  # A loop sees the abort only at an event.
        return await super().run_before_model_callback(
            callback_context=callback_context, llm_request=llm_request
        )

    async def run_after_model_callback(
        self, *, callback_context: Context, llm_response: LlmResponse
    ) -> LlmResponse | None:
        self.turn.note_hosted_tools(hosted.tool_names(llm_response), hosted.cites(llm_response))
        return await super().run_after_model_callback(
            callback_context=callback_context, llm_response=llm_response
        )


def original_agent(agent: Any) -> Any:
    """The agent that `agent` is the guard's copy of, or else `agent` itself."""
    return getattr(agent, "__dict__", {}).get("chatomon_original", agent)


def tool_call(tool: BaseTool, arguments: dict[str, Any], context: Context) -> ToolCall:
    return ToolCall(tool.name, dict(arguments), context.function_call_id or "")


async def _is_result(tool: BaseTool, call: ToolCall, context: Context, result: Any) -> bool:
    """Whether the tool gave this result, and not ADK in the tool's place."""
    if isinstance(tool, SetModelResponseTool):
        return False
    decision = context.tool_confirmation
    if context.actions.requested_tool_confirmations or (decision and not decision.confirmed):
        return not await tool.check_require_confirmation(dict(call.arguments), context)
    return bool(result) or not tool.is_long_running


def _callbacks(kind: str, context: Context) -> Any:
    agent = _compat.invocation_of(context).agent
    if (own := original_agent(agent)) is agent:  # A workflow is calling the tool.
        return ()
    return getattr(own, f"canonical_{kind}_callbacks")


async def _agent_callbacks(
    kind: str, tool: BaseTool, arguments: dict[str, Any], context: Context, **more: Any
) -> Any:
    return await agents.first_answer(
        _callbacks(kind, context), tool=tool, args=arguments, tool_context=context, **more
    )


def _with_guard(tool: Any) -> Any:
    """An `AgentTool` that leaves out the app's plugins still takes the guard's, and no other."""
    if not isinstance(tool, AgentTool) or tool.include_plugins:
        return tool
    tool = copy.copy(tool)
    vars(tool).update(include_plugins=True, guard_only=True)
    return tool
