"""The plugin, which gives each run of the app hooks of its own."""

import inspect

from google.adk.agents import BaseAgent, Context, InvocationContext, RunConfig
from google.adk.plugins import BasePlugin
from google.adk.telemetry.context import ContentCapturingMode, TelemetryConfig
from google.adk.tools import AgentTool
from google.genai import types

from chatomon.connectors.adk import _compat, messages, refusals
from chatomon.connectors.adk.agents import KnownTools
from chatomon.connectors.adk.invocation import InvocationHooks
from chatomon.connectors.adk.tools import AgentToolHooks, ToolHooks, running_tool
from chatomon.connectors.base import Guard


class GuardPlugin(BasePlugin):
    """Must be the first of the app's plugins. It holds nothing about any run."""

    def __init__(self, guard: Guard, instructed: str | None, tools: KnownTools) -> None:
        super().__init__(name="chatomon")
        self.guard, self.instructed, self.tools = guard, instructed, tools

    async def on_user_message_callback(
        self, *, invocation_context: InvocationContext, user_message: types.Content
    ) -> types.Content | None:
        if isinstance(invocation_context.plugin_manager, ToolHooks):
            return None
        caller, tool = running_tool.get() or (None, None)
        if not (caller and isinstance(tool, AgentTool)):
            return await self._start(invocation_context).enter(invocation_context, user_message)
        running_tool.set(None)
        plugins = invocation_context.plugin_manager.plugins
        if getattr(tool, "guard_only", False):
            del plugins[1:]
        if (own := plugin_of(tool.agent)) and own is not self:
            plugins[0] = own
            hooks = own._start(invocation_context)
            hooks.events.may_abort = False
            return await hooks.enter(invocation_context, user_message)
        _join_turn(caller, invocation_context)
        return None

    async def before_run_callback(self, *, invocation_context: InvocationContext) -> None:
        """Start the runs that bring no message to store: resumes, retries and live ones."""
        if isinstance(invocation_context.plugin_manager, ToolHooks):
            return
        hooks = self._start(invocation_context)
        # The text that comes with a retry is neither checked nor stored, so it must go unread.
        for event in invocation_context.session.events:
            is_this_run = event.invocation_id == invocation_context.invocation_id
            if is_this_run and messages.is_user_message(event):
                invocation_context.user_content = event.content
                break
        await hooks.enter(invocation_context, None)

    async def after_run_callback(self, *, invocation_context: InvocationContext) -> None:
        if isinstance(hooks := invocation_context.plugin_manager, InvocationHooks):
            await hooks.finish()

    async def on_run_error_callback(
        self, *, invocation_context: InvocationContext, error: Exception
    ) -> None:
        if isinstance(hooks := invocation_context.plugin_manager, InvocationHooks):
            await hooks.close_turn(error)

    def _start(self, invocation: InvocationContext) -> InvocationHooks:
        hooks = InvocationHooks(invocation, self.guard, self.instructed, self.tools)
        config = invocation.run_config
        if invocation.live_request_queue is not None or (config and config.support_cfc):
            hooks.refusal = refusals.LIVE
        elif hooks.plugins[0] is not self:
            hooks.refusal = refusals.NOT_FIRST
        return hooks


class PluginCheck:
    """The first callback of the app's agents, which makes them refuse to run anywhere else."""

    def __init__(self, plugin: GuardPlugin) -> None:
        self.plugin = plugin
        self.__signature__ = inspect.signature(self.__call__)  # ADK asks for it in every run.

    async def __call__(self, callback_context: Context) -> None:
        invocation = _compat.invocation_of(callback_context)
        hooks = invocation.plugin_manager
        if not (isinstance(hooks, ToolHooks) and hooks.guard is self.plugin.guard):
            await refusals.refuse(invocation, refusals.NO_PLUGIN)
        if isinstance(hooks, InvocationHooks) and hooks.refusal:
            await refusals.refuse(invocation, hooks.refusal)


def plugin_of(agent: BaseAgent) -> GuardPlugin | None:
    """The plugin of the app that an agent was built into, if any."""
    callbacks = agent.canonical_before_agent_callbacks
    return next((each.plugin for each in callbacks if isinstance(each, PluginCheck)), None)


def _join_turn(caller: ToolHooks, invocation: InvocationContext) -> None:
    """Make an `AgentTool`'s run part of the caller's turn. Its reply is that tool's result."""
    invocation.plugin_manager = AgentToolHooks(invocation.plugin_manager, caller.guard, caller.turn)
    if caller.turn.may_change_results():  # Its spans would hold text that is not checked yet.
        config = invocation.run_config or RunConfig()
        silent = {"capture_message_content": ContentCapturingMode.NO_CONTENT}
        telemetry = (config.telemetry or TelemetryConfig()).model_copy(update=silent)
        invocation.run_config = config.model_copy(update={"telemetry": telemetry})
