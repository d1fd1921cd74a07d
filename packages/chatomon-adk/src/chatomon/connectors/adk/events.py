"""The gate around events: the last check before ADK stores one and hands it to the caller.

The model's words have been checked by then. This gate is for all other text: that of callbacks,
custom and remote agents, and workflows. It also learns from the events how the run has ended.
"""

import json
from asyncio import CancelledError
from collections.abc import Mapping
from typing import Any

from google.adk.agents import BaseAgent, InvocationContext, LlmAgent
from google.adk.events import Event
from pydantic_core import to_jsonable_python

from chatomon.connectors.adk import a2a, agents, extras, messages
from chatomon.connectors.adk.pauses import WaitingCalls
from chatomon.connectors.adk.remote import RemoteEvents
from chatomon.connectors.adk.results import replace_in_state
from chatomon.engine import Supplied, Turn, respond
from chatomon.schemas import Message, ToolCall

ABORTED = "INVOCATION_ABORTED"


class ModelFailed(Exception):
    """Names, in a report, a failure that ADK gives as an event with an error."""


class EventGate:
    """Sees every event of one run."""

    def __init__(self, turn: Turn, invocation: InvocationContext) -> None:
        self.turn, self.first_agent = turn, invocation.agent
        self.run_metadata = invocation.run_config.custom_metadata if invocation.run_config else None
        """The caller's own, which ADK puts on every event."""
        self.guarded_authors = {"user"}
        """Those whose tool steps have passed the other gates: the user, and each `LlmAgent`."""
        self.remote = RemoteEvents(turn, self.run_metadata)
        self.waiting = WaitingCalls(turn)
        self.released: set[str] = set()
        """The pieces of text that the model gate has streamed."""
        self.result_metadata: dict[str | None, Mapping[str, Any]] = {}
        """What the tool gate wants stored with a result, by the id of the call."""
        self.is_paused = False
        """Whether the caller has been given a call to answer."""
        self.is_answered = False
        """Whether the caller has been given a final response, and nothing since."""
        self.failure: BaseException | None = None
        self.may_abort = True
        """False where there is nothing to abort, or where that would abort a calling agent too."""
        self.has_aborted = False
        """Whether this gate has aborted the run, since the turn had ended."""

    async def check(self, event: Event, invocation: InvocationContext) -> None:
        """Change the event, in place, to what may leave."""
        if event.error_code == ABORTED:
            return self._note_abort(event)
        if event.author not in self.guarded_authors:
            await self.remote.check(event)
        if event.partial:
            self.is_answered, self.failure = False, None
            return self._check_piece(event)
        if event.get_function_responses():
            self._note_results(event)
        await self.check_reply(event)
        is_error = event.error_code or event.error_message
        if event.content or is_error or event.output is not None:
            self.is_answered = event.is_final_response()
            failed = is_error and not (event.content or event.finish_reason == "MAX_TOKENS")
            self.failure = ModelFailed(event.error_code) if failed else None
        self.is_paused = self.is_paused or bool(event.long_running_tool_ids)
        if refusal := self.turn.owed_refusal():
            event.error_code = event.error_message = None
            event.content = messages.content_of(Message("assistant", refusal.reply))
            messages.add_metadata(event, self.turn.reply_metadata())
            await invocation.session_service.append_event(invocation.session, event)
            raise refusal
        if self.turn.is_refusing() and self.is_answered and self._would_go_on(event):
            self.has_aborted = True
            invocation.abort()
        return None

    async def check_reply(self, event: Event) -> None:
        """Check what the event says, unless the turn has, and give a final reply the outcome."""
        if event.partial:
            self._check_piece(event)
            return
        turn, parts = self.turn, messages.parts_of(event)
        text = messages.text_of(parts)
        shows_result = event.actions.skip_summarization and event.get_function_responses()
        if shows_result and event.author in self.guarded_authors:
            return  # The result is the reply, and the tool gate has checked it as one.
        has_thoughts = turn.enforces("output") and any(map(messages.is_reasoning, parts))
        thinks_beside_calls = has_thoughts and event.get_function_calls()
        if has_thoughts and not thinks_beside_calls:
            extras.drop_reasoning(event)
        is_output = not text and messages.is_last_output(event)
        if turn.watches("output") or turn.has_ended():
            sources = extras.extras_of(event)
            if sources or thinks_beside_calls or (text and not turn.has_checked(text)):
                await self._check_text(event, text, sources)
            if is_output:
                checked = (await respond(turn, Supplied(event.output))).value
                replace_in_state(event.actions.state_delta, event.output, checked)
                event.output = checked
        if (text or is_output) and event.is_final_response() and not event.long_running_tool_ids:
            messages.add_metadata(event, turn.reply_metadata())

    async def _check_text(self, event: Event, text: str, sources: Any) -> None:
        agent = self._author(event)
        # One event can hold a remote agent's whole task: calls, their results, and the final text.
        has_calls = len(event.get_function_calls()) > len(event.get_function_responses())
        is_typed = bool(getattr(agent, "output_schema", None)) and not has_calls
        supplied = Supplied(
            text,
            "json" if is_typed else "text",
            agents.output_validator(agent),
            beside_calls=has_calls or not text,
            extras=sources,
            reasoning=messages.reasoning_of(messages.parts_of(event)),
        )
        reply = await respond(self.turn, supplied)
        if supplied.reasoning and not reply.reasoning:
            extras.drop_reasoning(event)
        extras.keep_checked(event, reply)
        if reply.text == text or not event.content:
            return
        parts = [p for p in messages.parts_of(event) if reply.draft or messages.is_tool_step(p)]
        messages.set_parts(event, messages.with_text(parts, reply.text))
        value = json.loads(reply.text) if is_typed and not reply.refused else reply.text
        delta = event.actions.state_delta
        replace_in_state(delta, text, value)
        if (key := getattr(agent, "output_key", None)) and key in delta:
            delta[key] = value
        if event.output is not None and not a2a.has_separate_output(event, text):
            event.output = value

    def _check_piece(self, event: Event) -> None:
        """A partial event keeps its text only if that is a piece from the model gate."""
        if not (self.turn.enforces("output") or self.turn.has_ended()):
            return
        # A piece shares its actions with the whole reply, which may still await its check.
        event.actions = event.actions.model_copy(update={"state_delta": {}})
        match messages.parts_of(event):
            case [part] if part.text in self.released and not part.thought:
                if extras.extras_of(event) is None:
                    return
        extras.empty_piece(event, self.run_metadata)

    def _note_results(self, event: Event) -> None:
        if (output := event.actions.set_model_response) is not None:  # ADK repeats it as text.
            self.turn.note_checked(json.dumps(to_jsonable_python(output), ensure_ascii=False))
        for result in event.get_function_responses():
            if metadata := self.result_metadata.pop(result.id, None):
                messages.add_metadata(event, metadata)
        self.waiting.answer_if_ended(event)

    def _note_abort(self, event: Event) -> None:
        """ADK ends an aborted run with events of its own, which answer the calls left open."""
        if event.content:
            calls = [ToolCall(r.name or "", id=r.id or "") for r in event.get_function_responses()]
            event.content.parts = messages.interrupted(calls)
        if self.has_aborted:
            event.error_code = event.error_message = None
        else:
            self.failure = CancelledError()

    def _author(self, event: Event) -> BaseAgent | None:
        first = self.first_agent
        return first.root_agent.find_agent(event.author) if isinstance(first, BaseAgent) else None

    def _would_go_on(self, event: Event) -> bool:
        """Whether other agents or nodes would run after this reply, as in a sequence or a loop."""
        if not self.may_abort or event.get_function_responses() or event.long_running_tool_ids:
            return False
        agent = self._author(event)
        while isinstance(agent, LlmAgent) and agent.mode in (None, "chat"):
            if (agent := agent.parent_agent) is None:
                return False
        return True
