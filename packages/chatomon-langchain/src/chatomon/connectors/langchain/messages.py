"""Reads and edits LangChain's messages."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage, ToolMessage

from chatomon import engine
from chatomon.engine import Change, wording
from chatomon.schemas import Message, ToolCall, ToolResult

Block = str | dict[Any, Any]

_ROLES = {
    **dict.fromkeys(("ai", "assistant", "AIMessageChunk"), "assistant"),
    **dict.fromkeys(("tool", "ToolMessageChunk"), "tool"),
    **dict.fromkeys(("system", "developer", "SystemMessageChunk"), "system"),
    "remove": "remove",
}


def role_of(message: BaseMessage) -> str:
    """`assistant`, `tool`, `system` or `remove`. Whatever is none of these is the `user`'s."""
    kind = message.type
    if kind == "chat":
        return "system" if _ROLES.get(getattr(message, "role", "")) == "system" else "user"
    return _ROLES.get(kind, "user")


def text_in(block: Block) -> str | None:
    """The words of a content block, be it text or a plain-text document."""
    text = block if isinstance(block, str) else block.get("text")
    return text if isinstance(text, str) else None


def text_of(message: BaseMessage) -> str:
    content = message.content
    if isinstance(content, str):
        return content
    if role_of(message) == "assistant":
        return str(message.text)
    return "\n".join(text for block in content if (text := text_in(block)) is not None)


def read(message: BaseMessage) -> Message | None:
    """The message as orbitals see it, or None for a tool step or an instruction."""
    role, content = role_of(message), message.content
    if role == "user":
        if isinstance(content, str):
            return Message("user", content)
        others = (b for b in content if isinstance(b, dict) and text_in(b) is None)
        return Message("user", text_of(message), tuple(map(_media_type, others)))
    if role == "assistant" and (text := text_of(message)):
        return Message("assistant", text)
    return None


def conversation(messages: Iterable[BaseMessage]) -> Iterator[Message]:
    return filter(None, map(read, messages))


def _media_type(block: dict[Any, Any]) -> str:
    kind = str(block.get("type"))
    match block.get(kind) or block.get("source") or block:
        case {"mime_type": str(named)} | {"media_type": str(named)}:
            return named
        case {"url": str(url)} | {"file_data": str(url)} | str(url) if url.startswith("data:"):
            return url[5:100].split(",")[0].split(";")[0]
    family = next((name for name in ("image", "audio", "video") if name in kind), None)
    return f"{family}/*" if family else "application/octet-stream"


def with_text(content: str | list[Block], text: str) -> str | list[Block]:
    """The content with `text` as its only text, where its first text was."""
    if isinstance(content, str):
        return text
    others = [block for block in content if text_in(block) is None]
    if others and text:
        first = next((i for i, b in enumerate(content) if text_in(b) is not None), len(content))
        others.insert(first, {"type": "text", "text": text})
    return others or text


def changed(message: BaseMessage, change: Change) -> BaseMessage:
    if change.withheld:
        return HumanMessage(change.text, id=message.id)
    return message.model_copy(update={"content": with_text(message.content, change.text)})


def instructed(system: BaseMessage | None, text: str) -> BaseMessage:
    """The system message, with `text` after its own."""
    if system is None:
        return SystemMessage(text)
    own = system.content
    content = f"{own}\n\n{text}" if isinstance(own, str) else [*own, {"type": "text", "text": text}]
    return system.model_copy(update={"content": content})


def with_instructions(messages: list[BaseMessage], text: str | None) -> list[BaseMessage]:
    """Adds to the leading system message, since some providers refuse a second one."""
    if not text:
        return messages
    if messages and role_of(messages[0]) == "system":
        return [instructed(messages[0], text), *messages[1:]]
    return [instructed(None, text), *messages]


def calls_in(message: BaseMessage) -> list[ToolCall]:
    """The message's tool calls, then those whose arguments did not parse."""
    fields = message.__dict__  # A missing attribute is slow on a pydantic model.
    calls = (*fields.get("tool_calls", ()), *fields.get("invalid_tool_calls", ()))
    return [engine.read_call(call["name"] or "", call["args"], call["id"]) for call in calls]


def call_answered_by(result: ToolMessage, messages: Sequence[BaseMessage]) -> ToolCall:
    calls = (call for message in reversed(messages) for call in calls_in(message))
    unknown = ToolCall(result.name or "", id=result.tool_call_id)
    return next((call for call in calls if call.id == result.tool_call_id), unknown)


def steps_of_turn(messages: Sequence[BaseMessage]) -> list[ToolResult]:
    """The tool steps since the last user message."""
    start = len(messages)
    while start and role_of(messages[start - 1]) != "user":
        start -= 1
    turn = messages[start:]
    results = (message for message in turn if isinstance(message, ToolMessage))
    return [ToolResult(call_answered_by(result, turn), text_of(result)) for result in results]


def with_every_result(messages: list[BaseMessage]) -> list[BaseMessage]:
    """The messages, with a notice for each call that has no result."""
    if not any(message.__dict__.get("tool_calls") for message in messages):
        return messages
    missing = engine.unanswered(
        messages,
        lambda m: [(call["id"], call) for call in m.__dict__.get("tool_calls", ())],
        lambda m: [m.__dict__["tool_call_id"]] if "tool_call_id" in m.__dict__ else [],
    )
    whole = list(messages)
    for position in sorted(missing, reverse=True):
        whole[position + 1 : position + 1] = [
            notice(wording.INTERRUPTED, call["name"], call["id"]) for call in missing[position]
        ]
    return whole


def notice(text: str, tool: str, call_id: str | None) -> ToolMessage:
    """The result of a call that gave none."""
    return ToolMessage(text, name=tool, tool_call_id=call_id or "", status="error")
