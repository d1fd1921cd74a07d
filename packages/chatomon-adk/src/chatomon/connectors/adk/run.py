"""One run of a guarded app: takes its turn through the gates, and closes it however it ends."""

import asyncio
import sys
import weakref
from contextlib import suppress
from functools import partial
from typing import Any

from google.adk.agents import BaseAgent, Context, InvocationContext, LlmAgent
from google.adk.agents.readonly_context import ReadonlyContext
from google.adk.events import Event
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.tools.base_tool import BaseTool
from google.genai import types

from chatomon.connectors.adk import entry, internals, messages, refusals
from chatomon.connectors.adk.events import ABORTED, Outlet, screen_value
from chatomon.connectors.adk.model import ModelGate, RunModel, model_of
from chatomon.connectors.adk.tools import ToolHooks, screen_beside_media
from chatomon.connectors.base import Guard
from chatomon.engine import Turn, wording
from chatomon.errors import ChatomonConfigError
from chatomon.schemas import Message


class Run(ToolHooks):
    """Takes the place of the plugin manager on a run's context, so its state ends with the run.

    Args:
        instructed: The one agent that the atom's instructions are for. By default, all.
    """

    refusal: str | None = None
    """Why this run cannot be guarded."""
    _loop: asyncio.AbstractEventLoop | None = None
    """The one to report on, until the turn is closed."""

    def __init__(self, guard: Guard, invocation: InvocationContext, instructed: str | None) -> None:
        agent = invocation.agent
        model = RunModel(agent, weakref.proxy(invocation)) if isinstance(agent, LlmAgent) else None
        turn = guard.start_turn(invocation.session.id, ReadonlyContext(invocation), model)
        turn.anchor()
        super().__init__(invocation.plugin_manager, turn)
        self.guard, self.instructed = guard, instructed
        self.outlet = Outlet(turn, invocation)
        self._loop = asyncio.get_running_loop()
        invocation.plugin_manager = self
        internals.when_aborted(invocation, self._on_abort)

    async def enter(
        self, invocation: InvocationContext, given: types.Content | None
    ) -> types.Content | None:
        """Admit the turn, and return the message to store if that is not the one given."""
        try:
            checked = await entry.enter(self.turn, invocation, given)
            if given is None:
                return None
            if checked and invocation.user_content is given:
                invocation.user_content = checked
            if not self.has_plugins:
                return checked
            answer = await self.run_on_user_message_callback(
                user_message=checked or given, invocation_context=invocation
            )
        except BaseException as error:
            await self.close_turn(error)
            raise
        return answer or checked or given

    async def close_turn(self, error: BaseException | None = None) -> None:
        self._loop = None
        await self.turn.close(error)

    def __del__(self) -> None:
        if self._loop:
            _report_late(self._loop, self.turn)

    def _on_abort(self) -> None:
        """For an abort of which ADK makes no event. After one, this finds the turn closed."""
        if not self.outlet.stopped:
            self._closing = asyncio.create_task(self.close_turn(asyncio.CancelledError()))

    async def finish(self) -> None:
        """Close a run that has raised nothing. ADK does not say whether its caller left early."""
        passing, outlet = sys.exception(), self.outlet
        left = isinstance(passing, GeneratorExit | asyncio.CancelledError) and not outlet.answered
        if outlet.waits and not self.turn.ending:
            self.turn.pause()
        await self.close_turn(passing if left else outlet.failure)

    async def run_before_run_callback(
        self, *, invocation_context: InvocationContext
    ) -> types.Content | None:
        if self.refusal:
            await refusals.refuse(invocation_context, self.refusal)
        answer = await super().run_before_run_callback(invocation_context=invocation_context)
        if self.turn.ending and not isinstance(invocation_context.agent, LlmAgent):
            # No model gate would be sure to come before the agents' and nodes' own code.
            answer = messages.content_of(Message("assistant", self.turn.ending.reply))
        if answer:
            self.outlet.may_stop = False
        return answer

    async def run_before_agent_callback(
        self, *, agent: BaseAgent, callback_context: Context
    ) -> types.Content | None:
        if self.refusal:
            await refusals.refuse(internals.invocation(callback_context), self.refusal)
        return await super().run_before_agent_callback(
            agent=agent, callback_context=callback_context
        )

    def members_for(self, agent: LlmAgent) -> dict[str, Any]:
        members = super().members_for(agent)
        members.update(before_model_callback=None, canonical_model_async=partial(self._gate, agent))
        return members

    async def _gate(self, agent: LlmAgent, context: ReadonlyContext) -> ModelGate:
        return ModelGate(self.turn, agent, await model_of(agent, context), self.outlet.vouch)

    async def run_before_model_callback(
        self, *, callback_context: Context, llm_request: LlmRequest
    ) -> LlmResponse | None:
        running = internals.invocation(callback_context).agent
        if (agent := internals.original(running)) is running:
            raise ChatomonConfigError(
                refusals.NOT_AN_LLM_AGENT.format(name=callback_context.agent_name)
            )
        if self.guard.instructions and self.instructed in (None, agent.name):
            llm_request.append_instructions([self.guard.instructions])
        answer = await super().run_before_model_callback(
            callback_context=callback_context, llm_request=llm_request
        )
        answer = answer or await internals.first_answer(
            agent.canonical_before_model_callbacks,
            callback_context=callback_context,
            llm_request=llm_request,
        )
        if not answer:
            return None
        return await (await self._gate(agent, callback_context)).respond(llm_request, answer)

    async def run_after_tool_callback(
        self, *, tool: BaseTool, tool_args: dict[str, Any], tool_context: Context, result: Any
    ) -> Any:
        result = await super().run_after_tool_callback(
            tool=tool, tool_args=tool_args, tool_context=tool_context, result=result
        )
        self.outlet.pauses.note_call(tool, tool_context, result)
        return result

    async def as_reply(self, result: Any, context: Context) -> Any:
        actions = context.actions
        if not actions.skip_summarization or actions.requested_tool_confirmations or not result:
            return result
        return await screen_beside_media(result, context, self._screen_as_reply)

    async def _screen_as_reply(self, result: Any) -> Any:
        checked = await screen_value(self.turn, result)
        return wording.RESULT_WITHHELD if self.turn.ending else checked

    async def run_on_event_callback(
        self, *, invocation_context: InvocationContext, event: Event
    ) -> Event | None:
        """The user's plugins are given the screened event, and what they make of it is screened."""
        outlet, aborted = self.outlet, event.error_code == ABORTED
        agent = invocation_context.agent
        if event.author == "model" and agent is not None:
            event.author = agent.name  # Or the model would read an early exit as another agent's.
        await outlet.screen(event, invocation_context)
        answer = None
        if self.has_plugins:
            outlet.vouch(event)
            answer = await super().run_on_event_callback(
                invocation_context=invocation_context, event=event
            )
            await outlet.screen_again(answer or event)
        if aborted and not outlet.stopped:  # After a cancellation, no other hook is run.
            await self.close_turn(outlet.failure)
        return answer


def _report_late(loop: asyncio.AbstractEventLoop, turn: Turn) -> None:
    """For a run that ADK has dropped with no callback, as when a custom root's store fails."""
    with suppress(RuntimeError):  # The loop has closed.
        loop.call_soon_threadsafe(
            lambda: asyncio.run_coroutine_threadsafe(turn.close(asyncio.CancelledError()), loop)
        )
