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
from google.adk.models import LlmRequest, LlmResponse
from google.adk.tools import BaseTool
from google.genai import types

from chatomon import ChatomonConfigError
from chatomon.connectors.adk import _compat, a2a, agents, entry, messages, refusals
from chatomon.connectors.adk.events import ABORTED, EventGate
from chatomon.connectors.adk.model import FirstAgentModel, ModelGate
from chatomon.connectors.adk.results import check_result
from chatomon.connectors.adk.tools import ToolHooks, original_agent, tool_call
from chatomon.connectors.base import Guard
from chatomon.engine import Nucleus, Turn, respond
from chatomon.schemas import Draft, Message, ToolCall


class InvocationHooks(ToolHooks):
    """Takes the place of the plugin manager on a run's context, so its state ends with the run.

    Args:
        instructed: The one agent that the atom's instructions are for. None means all agents.
    """

    refusal: str | None = None
    """Why this run cannot be guarded."""
    _task: asyncio.Task[Any] | None = None
    """The caller's task, until the turn is closed."""

    def __init__(
        self,
        invocation: InvocationContext,
        guard: Guard,
        instructed: str | None,
        tools: agents.KnownTools,
    ) -> None:
        agent, session, model, texts = invocation.agent, invocation.session, None, []
        if isinstance(agent, LlmAgent):
            model = FirstAgentModel(agent, weakref.proxy(invocation))
            texts = [agent.static_instruction, agent.instruction, guard.instructions]
        instructions = "\n\n".join(text for text in texts if text and isinstance(text, str))
        context = ReadonlyContext(invocation)
        turn = guard.start_turn(
            session.id, context, model, instructions=instructions, user_id=session.user_id
        )
        turn.anchor()
        super().__init__(invocation.plugin_manager, guard, turn)
        invocation.plugin_manager = self
        self.instructed, self.tools, self.events = instructed, tools, EventGate(turn, invocation)
        # ADK calls no hook if the run is cancelled while a call waits, or if the store fails early.
        self._task, self._report_late = asyncio.current_task(), partial(_report_late, turn)
        if self._task:
            self._task.add_done_callback(self._report_late)

    def __del__(self) -> None:
        if self._task:
            _report_late(self.turn, self._task, is_dropped=True)

    async def enter(
        self, invocation: InvocationContext, given: types.Content | None
    ) -> types.Content | None:
        """Admit the turn. Returns the message to store, or None if that is the one given."""
        try:
            checked = await entry.admit_content(self.turn, invocation, given)
            if checked and invocation.user_content is given:
                invocation.user_content = checked
            if not (checked and self.has_user_plugins):
                return None if checked is given else checked
            answer = await self.run_on_user_message_callback(
                user_message=checked, invocation_context=invocation
            )
        except BaseException as error:
            await self.close_turn(error)
            raise
        return answer or checked

    async def close_turn(self, error: BaseException | None) -> None:
        if self._task:
            self._task.remove_done_callback(self._report_late)
            self._task = None
        a2a.hides_errors.set(False)
        await self.turn.close(error)

    async def finish(self) -> None:
        """Close a run that has raised nothing. ADK does not say whether its caller left early."""
        passing, events = sys.exception(), self.events
        has_left = isinstance(passing, GeneratorExit | asyncio.CancelledError)
        if events.is_paused and not self.turn.has_ended():
            self.turn.pause()
        await self.close_turn(passing if has_left and not events.is_answered else events.failure)

    async def run_before_run_callback(
        self, *, invocation_context: InvocationContext
    ) -> types.Content | None:
        if self.refusal:
            await refusals.refuse(invocation_context, self.refusal)
        answer = None
        if self.has_user_plugins:
            answer = await super().run_before_run_callback(invocation_context=invocation_context)
        if self.turn.has_ended() and not isinstance(invocation_context.agent, LlmAgent):
            # The code of custom agents and nodes could run before any model gate gives the ending.
            answer = await self._ending()
        if answer:
            self.events.may_abort = False
        return answer

    async def run_before_agent_callback(
        self, *, agent: BaseAgent, callback_context: Context
    ) -> types.Content | None:
        if self.refusal:
            await refusals.refuse(_compat.invocation_of(callback_context), self.refusal)
        if isinstance(agent, LlmAgent):
            self.events.guarded_authors.add(agent.name)
        elif self.turn.is_refusing() and a2a.is_agent(agent):
            # It would run its tools, and cannot be given the guidance for a refusal.
            return await self._ending()
        return await super().run_before_agent_callback(
            agent=agent, callback_context=callback_context
        )

    async def _ending(self) -> types.Content:
        """The last word of a turn that is refusing, where no model can be asked for it."""
        ending = await respond(self.turn, Nucleus.out_of_reach(Draft()))
        return messages.content_of(Message("assistant", ending.text))

    def changes(self, agent: LlmAgent) -> dict[str, Any]:
        gate = partial(self._model_gate, agent)
        return super().changes(agent) | {
            "before_model_callback": None,
            "canonical_model_async": gate,
        }

    async def _model_gate(self, agent: LlmAgent, context: ReadonlyContext) -> ModelGate:
        model = await self.model_of(agent, context)
        return ModelGate(self.turn, agent, model, self.tools, self.events.released)

    async def run_before_model_callback(
        self, *, callback_context: Context, llm_request: LlmRequest
    ) -> LlmResponse | None:
        running = _compat.invocation_of(callback_context).agent
        if (agent := original_agent(running)) is running:
            raise ChatomonConfigError(
                refusals.NOT_AN_LLM_AGENT.format(name=callback_context.agent_name)
            )
        instructions = self.guard.instructions_for(self.turn)
        if instructions and self.instructed in (None, agent.name):
            llm_request.append_instructions([instructions])
        given: dict[str, Any] = {"callback_context": callback_context, "llm_request": llm_request}
        cached = await super().run_before_model_callback(**given) if self.has_user_plugins else None
        cached = cached or await agents.first_answer(
            agent.canonical_before_model_callbacks, **given
        )
        if self.turn.enforces("output"):
            self.guard.refuse_audio(llm_request.config.response_modalities)
        if not cached:
            return None
        return await (await self._model_gate(agent, callback_context)).respond(llm_request, cached)

    async def run_after_model_callback(
        self, *, callback_context: Context, llm_response: LlmResponse
    ) -> LlmResponse | None:
        """ADK calls this for each piece of a stream, and the guard's plugin has nothing to do."""
        if not self.has_user_plugins:
            return None
        return await super().run_after_model_callback(
            callback_context=callback_context, llm_response=llm_response
        )

    async def run_after_tool_callback(
        self, *, tool: BaseTool, tool_args: dict[str, Any], tool_context: Context, result: Any
    ) -> Any:
        result = await super().run_after_tool_callback(
            tool=tool, tool_args=tool_args, tool_context=tool_context, result=result
        )
        call = tool_call(tool, tool_args, tool_context)
        self.events.waiting.note(call, tool_context, tool.is_long_running and not result)
        return result

    async def last_check(self, call: ToolCall, result: Any, context: Context) -> Any:
        actions = context.actions
        is_reply = (
            actions.skip_summarization and result and not actions.requested_tool_confirmations
        )
        result, checked = await check_result(self.turn, call, result, context, bool(is_reply))
        self.events.result_metadata[call.id] = checked.metadata
        return result

    async def run_on_event_callback(
        self, *, invocation_context: InvocationContext, event: Event
    ) -> Event | None:
        """The user's plugins are given the checked event, and what they make of it is checked."""
        events, answer, is_abort = self.events, None, event.error_code == ABORTED
        if event.author == "model" and (agent := invocation_context.agent):
            event.author = agent.name  # Or the model would read an early exit as another agent's.
        await events.check(event, invocation_context)
        if self.has_user_plugins:
            answer = await super().run_on_event_callback(
                invocation_context=invocation_context, event=event
            )
            await events.check_reply(answer or event)
        if is_abort and not events.has_aborted:  # After a cancellation, ADK runs no other hook.
            await self.close_turn(events.failure)
        return answer


def _report_late(turn: Turn, task: asyncio.Task[Any], is_dropped: bool = False) -> None:
    """Report a run as aborted, once its task is cancelled or nothing refers to the run any more."""
    if is_dropped or task.cancelled():
        loop = task.get_loop()
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(
                lambda: loop.create_task(turn.close(asyncio.CancelledError()))
            )
