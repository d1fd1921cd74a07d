"""The plugin, which gives each run of the app its `Run`."""

from inspect import signature

from google.adk.agents import BaseAgent, Context, InvocationContext, RunConfig
from google.adk.plugins import BasePlugin
from google.adk.telemetry.context import ContentCapturingMode, TelemetryConfig
from google.genai import types

from chatomon.connectors.adk import internals, messages, refusals
from chatomon.connectors.adk.run import Run
from chatomon.connectors.adk.tools import Delegated, ToolHooks, delegation
from chatomon.connectors.base import Guard


class GuardPlugin(BasePlugin):
    """Must be the first of the app's plugins. It holds nothing about any run."""

    def __init__(self, guard: Guard, instructed: str | None) -> None:
        super().__init__(name="chatomon")
        self.guard, self.instructed = guard, instructed

    async def on_user_message_callback(
        self, *, invocation_context: InvocationContext, user_message: types.Content
    ) -> types.Content | None:
        if isinstance(invocation_context.plugin_manager, ToolHooks):
            return None
        if not (delegated := delegation.get()):
            return await self._start(invocation_context).enter(invocation_context, user_message)
        delegation.set(None)
        caller, tool = delegated
        plugins = invocation_context.plugin_manager.plugins
        if getattr(tool, "guard_only", False):
            del plugins[1:]
        if (own := guard_of(tool.agent)) and own is not self:
            plugins[0] = own
            run = own._start(invocation_context)
            run.outlet.may_stop = False
            return await run.enter(invocation_context, user_message)
        _join(caller, invocation_context)
        return None

    async def before_run_callback(self, *, invocation_context: InvocationContext) -> None:
        """Start the runs that bring no message to store: resumes, retries and live ones."""
        if isinstance(invocation_context.plugin_manager, ToolHooks):
            return
        run = self._start(invocation_context)
        # The text that comes with a retry is neither checked nor stored, so it must go unread.
        for event in invocation_context.session.events:
            same = event.invocation_id == invocation_context.invocation_id
            if same and messages.is_user_message(event):
                invocation_context.user_content = event.content
                break
        await run.enter(invocation_context, None)

    async def after_run_callback(self, *, invocation_context: InvocationContext) -> None:
        if isinstance(run := invocation_context.plugin_manager, Run):
            await run.finish()

    async def on_run_error_callback(
        self, *, invocation_context: InvocationContext, error: Exception
    ) -> None:
        if isinstance(run := invocation_context.plugin_manager, Run):
            await run.close_turn(error)

    def _start(self, invocation: InvocationContext) -> Run:
        run = Run(self.guard, invocation, self.instructed)
        if refusals.is_live(invocation):
            run.refusal = refusals.LIVE
        elif run.plugins[0] is not self:
            run.refusal = refusals.NOT_FIRST
        return run


class RequirePlugin:
    """The first callback of the app's agents, which so refuse to run anywhere else."""

    # Or ADK would work this out anew, and slowly, for each call.
    __signature__ = signature(lambda callback_context: None)

    def __init__(self, plugin: GuardPlugin) -> None:
        self.plugin = plugin

    async def __call__(self, callback_context: Context) -> None:
        invocation = internals.invocation(callback_context)
        hooks = invocation.plugin_manager
        if not (isinstance(hooks, ToolHooks) and hooks.turn.engine is self.plugin.guard.engine):
            await refusals.refuse(invocation, refusals.NO_PLUGIN)
        if isinstance(hooks, Run) and hooks.refusal:
            await refusals.refuse(invocation, hooks.refusal)


def guard_of(agent: BaseAgent) -> GuardPlugin | None:
    """The plugin of the app that an agent was built into, if any."""
    callbacks = agent.canonical_before_agent_callbacks
    return next((c.plugin for c in callbacks if isinstance(c, RequirePlugin)), None)


def _join(caller: ToolHooks, invocation: InvocationContext) -> None:
    """Make an `AgentTool`'s run part of the caller's turn. Its reply is that tool's result."""
    invocation.plugin_manager = Delegated(invocation.plugin_manager, caller.turn)
    if caller.turn.engine.sees_results:  # Its spans would hold text that has yet to be checked.
        config = invocation.run_config or RunConfig()
        silent = {"capture_message_content": ContentCapturingMode.NO_CONTENT}
        telemetry = (config.telemetry or TelemetryConfig()).model_copy(update=silent)
        invocation.run_config = config.model_copy(update={"telemetry": telemetry})
