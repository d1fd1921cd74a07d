"""The neutral chat on an ADK app."""

import json
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from typing import Any

from google.adk.agents import BaseAgent, RunConfig
from google.adk.agents.run_config import StreamingMode
from google.adk.apps import App
from google.adk.events import Event, get_active_events
from google.adk.runners import InMemoryRunner, Runner
from google.adk.sessions import Session
from google.genai import types

from chatomon import ChatomonConfigError
from chatomon.chat import Approval, Chat, Finished, Parts
from chatomon.connectors.adk import messages
from chatomon.connectors.adk.agents import output_validator
from chatomon.engine import Translator, to_text
from chatomon.schemas import Message, ToolCall


class ADKChat(Chat):
    """Keeps its session in memory, unless given a `runner` with another session service."""

    user_id = "user"

    def __init__(
        self,
        app: App,
        conversation_id: str | None = None,
        history: Sequence[Message] = (),
        *,
        runner: Runner | None = None,
    ) -> None:
        super().__init__(conversation_id)
        self.runner = runner or InMemoryRunner(app=app)
        authors = {"user": "user", "assistant": self.runner.agent.name}
        self.opening = [
            Event(author=authors[message.role], content=messages.content_of(message))
            for message in history
        ]

    async def session(self) -> Session:
        """The session as it is stored, which begins with the history that the chat was given."""
        store, app = self.runner.session_service, self.runner.app_name
        key = {"app_name": app, "user_id": self.user_id, "session_id": self.conversation_id}
        session = await store.get_session(**key, config=None)
        if session is None:
            session = await store.create_session(**key, state=None)
            for event in self.opening:
                await store.append_event(session, event)
        return session

    async def native_history(self) -> tuple[Translator[Any], Sequence[Any]]:
        return messages.TRANSLATOR, get_active_events((await self.session()).events)

    async def run(
        self, messages: Sequence[Parts], approvals: Sequence[Approval], *, streamed: bool
    ) -> AsyncGenerator[str | Finished, None]:
        reader = _EventReader(self.runner.agent)
        message = _new_message(messages, approvals, await self.session())
        config = RunConfig(streaming_mode=StreamingMode.SSE if streamed else StreamingMode.NONE)
        async with aclosing(self.events(message, config)) as events:
            async for event in events:
                self.observe(event)
                text = reader.read(event)
                if streamed:
                    yield text
        yield reader.finished()

    def events(self, message: types.Content, config: RunConfig) -> AsyncGenerator[Event, None]:
        """The native run."""
        return self.runner.run_async(
            user_id=self.user_id,
            session_id=self.conversation_id,
            new_message=message,
            run_config=config,
        )


class _EventReader:
    """What a user would take from a run's events."""

    def __init__(self, root: Any) -> None:
        self.root = root
        self.text = self.author = ""
        self.streaming: set[str] = set()
        self.pending: list[ToolCall] = []

    def read(self, event: Event) -> str:
        """Returns the text that this event is the first to show."""
        text = messages.text_of(messages.parts_of(event))
        if event.partial:
            if text:
                self.streaming.add(event.author)
            return text
        calls = event.get_function_calls()
        self.pending += [
            messages.call_to_confirm(c) for c in calls if c.name == messages.CONFIRMATION
        ]
        if event.actions.skip_summarization and not event.actions.requested_tool_confirmations:
            results = [messages.tool_output(r).value for r in event.get_function_responses()]
            text = text or "".join(map(to_text, filter(None, results)))
        elif not text and messages.is_last_output(event):
            text = to_text(event.output)
        if text:
            self.text, self.author = text, event.author
        shown = event.author in self.streaming
        self.streaming.discard(event.author)
        return "" if shown else text

    def finished(self) -> Finished:
        agent = self.root.find_agent(self.author) if isinstance(self.root, BaseAgent) else None
        output = None
        if getattr(agent, "output_schema", None) and not self.pending:
            with suppress(ValueError):  # ADK itself validates a reply only to store it.
                output = (output_validator(agent) or json.loads)(self.text)
        return Finished(self.text, output, tuple(self.pending))


def _new_message(
    given: Sequence[Parts], approvals: Sequence[Approval], session: Session
) -> types.Content:
    if len(given) + bool(approvals) > 1:
        raise ChatomonConfigError("ADK takes one message in a run, or else approvals.")
    parts = [
        types.Part(text=part)
        if isinstance(part, str)
        else types.Part.from_bytes(data=part.data, mime_type=part.media_type)
        for message in given
        for part in message
    ]
    return types.Content(role="user", parts=parts + [_decision(a, session) for a in approvals])


def _decision(approval: Approval, session: Session) -> types.Part:
    if approval.arguments is not None:
        raise ChatomonConfigError("ADK runs a confirmed call only with the arguments that it had.")
    for event in reversed(session.events):
        for call in event.get_function_calls():
            if (
                call.name == messages.CONFIRMATION
                and messages.call_to_confirm(call).id == approval.call.id
            ):
                response = {"confirmed": approval.approved, "payload": approval.note}
                answer = types.FunctionResponse(id=call.id, name=call.name, response=response)
                return types.Part(function_response=answer)
    raise ChatomonConfigError(f"No call to {approval.call.name} with that id awaits approval.")
