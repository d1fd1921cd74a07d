"""The gate before storage, and the turn around the whole run."""

from collections.abc import AsyncGenerator, Sequence
from copy import copy
from secrets import token_hex
from typing import Any

from agent_framework import (
    AgentContext,
    AgentMiddleware,
    AgentResponse,
    AgentResponseUpdate,
    AgentSession,
    ChatResponse,
    Content,
    HistoryProvider,
    InMemoryHistoryProvider,
    Message,
    MiddlewareTermination,
    ResponseStream,
)

from chatomon import ChatomonConfigError
from chatomon.connectors.maf import _compat, clients, messages
from chatomon.connectors.maf.interruptions import missing_results
from chatomon.connectors.maf.messages import TRANSLATOR
from chatomon.connectors.maf.middleware import GateProvider, with_gate
from chatomon.connectors.maf.model import ModelGate
from chatomon.connectors.maf.tools import Next
from chatomon.engine import Turn, admit

_IN_MEMORY = InMemoryHistoryProvider()


class EntryGate(AgentMiddleware):
    """The agent's first middleware."""

    def __init__(self, provider: GateProvider) -> None:
        self.provider = provider

    async def process(self, context: AgentContext, call_next: Next) -> None:
        run = _GuardedRun(self.provider, context)
        if not context.stream:
            async with run.turn:
                if response := await run.start(call_next):
                    context.result = await run.finish(response)
            return
        try:
            updates = await run.start(call_next)
        except BaseException as error:
            await run.turn.close(error)
            raise
        relay = run.relay(updates)
        await anext(relay)  # Now it is inside the turn, and reports even if it is never read.
        stream = context.result = ResponseStream(relay, finalizer=run.final_response)
        if updates:
            # Closing saves what was shown, so it must not wait for the collection of garbage.
            stream.with_cleanup_hook(lambda: with_gate(run.gate, updates.close()))


class _GuardedRun:
    def __init__(self, provider: GateProvider, context: AgentContext) -> None:
        agent: Any = context.agent
        guard, session = provider.guard, context.session
        given = {
            name: value for name, value in (context.options or {}).items() if value is not None
        }
        self.context, self.client = context, agent.client
        self.options = options = {**agent.default_options, **given}
        clients.check_options(guard, options, context.client_kwargs)
        if session and session.service_session_id:
            raise ChatomonConfigError(
                "This session is held by the service, which would keep rejected drafts. Use one "
                "from agent.create_session(), whose history is kept locally."
            )
        provider.arrange(context)
        own = agent.default_options.get("instructions"), given.get("instructions")
        self.turn = guard.start_turn(
            session.session_id if session else None,
            context,
            clients.BareModel(agent.client, options.get("model")),
            max_tokens=options.get("max_tokens"),
            instructions="\n".join(filter(None, (*own, provider.instructions))),
        )
        self.gate = ModelGate(guard, self.turn)
        self.response: AgentResponse[Any] | None = None

    async def start(self, call_next: Next) -> Any:
        """Admit the input and run the agent. Returns its response, or its stream."""
        context = self.context
        context.messages = await _admitted(self.turn, context)
        self.gate.admitted += context.messages
        try:
            await with_gate(self.gate, call_next())
        except MiddlewareTermination as termination:
            context.result = context.result or termination.result
        return context.result

    async def finish(self, response: AgentResponse[Any]) -> AgentResponse[Any]:
        """Check a reply that the user's agent middleware has supplied, and note a pause."""
        has_run = self.gate.session is not None
        if not self.gate.has_answered and (response.text if has_run else response.messages):
            given = ChatResponse[Any](messages=response.messages)
            checked = await self.gate.check_supplied(given, self.client, self.options)
            response = AgentResponse(
                messages=checked.messages,
                usage_details=response.usage_details,
                response_format=self.options.get("response_format"),
                additional_properties=checked.additional_properties,
            )
        if response.user_input_requests:
            self.turn.pause()
        return response

    async def relay(self, updates: ResponseStream[Any, Any] | None) -> AsyncGenerator[Any, None]:
        """The run's updates, after a None to show that it has begun."""
        async with self.turn:
            yield None
            if updates is None:
                return
            held: list[AgentResponseUpdate] = []
            while update := await with_gate(self.gate, anext(updates, None)):
                if update.merge_mode != "replace":  # Those are for the history.
                    held.append(update)
                while held and self._is_checked(held[0]):
                    yield held.pop(0)
            response = await with_gate(self.gate, updates.get_final_response())
            self.response = await self.finish(response)
            for update in held if self.response is response else self.response.to_updates():
                yield update

    def _is_checked(self, update: AgentResponseUpdate) -> bool:
        """After an approval, results come before any model call. A cache's come without a run."""
        return self.gate.has_answered or (update.role == "tool" and self.gate.session is not None)

    async def final_response(self, updates: Sequence[AgentResponseUpdate]) -> AgentResponse[Any]:
        if refusal := self.turn.owed_refusal():
            raise refusal
        return self.response or AgentResponse.from_updates(updates)


async def _admitted(turn: Turn, context: AgentContext) -> list[Message]:
    """The run's messages as they may be read and stored. The caller's own stay as they are."""
    stored: list[Message] = []
    if session := context.session:
        stored = await stored_messages(context.agent, session) + _compat.unsaved_messages(session)
    passed = [part for message in context.messages for part in _words_apart(message, stored)]
    admission = await admit(turn, stored=stored, passed=passed, translator=TRANSLATOR)
    admitted = admission.messages
    for position, message in enumerate(admitted[admission.first_new :], admission.first_new):
        if message.message_id is None and messages.is_from_user(message):
            # A history provider drops a turn that it takes for a repeat of the last.
            admitted[position] = copy(message)
            admitted[position].message_id = token_hex(16)
    if turn.may_change_results():
        for position, message in enumerate(admitted):
            if any(content.function_call for content in message.contents):
                contents = [await _with_admitted_call(turn, c) for c in message.contents]
                admitted[position] = messages.with_contents(message, contents)
    if any(map(messages.answered_ids, admitted)):  # The caller may be answering those very calls.
        return admitted
    return missing_results(session, stored) + admitted


async def _with_admitted_call(turn: Turn, content: Content) -> Content:
    """An approval holds its own copy of a call, in which a caller can resend a vault's values."""
    if content.function_call:
        admission = await admit(turn, new=[messages.read_tool_call(content.function_call)])
        if change := admission.get(0):
            return messages.with_arguments(content, change.text)
    return content


def _words_apart(message: Message, stored: Sequence[Message]) -> list[Message]:
    """Words beside the answer to a call that waits are a note. Any others are the user's input."""
    parts = messages.steps_apart(message) if len(message.contents) > 1 else [message]
    if len(parts) > 1:
        waiting = {n.call_id for notices in TRANSLATOR.open_calls(stored).values() for n in notices}
        if waiting.intersection(messages.answered_ids(message)):
            return [message]
    return parts


def history_provider(agent: Any) -> HistoryProvider:
    """The provider that the agent loads from, or the one that it will add to itself."""
    loading = (p for p in agent.context_providers if isinstance(p, HistoryProvider))
    return next((provider for provider in loading if provider.load_messages), _IN_MEMORY)


async def stored_messages(agent: Any, session: AgentSession) -> list[Message]:
    """The whole conversation, with what compaction has hidden from the model."""
    provider: Any = history_provider(agent)
    if getattr(provider, "skip_excluded", False):
        provider = copy(provider)
        provider.skip_excluded = False
    state = session.state.setdefault(provider.source_id, {})
    return list(await provider.get_messages(session.session_id, state=state))
