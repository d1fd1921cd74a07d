"""Translation between PydanticAI's message history and the core's neutral items."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import Any, Literal, cast

from pydantic_ai.messages import (
    CachePoint,
    CapabilityPart,
    CompactionPart,
    ModelMessage,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    RetryFeedbackPart,
    RetryPromptPart,
    SpeechPart,
    StructuredContent,
    SystemPromptPart,
    TextContent,
    ToolCallPart,
    ToolReturnPart,
    UserContent,
    UserPromptPart,
    UserSource,
    is_multi_modal_content,
)

from chatomon.connectors.pydantic_ai.responses import (
    citations_in,
    hosted_tools,
    read_tool_call,
    reply_text,
    with_reply_text,
)
from chatomon.engine import Checked, Instruction, Item, ToolOutput, Translator, to_text
from chatomon.schemas import Message

Content = str | Sequence[UserContent]

FROM_TOOL = {"chatomon": "tool_result"}
"""Marks the text of `ToolReturn.content`, which PydanticAI stores as a user prompt."""
_OUTPUT_RECEIPT = "Final result processed."


class MessageTranslator(Translator[ModelMessage]):
    """Reads a call of one of the `output_tools` as the assistant's reply."""

    def __init__(self, output_tools: Collection[str] = ()) -> None:
        self.output_tools = output_tools

    def read(self, message: ModelMessage) -> list[Item]:
        if isinstance(message, ModelRequest):
            return [item for _, item in self._read_request(message)]
        calls = [call for call in message.tool_calls if call.tool_name not in self.output_tools]
        text = reply_text(message, self.output_tools)
        return [Message("assistant", text), *map(read_tool_call, calls)]

    def write(self, message: ModelMessage, changes: Mapping[int, Checked]) -> ModelMessage:
        if isinstance(message, ModelResponse):
            return self._write_response(message, changes)
        parts = list(message.parts)
        for number, (index, item) in enumerate(self._read_request(message)):
            if number in changes:
                parts[index] = _write_part(parts[index], item, changes[number])
        return replace(message, parts=parts)

    def hosted_tools(self, message: ModelMessage) -> tuple[str, ...]:
        return hosted_tools(message) if isinstance(message, ModelResponse) else ()

    def cites(self, message: ModelMessage) -> bool:
        return isinstance(message, ModelResponse) and bool(citations_in(message))

    def metadata(self, message: ModelMessage) -> Mapping[str, Any] | None:
        return message.metadata

    def _write_response(
        self, response: ModelResponse, changes: Mapping[int, Checked]
    ) -> ModelResponse:
        parts, numbers = list(response.parts), count(1)
        for index, part in enumerate(parts):
            is_call = isinstance(part, ToolCallPart) and part.tool_name not in self.output_tools
            if is_call and (change := changes.get(next(numbers))):
                parts[index] = replace(cast(ToolCallPart, part), args=change.text)
        response = replace(response, parts=parts)
        text = changes.get(0)
        return with_reply_text(response, text.text, self.output_tools) if text else response

    def _read_request(self, request: ModelRequest) -> Iterator[tuple[int, Item]]:
        """Each item, with the index of its part."""
        call_id = None
        for index, part in enumerate(request.parts):
            match part:
                case UserPromptPart(content=content) if call_id and _is_from_tool(content):
                    yield index, ToolOutput(call_id, read_content(content).content, is_note=True)
                case UserPromptPart(content=content) | SpeechPart(content=content):
                    yield index, read_content(content)
                case ToolReturnPart() | RetryPromptPart():
                    call_id = part.tool_call_id
                    if part.tool_name not in self.output_tools or part.content != _OUTPUT_RECEIPT:
                        yield index, _read_result(part)
                case SystemPromptPart(content=text):
                    yield index, Instruction(text)
                case CapabilityPart(source=UserSource()) | RetryFeedbackPart() | CompactionPart():
                    if content := getattr(part, "content", ""):  # A browser can write these parts.
                        yield index, Instruction(to_text(content), trusted=False)


def _read_result(part: ToolReturnPart | RetryPromptPart) -> ToolOutput:
    value, media = split_media(part.content)
    metadata = getattr(part, "metadata", None)
    name, extras = part.tool_name or "", extras_in(metadata)
    return ToolOutput(part.tool_call_id, value, name, media=media, extras=extras, metadata=metadata)


def _write_part(part: ModelRequestPart, item: Item, checked: Checked) -> ModelRequestPart:
    match part:
        case ToolReturnPart():
            return replace(part, content=join_media(checked), metadata=result_metadata(checked))
        case RetryPromptPart():
            return replace(part, content=checked.text)
        case UserPromptPart() if isinstance(item, ToolOutput):
            return replace(part, content=marked_as_from_tool(write_content(part.content, checked)))
        case UserPromptPart():
            return replace(part, content=write_content(part.content, checked))
    return UserPromptPart(checked.text)  # The audio of a speech part would say the old words.


def read_content(content: Content) -> Message:
    if isinstance(content, str):
        return Message("user", content)
    texts = [_text_of(item) for item in content if isinstance(item, str | TextContent)]
    files = [item for item in content if not isinstance(item, str | TextContent | CachePoint)]
    return Message("user", "\n".join(texts), tuple(map(_media_type, files)))


def write_content(content: Content, checked: Checked) -> Content:
    if isinstance(content, str) or checked.withheld:
        return checked.text
    others = [item for item in content if not isinstance(item, str | TextContent)]
    return [checked.text, *others] if checked.text else others


def _text_of(item: str | TextContent) -> str:
    if isinstance(item, StructuredContent) and item.content != item.render():
        # Some models are sent the value itself, which this text does not show.
        return f"{item.content}\n{to_text([item.value, item.tag, item.description])}"
    return item if isinstance(item, str) else item.content


def _media_type(file: Any) -> str:
    with suppress(ValueError):  # A URL need not reveal its type.
        return str(file.media_type)
    return "application/octet-stream"


def marked_as_from_tool(content: Content) -> list[UserContent]:
    items = [content] if isinstance(content, str) else content
    return [_marked(item) if isinstance(item, str | TextContent) else item for item in items]


def _marked(text: str | TextContent) -> TextContent:
    if isinstance(text, str):
        return TextContent(text, metadata=FROM_TOOL)
    return replace(text, metadata=FROM_TOOL) if text.metadata is None else text


def _is_from_tool(content: Content) -> bool:
    texts = [item for item in content if isinstance(item, str | TextContent)]
    return bool(texts) and all(getattr(text, "metadata", None) == FROM_TOOL for text in texts)


def split_media(result: Any) -> tuple[Any, list[Any]]:
    """A tool's result without its images and files, and those images and files."""
    items = result if isinstance(result, list) else [result]
    media = [item for item in items if is_multi_modal_content(item)]
    return [item for item in items if not is_multi_modal_content(item)] if media else result, media


def join_media(checked: Checked) -> Any:
    value = checked.value
    if not checked.media:
        return value
    return [*(value if isinstance(value, list) else [value]), *checked.media]


def extras_in(metadata: Any) -> Any:
    """The metadata of a tool's result, unless it is only what the core asked to have stored."""
    is_ours = isinstance(metadata, dict) and all(str(k).startswith("chatomon") for k in metadata)
    return None if is_ours and metadata else metadata


def result_metadata(checked: Checked) -> Any:
    return (dict(checked.metadata) or None) if checked.extras is None else checked.extras


def write_notices(
    notices: Iterable[ToolOutput], outcome: Literal["interrupted", "denied"]
) -> ModelRequest:
    """A request that answers calls which will get no result of their own."""
    return ModelRequest(
        [ToolReturnPart(each.name, each.value, each.call_id, outcome=outcome) for each in notices]
    )
