"""The messages of a request, as neutral items."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from chatomon.connectors.openai.protocol.calls import call_of, with_arguments
from chatomon.connectors.openai.protocol.fields import (
    REASONING_KEYS,
    STEPS_KEY,
    InvalidRequest,
    Json,
    fields_of,
    only,
    optional,
    required,
    without,
)
from chatomon.engine import Checked, Instruction, Item, Reply, ToolOutput, Translator
from chatomon.schemas import Message

_ROLES = ("system", "developer", "user", "assistant", "tool")
_MESSAGE_KEYS = frozenset({"role", "content", "refusal", "tool_calls", "tool_call_id"})
_NEVER_SENT = frozenset({Reply.OUTCOME_KEY, Reply.HOSTED_KEY})
_PART_KEYS = frozenset({"type", "text"})
_TEXT_PARTS = ("text", "refusal")
_CACHE_MARKS = ("cache_control", "prompt_cache_breakpoint")
_SAFE_IN_MESSAGE = frozenset(
    {"role", "name", "tool_call_id", "tool_calls", Reply.HOSTED_KEY, *_CACHE_MARKS}
    | {"annotations", "audio", "extra_content", *REASONING_KEYS}
)
"""What stays with an edited text. Any other field, such as a front end's `parts`, may repeat it."""
_ATTACHMENTS = {
    "image_url": "image/*",
    "input_audio": "audio/*",
    "audio_url": "audio/*",
    "video_url": "video/*",
    "document_url": "application/octet-stream",
    "file": "application/octet-stream",
}
"""The types of the other parts, each with the media type to report if the part names none."""


@dataclass(slots=True)
class ReadMessage:
    """A message with its items: first its text, and then its tool calls."""

    json: Json
    items: Sequence[Item]


def read_messages(natives: Sequence[Any]) -> list[ReadMessage]:
    """Validate a request's messages. Most are a role and a text, which need no other test."""
    return [
        ReadMessage(native, (Message(role, text),))
        if type(native) is dict
        and len(native) == 2
        and type(text := native.get("content")) is str
        and (role := native.get("role")) in ("user", "assistant")
        else read_message(native, f"messages[{position}]")
        for position, native in enumerate(natives)
    ]


def read_message(native: object, path: str) -> ReadMessage:
    """Validate a message. A part of an unknown type is refused, since it may hold text."""
    message = fields_of(native, _MESSAGE_KEYS, path)
    role, content = message.get("role"), message.get("content")
    if role not in _ROLES:
        raise InvalidRequest(f"{path}.role must be one of {', '.join(_ROLES)}.", f"{path}.role")
    if role == "assistant" and content is None:
        content = optional(message.get("refusal"), str, f"{path}.refusal")
        if content:  # Providers reject an assistant's message with neither content nor calls.
            message = {**message, "content": content}
    if role == "assistant" and isinstance(content, list):
        content = [part for part in content if not _is_thinking(part)]
    elif role == "tool" and content is None:  # A tool that returned nothing.
        content = ""
    text, others = (content, []) if isinstance(content, str) else _split(content, f"{path}.content")
    if role == "user":
        return ReadMessage(message, [Message("user", text, tuple(map(_media_type, others)))])
    if role == "tool":
        call_id = required(message.get("tool_call_id"), str, f"{path}.tool_call_id")
        return ReadMessage(message, [ToolOutput(call_id, text, media=others)])
    if role != "assistant":
        return ReadMessage(message, [Instruction(text)])
    items: list[Item] = [Message("assistant", text)]
    for number, call in enumerate(optional(message.get("tool_calls"), list, f"{path}.tool_calls")):
        items.append(call_of(call, optional, f"{path}.tool_calls[{number}]"))
    return ReadMessage(message, items)


def _is_thinking(part: object) -> bool:
    return isinstance(part, dict) and part.get("type") in ("thinking", "redacted_thinking")


def _split(content: object, path: str) -> tuple[str, list[Json]]:
    """The text parts of a content array, joined, and the other parts."""
    if not isinstance(content, list):
        raise InvalidRequest(f"{path} must be a string or an array of parts.", path)
    texts, others = [], []
    for number, native in enumerate(content):
        place = f"{path}[{number}]"
        part = fields_of(native, _PART_KEYS, place)
        kind = required(part.get("type"), str, f"{place}.type")
        if kind in _TEXT_PARTS:
            texts.append(required(part.get(kind), str, f"{place}.{kind}"))
        elif kind in _ATTACHMENTS and not part.get("text"):
            others.append(part)
        else:
            raise InvalidRequest(
                f"{place} cannot be checked. Send text in a part of the type 'text', and an "
                f"attachment in a part of its own, of one of the types {', '.join(_ATTACHMENTS)}.",
                place,
            )
    return "\n".join(texts), others


def _media_type(part: Json) -> str:
    match part.get(part["type"]):
        case {"url": str(url)} | {"file_data": str(url)} | str(url) if url.startswith("data:"):
            return url[5:105].partition(",")[0].partition(";")[0]
        case {"format": "wav" | "mp3" as audio_format}:
            return f"audio/{audio_format}"
    return _ATTACHMENTS[part["type"]]


def hosted_tools_in(message: Json) -> tuple[str, ...]:
    """The names of the tools whose steps an assistant's message shows."""
    steps = message.get(STEPS_KEY) or []
    names = []
    for step in steps if isinstance(steps, list) else [steps]:
        match step:
            case {"type": str(name)} if name.isidentifier():
                names.append(name)
            case _:
                names.append(STEPS_KEY)
    return tuple(dict.fromkeys(names))


def result_message(call_id: str, text: str) -> Json:
    return {"role": "tool", "tool_call_id": call_id, "content": text}


def _with_text(message: Json, checked: Checked) -> Json:
    """A copy of the message, in which the checked text takes the place of the first text part."""
    if checked.withheld:  # Any other field, such as the user's name, goes with the text.
        return {**only(message, ("role", "tool_call_id")), "content": checked.text}
    changed = only(message, _SAFE_IN_MESSAGE)
    if not isinstance(parts := message.get("content"), list):
        return {**changed, "content": checked.text}
    texts = {n: part for n, part in enumerate(parts) if part["type"] in _TEXT_PARTS}
    marks = {key: part[key] for part in texts.values() for key in _CACHE_MARKS if key in part}
    content = [part for part in parts if part["type"] not in _TEXT_PARTS]
    if checked.text or not content:
        content.insert(min(texts, default=0), {"type": "text", "text": checked.text, **marks})
    return {**changed, "content": content}


class MessageTranslator(Translator[ReadMessage]):
    def read(self, message: ReadMessage) -> Sequence[Item]:
        return message.items

    def write(self, message: ReadMessage, changes: Mapping[int, Checked]) -> ReadMessage:
        json, said = message.json, message.items[0]
        if len(json) == 2 and isinstance(said, Message) and isinstance(json.get("content"), str):
            text = changes[0].text
            return ReadMessage({"role": said.role, "content": text}, (Message(said.role, text),))
        written = _with_text(message.json, changes[0]) if 0 in changes else dict(message.json)
        if changes.keys() - {0}:
            written["tool_calls"] = [
                with_arguments(call, changes[number].value) if number in changes else call
                for number, call in enumerate(written["tool_calls"], 1)
            ]
        return read_message(written, "message")

    def metadata(self, message: ReadMessage) -> Json:
        return message.json

    def hosted_tools(self, message: ReadMessage) -> Sequence[str]:
        return hosted_tools_in(message.json)

    def cites(self, message: ReadMessage) -> bool:
        return bool(message.json.get("annotations"))

    def to_send(self, messages: Sequence[ReadMessage]) -> list[Json]:
        """The JSON of the messages, with a notice for each call that has no result."""
        sent = [
            each.json if _NEVER_SENT.isdisjoint(each.json) else without(each.json, _NEVER_SENT)
            for each in messages
        ]
        if any("tool_calls" in message for message in sent):
            for position, notices in sorted(self.open_calls(messages).items(), reverse=True):
                after = position + 1
                sent[after:after] = [result_message(each.call_id, each.value) for each in notices]
        return sent


TRANSLATOR = MessageTranslator()
