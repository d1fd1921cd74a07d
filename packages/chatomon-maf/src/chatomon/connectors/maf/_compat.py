"""Every use of the framework's private members. All are names, so a missing one fails no import."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from traceback import walk_tb
from typing import Any

from agent_framework import AgentSession, ChatResponse, FunctionInvocationContext, Message
from pydantic import BaseModel

_SHOWN_ARGUMENTS = "original_arguments_for_messages"


def unsaved_messages(session: AgentSession) -> list[Message]:
    """The steps of failed runs, which the framework keeps outside the history and sends again."""
    runs = (session.state.get("_pending_function_settlement") or {}).get("runs", ())
    saved = (message for run in runs for message in (*run["input_messages"], *run["messages"]))
    return [m if isinstance(m, Message) else Message.from_dict(m) for m in saved]


def mcp_copy(context: FunctionInvocationContext) -> Any:
    """Holds an MCP tool's whole result, which the framework stores beside the text."""
    return context.metadata.get("_function_result_carrier")


def asks_for_approval(error: Exception) -> bool:
    """Whether the framework raised this to have changed arguments approved again."""
    return type(error).__name__ == "_FunctionArgumentsChangedAfterApproval"


def invalidated_response(client: Any, error: Exception) -> ChatResponse[Any]:
    """The stop reason and the tokens of the response for which Claude's client has raised.

    The exception has neither, and the client has no hook between the response and the exception.
    So the provider's message is looked for, by its fields, in the calls that the exception left.
    """
    frames = [frame for frame, _ in walk_tb(error.__traceback__)]
    values = (value for frame in reversed(frames) for value in frame.f_locals.values())
    message: Any = next(filter(_is_claudes_message, values), None)
    if message is None:
        return ChatResponse()
    read_usage = getattr(client, "_parse_usage_from_anthropic", lambda _: None)
    return ChatResponse(finish_reason=message.stop_reason, usage_details=read_usage(message.usage))


def _is_claudes_message(value: object) -> bool:
    return isinstance(value, BaseModel) and {"stop_reason", "usage"} <= vars(value).keys()


@contextmanager
def arguments_for_tool(
    context: FunctionInvocationContext, real: Mapping[str, Any]
) -> Iterator[None]:
    """Give the tool real values from a vault. Approvals and other middleware keep placeholders."""
    shown, metadata = context.arguments, dict(context.metadata)
    context.arguments = dict(real)
    context.metadata.setdefault(_SHOWN_ARGUMENTS, shown)
    try:
        yield
    finally:
        del context.metadata[_SHOWN_ARGUMENTS]
        context.metadata.update(metadata)  # The framework has put a copy of the values there.
        context.arguments = shown
