"""The run's output value: refusals in the agent's type, and values that no model call wrote."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter
from pydantic_ai import AgentRunResult, CustomEvent, DeferredToolRequests
from pydantic_ai.messages import (
    BinaryContent,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    TextPart,
    UserPromptPart,
)
from pydantic_ai.output import OutputContext, PendingModelResponse

from chatomon.connectors.pydantic_ai.messages import Content
from chatomon.connectors.pydantic_ai.state import RunState
from chatomon.engine import Reply, Supplied, respond, to_text

PAUSES = DeferredToolRequests, PendingModelResponse
"""The outputs of a run that is to be resumed."""

Handler = Callable[[Any], Awaitable[Any]]


@dataclass(kw_only=True)
class OutcomeEvent(CustomEvent, name="chatomon"):
    """Carries the final reply's metadata to front ends. AG-UI has no other place for it."""

    chatomon: dict[str, str]


async def validate_output(run: RunState, output: Any, handler: Handler) -> Any:
    """A typed refusal is the user's own value, so it need not fit the output tool."""
    return _value_of(run.own_reply) if run.own_reply else await handler(output)


async def process_output(
    run: RunState, context: OutputContext, output: Any, handler: Handler
) -> Any:
    """Run the user's output function and validators, and check anything new that they return."""
    if run.own_reply:  # A validator could reject the refusal, and a function would act on it.
        needs_type = context.has_function and context.mode == "text"
        return _note_checked(run, await handler(output) if needs_type else output)
    if run.reply and not context.has_function:
        _note_checked(run, output)
    return await check_output(run, await handler(output))


async def check_output(run: RunState, value: Any) -> Any:
    """The value as it may be shown."""
    if value is None or isinstance(value, (*PAUSES, BinaryContent)):
        return value
    if to_text(value) == run.checked_output and (run.own_reply or not run.turn.has_ended()):
        return value

    def validate(text: str) -> Any:
        return TypeAdapter(type(value)).validate_json(text)

    supplied = Supplied(value, "text" if isinstance(value, str) else "json", validate)
    reply = await respond(run.turn, supplied)
    if reply.draft is None:
        run.reply = reply
        if run.response:
            run.response.metadata = {**(run.response.metadata or {}), **reply.metadata}
        return _note_checked(run, _value_of(reply))
    has_lost_type = not isinstance(reply.value, type(value))
    return _note_checked(run, validate(reply.text) if has_lost_type else reply.value)


def has_unchecked_steps(run: RunState, cached: AgentRunResult[Any]) -> bool:
    """Whether another run's result brings messages that this atom's orbitals have not seen."""
    is_checked = run.turn.enforces("output") or run.turn.may_change_tool_steps()
    return is_checked and bool(cached.all_messages()) and not isinstance(cached.output, PAUSES)


def exchange(run: RunState, prompt: Content | None, output: Any) -> list[ModelMessage]:
    """The messages of a run that answers the prompt with this output, and takes no other step."""
    reply = ModelResponse([TextPart(to_text(output))], metadata=run.turn.reply_metadata())
    return [reply] if prompt is None else [ModelRequest([UserPromptPart(prompt)]), reply]


def _note_checked(run: RunState, value: Any) -> Any:
    run.checked_output = to_text(value)
    return value


def _value_of(own_reply: Reply) -> Any:
    if own_reply.refused:
        raise own_reply.refused
    return own_reply.value
