"""Translates between LangChain's messages and the engine's neutral items."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from chatomon.engine import Checked, Instruction, Item, ToolOutput, Translator, read_call
from chatomon.schemas import Message, ToolCall

Block = str | dict[Any, Any]

MEDIA = frozenset({"image", "image_url", "audio", "input_audio", "video", "file", "document"})
CALL_BLOCKS = {"tool_use", "input_json_delta", "function_call", "custom_tool_call"}
CALL_BLOCKS |= {"tool_call", "tool_call_chunk", "invalid_tool_call"}
REASONING = {"reasoning", "reasoning_content", "reasoning_details", "thinking", "redacted_thinking"}
OWN_BLOCKS = {"text", "refusal", *REASONING, *CALL_BLOCKS, *MEDIA}
"""What a model writes itself. Any other block may be a step of a tool that its provider runs."""
CITATIONS = ("citations", "annotations")
_ROLES = {
    **dict.fromkeys(("ai", "assistant", "AIMessageChunk"), "assistant"),
    **dict.fromkeys(("tool", "ToolMessageChunk"), "tool"),
    **dict.fromkeys(("system", "developer", "SystemMessageChunk"), "system"),
    "remove": "remove",
}


class MessageTranslator(Translator[BaseMessage]):
    def read(self, message: BaseMessage) -> Sequence[Item]:
        role, content = role_of(message), message.content
        if role == "user":
            if isinstance(content, str):
                return (Message("user", content),)
            others = (b for b in content if isinstance(b, dict) and text_in(b) is None)
            return (Message("user", text_of(message), tuple(map(_media_type, others))),)
        if role == "assistant":
            return Message("assistant", text_of(message)), *calls_in(message)
        if role == "tool":
            return (read_result(message),)
        return (Instruction(text_of(message)),) if role == "system" else ()

    def write(self, message: BaseMessage, changes: Mapping[int, Checked]) -> BaseMessage:
        if isinstance(message, AIMessage) and changes.keys() != {0}:
            calls = enumerate(calls_in(message), 1)
            message = _with_calls(
                message, [changes[n].value if n in changes else c for n, c in calls]
            )
        if (checked := changes.get(0)) is None:
            return message
        if role_of(message) == "tool":
            return write_result(message, checked)
        if checked.withheld:
            return HumanMessage(checked.text, id=message.id)
        return message.model_copy(update={"content": with_text(message.content, checked.text)})

    def hosted_tools(self, message: BaseMessage) -> Sequence[str]:
        return hosted_tools_in(message) if isinstance(message, AIMessage) else ()

    def cites(self, message: BaseMessage) -> bool:
        return isinstance(message, AIMessage) and cites(message)

    def metadata(self, message: BaseMessage) -> Mapping[str, Any]:
        return message.response_metadata


TRANSLATOR = MessageTranslator()


def role_of(message: BaseMessage) -> str:
    """`assistant`, `tool`, `system` or `remove`. Any other message counts as the `user`'s."""
    kind = message.type
    if kind == "chat":
        return "system" if _ROLES.get(getattr(message, "role", "")) == "system" else "user"
    return _ROLES.get(kind, "user")


def kind_of(block: Block) -> object:
    return "text" if isinstance(block, str) else block.get("type")


def text_in(block: Block) -> str | None:
    """The text of a content block, which may also be a plain-text document."""
    text = block if isinstance(block, str) else block.get("text")
    return text if isinstance(text, str) else None


def text_of(message: BaseMessage) -> str:
    content = message.content
    if isinstance(content, str):
        return content
    if role_of(message) == "assistant":
        return str(message.text)
    return "\n".join(text for block in content if (text := text_in(block)) is not None)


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
    """The content with `text` as its only text, in the place of its first text."""
    if isinstance(content, str):
        return text
    others = [block for block in content if text_in(block) is None]
    if others and text:
        first = next((i for i, b in enumerate(content) if text_in(b) is not None), len(content))
        others.insert(first, {"type": "text", "text": text})
    return others or text


def read_result(message: BaseMessage) -> ToolOutput:
    """A tool's message. Its value is its text, or its blocks if it has more than text and media."""
    blocks = message.content if isinstance(message.content, list) else []
    others = [block for block in blocks if not _is_binary(block)]
    is_text = all(kind_of(block) == "text" and _has_only_text(block) for block in others)
    extras = {
        "artifact": getattr(message, "artifact", None),
        "additional_kwargs": message.additional_kwargs or None,
    }
    return ToolOutput(
        getattr(message, "tool_call_id", ""),
        text_of(message) if is_text else others,
        message.name or "",
        media=list(filter(_is_binary, blocks)),
        extras={name: value for name, value in extras.items() if value is not None} or None,
        metadata=message.response_metadata,
    )


def write_result(message: BaseMessage, checked: Checked) -> BaseMessage:
    """The message that `read_result` has read, with what the gate has made of it."""
    update: dict[str, Any] = {}
    if checked.changed:
        extras = checked.extras if isinstance(checked.extras, dict) else {}
        update["additional_kwargs"] = extras.get("additional_kwargs", {})
        if isinstance(message, ToolMessage):
            update["artifact"] = extras.get("artifact")
        if isinstance(checked.value, list):
            update["content"] = [*checked.value, *checked.media]
        elif checked.withheld or checked.text != text_of(message):
            update["content"] = with_text(list(checked.media), checked.text)
    if checked.metadata:
        update["response_metadata"] = {**message.response_metadata, **checked.metadata}
    return message.model_copy(update=update) if update else message


def _has_only_text(block: Block) -> bool:
    return isinstance(block, str) or block.keys() <= {"type", "text", "id", "cache_control"}


def _is_binary(block: Block) -> bool:
    """Whether the block holds the bytes of an image or a file. A link or a document is text."""
    if isinstance(block, str) or block.get("type") not in MEDIA:
        return False
    match block.get(block["type"]) or block.get("source") or block:
        case {"type": "text" | "content"}:
            return False
        case {"url": str(url)} | str(url):
            return url.startswith("data:")
    return text_in(block) is None


def with_instructions(messages: list[BaseMessage], text: str | None) -> list[BaseMessage]:
    """Add `text` to the leading system message, since some providers refuse a second one."""
    if not text:
        return messages
    if not messages or role_of(messages[0]) != "system":
        return [SystemMessage(text), *messages]
    own = messages[0].content
    content = f"{own}\n\n{text}" if isinstance(own, str) else [*own, {"type": "text", "text": text}]
    return [messages[0].model_copy(update={"content": content}), *messages[1:]]


def to_native(messages: Sequence[Message]) -> list[BaseMessage]:
    return [(HumanMessage if m.role == "user" else AIMessage)(m.content) for m in messages]


def calls_in(message: BaseMessage) -> list[ToolCall]:
    """The message's tool calls, then those whose arguments did not parse."""
    if not isinstance(message, AIMessage):
        return []
    calls: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
    return [read_call(call["name"] or "", call["args"], call["id"]) for call in calls]


def hosted_tools_in(message: AIMessage) -> tuple[str, ...]:
    """The tools that the provider has run for a response."""
    if isinstance(message.content, str):
        return ()
    steps = [b for b in message.content if isinstance(b, dict) and kind_of(b) not in OWN_BLOCKS]
    calls = [step for step in steps if not str(kind_of(step)).endswith("_result")] or steps
    names = (str(call.get("name") or kind_of(call)).removesuffix("_call") for call in calls)
    return tuple(dict.fromkeys(names))


def cites(message: BaseMessage) -> bool:
    """Whether a response names sources."""
    blocks = message.content if isinstance(message.content, list) else ()
    for part in (message.additional_kwargs, *blocks):
        if isinstance(part, dict) and any(map(part.get, CITATIONS)):
            return True
    return bool(message.response_metadata.get("grounding_metadata"))


def waiting_calls(messages: Sequence[BaseMessage]) -> list[ToolCall]:
    """The calls of this turn's last response that have no result."""
    answered = set()
    for message in reversed(messages):
        if role_of(message) in ("assistant", "user"):
            return [call for call in calls_in(message) if call.id not in answered]
        answered.add(getattr(message, "tool_call_id", None))
    return []


def set_calls(message: AIMessage, calls: list[ToolCall]) -> None:
    message.tool_calls, message.invalid_tool_calls = [], []
    for call in calls:
        named: Any = {"name": call.name, "id": call.id or None}
        if call.is_parsed:
            message.tool_calls.append(named | {"type": "tool_call", "args": dict(call.arguments)})
        else:
            unparsed = {"type": "invalid_tool_call", "args": call.arguments_json, "error": None}
            message.invalid_tool_calls.append(named | unparsed)


def _with_calls(message: AIMessage, calls: list[ToolCall]) -> AIMessage:
    """A copy with these calls, and without the provider's own forms of the old calls."""
    content, others = message.content, message.additional_kwargs.items()
    if isinstance(content, list):
        content = [block for block in content if kind_of(block) not in CALL_BLOCKS] or ""
    kept = {key: value for key, value in others if key not in ("tool_calls", "function_call")}
    message = message.model_copy(update={"content": content, "additional_kwargs": kept})
    set_calls(message, calls)
    return message


def with_every_result(messages: list[BaseMessage]) -> list[BaseMessage]:
    """The messages, with a notice for each call that has no result."""
    if not any(vars(message).get("tool_calls") for message in messages):
        return messages
    whole = list(messages)
    for position, outputs in sorted(TRANSLATOR.open_calls(messages).items(), reverse=True):
        whole[position + 1 : position + 1] = [notice(o.value, o.name, o.call_id) for o in outputs]
    return whole


def notice(text: str, tool: str, call_id: str) -> ToolMessage:
    """The result of a call that gave none."""
    return ToolMessage(text, name=tool, tool_call_id=call_id, status="error")
