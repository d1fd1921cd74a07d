"""Keeps the model gate in place among the user's middleware, and checks what that writes."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine
from copy import copy
from dataclasses import replace
from functools import wraps
from inspect import iscoroutinefunction
from typing import Any

from langchain.agents.middleware import (
    AgentMiddleware,
    ExtendedModelResponse,
    ModelRequest,
    ModelResponse,
    TracePolicy,
    omit_payload,
)
from langchain.agents.structured_output import StructuredOutputValidationError
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langgraph.errors import GraphInterrupt
from langgraph.types import Command

from chatomon import blocking
from chatomon.connectors.base import Guard
from chatomon.connectors.langchain import trimmed_turns
from chatomon.connectors.langchain.binding import validator_of
from chatomon.connectors.langchain.callbacks import without_callbacks
from chatomon.connectors.langchain.drafts import reasoning_of, without_reasoning
from chatomon.connectors.langchain.extras import extras_of, with_checked_content, without
from chatomon.connectors.langchain.messages import (
    read_result,
    text_of,
    with_instructions,
    write_result,
)
from chatomon.connectors.langchain.proxy import GatedModel
from chatomon.connectors.langchain.run_state import RunState, current_run
from chatomon.connectors.langchain.state_updates import check_update
from chatomon.engine import Checked, Supplied, Turn, respond, screen_result
from chatomon.schemas import ToolCall

Middleware = AgentMiddleware[Any, Any, Any]
Handler = Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
Work = Coroutine[Any, Any, Any]

_NODE_HOOKS = ("before_agent", "before_model", "after_model", "after_agent")


def has_hook(middleware: Middleware, hook: str) -> bool:
    """Whether the middleware has the hook, sync or async."""
    kind = type(middleware)
    return any(getattr(kind, n) is not getattr(AgentMiddleware, n) for n in (hook, f"a{hook}"))


class GateMiddleware(Middleware):
    """A middleware of the connector. Its async hooks are plain functions that return a coroutine.

    LangSmith's span for such a hook ends before the work begins, so it records no unchecked text.
    """

    trace_policy = TracePolicy(process_inputs=omit_payload, process_outputs=omit_payload)

    def __init__(self, guard: Guard) -> None:
        self.guard = guard


class _ModelMiddleware(GateMiddleware, ABC):
    @abstractmethod
    async def gate(self, run: RunState, request: ModelRequest[Any], handler: Handler) -> Any: ...

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[..., Any]) -> Any:
        return blocking.run(self.gate(current_run(self.guard), request, blocking.as_async(handler)))

    def awrap_model_call(self, request: ModelRequest[Any], handler: Handler) -> Work:
        return self.gate(current_run(self.guard), request, handler)


class ChatomonModel(_ModelMiddleware):
    """The last middleware: it puts the gate around whichever model the others have chosen."""

    async def gate(self, run: RunState, request: ModelRequest[Any], handler: Handler) -> Any:
        if refusal := run.turn.owed_refusal():  # The graph asks again for a typed reply.
            raise refusal
        own: list[Any] = [request.system_message] if request.system_message else []
        instructions = self.guard.instructions_for(run.turn)
        system: list[Any] = with_instructions(own, instructions) or [None]
        model = GatedModel.around(request.model, self.guard, _schema(request))
        try:
            response = await handler(request.override(model=model, system_message=system[0]))
        except StructuredOutputValidationError as error:
            if not run.turn.owed_refusal():
                raise
            response = ModelResponse([error.ai_message])
        if response.structured_response is not None:
            run.turn.note_checked(response.structured_response)
        # LangChain has answered the call of the output tool, with the checked output.
        run.answered.update(m.tool_call_id for m in response.result if isinstance(m, ToolMessage))
        return _as_last(response) if run.turn.owed_refusal() else response


class ChatomonReplies(_ModelMiddleware):
    """The first middleware: it checks replies that the others have written or changed."""

    async def gate(self, run: RunState, request: ModelRequest[Any], handler: Handler) -> Any:
        turn = run.turn
        try:
            response = await handler(request)
        except GraphInterrupt:
            turn.pause()
            raise
        value = response.structured_response
        is_owed = request.response_format and turn.has_ended() and not turn.owed_refusal()
        if not turn.has_checked(value) and (value is not None or is_owed):
            # The messages that came with the value may repeat it, so its JSON takes their place.
            supplied = Supplied(value, "json", validator_of(_schema(request)))
            reply = await without_callbacks(respond(turn, supplied))
            result: list[BaseMessage] = [
                AIMessage(reply.text, response_metadata=dict(reply.metadata))
            ]
            if reply.refused:
                return _as_last(ModelResponse(result))
            return ModelResponse(result, reply.value)
        result = [await without_callbacks(_check_message(run, m)) for m in response.result]
        return replace(response, result=result)


def _schema(request: ModelRequest[Any]) -> Any:
    given = request.response_format
    return given if isinstance(given, type | dict) else getattr(given, "schema", given)


def _as_last(response: ModelResponse[Any]) -> ExtendedModelResponse[Any]:
    """End the graph. An agent that has no typed output yet would ask the model again."""
    return ExtendedModelResponse(response, Command(update={"jump_to": "end"}))


async def check_reply(turn: Turn, message: AIMessage) -> AIMessage:
    """A reply that may not have come through the model gate. Its calls are checked as they run."""
    text, beside_calls = text_of(message), bool(message.tool_calls) and not turn.has_ended()
    if not (text or message.tool_calls or turn.has_ended()):
        return without_reasoning(message) if turn.enforces("output") else message
    supplied = Supplied(
        text, beside_calls=beside_calls, extras=extras_of(message), reasoning=reasoning_of(message)
    )
    reply = await respond(turn, supplied)
    checked = message
    if reply.draft is None:
        checked = AIMessage(reply.text, usage_metadata=message.usage_metadata)
    elif reply.edited:
        checked = with_checked_content(message, reply)
    if not reply.reasoning:
        checked = without_reasoning(checked)
    if checked is message and beside_calls and turn.has_checked(text):  # The model gate gave it.
        return message
    metadata = {**without(checked.response_metadata, ["chatomon"]), **reply.metadata}
    return checked.model_copy(update={"id": message.id, "response_metadata": metadata})


async def check_result(
    turn: Turn, message: BaseMessage, call: ToolCall | None = None, **flags: Any
) -> tuple[BaseMessage, Checked]:
    """A message that answers a call, as the model may read it. `flags` go to `screen_result`."""
    output = read_result(message)
    call = call or ToolCall(output.name, id=output.call_id)
    checked = await screen_result(turn, call, output, **flags)
    return write_result(message, checked), checked


async def _check_message(run: RunState, message: BaseMessage) -> BaseMessage:
    if isinstance(message, AIMessage):
        return await check_reply(run.turn, message)
    if isinstance(message, ToolMessage) and message.tool_call_id not in run.answered:
        return (await check_result(run.turn, message, is_note=True))[0]
    return message


def with_checked_nodes(middleware: Middleware, guard: Guard) -> Middleware:
    """A copy of the middleware, whose nodes write only checked replies and results."""
    if not any(has_hook(middleware, hook) for hook in _NODE_HOOKS):
        return middleware
    checked = copy(middleware)
    for name in (*_NODE_HOOKS, "wrap_model_call", "wrap_tool_call"):
        for form in (name, f"a{name}"):
            hook = getattr(middleware, form)  # Bound to the original, which keeps its state.
            vars(checked)[form] = _checked_node(hook, guard) if name in _NODE_HOOKS else hook
    return checked


def _checked_node(hook: Callable[..., Any], guard: Guard) -> Callable[..., Any]:
    call = hook if iscoroutinefunction(hook) else blocking.as_async(hook)

    @wraps(hook)  # LangGraph passes what the signature asks for.
    async def node(state: Any, **injected: Any) -> Any:
        run, stored = current_run(guard), state["messages"]
        before = {message.id: message.content for message in stored}  # A hook may edit in place.
        try:
            update = await call(state, **injected)
        except GraphInterrupt:
            run.turn.pause()
            raise

        async def gate(messages: list[BaseMessage]) -> list[BaseMessage]:
            checked = [
                m if m.id and before.get(m.id) == m.content else await _check_message(run, m)
                for m in messages
            ]
            return trimmed_turns.with_count(stored, checked)

        return await without_callbacks(check_update(gate, update))

    @wraps(hook)
    def sync_node(state: Any, **injected: Any) -> Any:
        return blocking.run(node(state, **injected))

    return node if call is hook else sync_node
