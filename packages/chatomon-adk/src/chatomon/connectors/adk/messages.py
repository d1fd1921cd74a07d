"""Translation between ADK's contents and events, and the core's items."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from google.adk.events import Event
from google.adk.flows.llm_flows import functions
from google.adk.models.llm_response import LlmResponse
from google.genai import types

from chatomon.connectors.adk import hosted
from chatomon.engine import Checked, Item, ToolOutput, Translator, read_call
from chatomon.schemas import Message, ToolCall

CONFIRMATION = functions.REQUEST_CONFIRMATION_FUNCTION_CALL_NAME
CREDENTIAL = functions.REQUEST_EUC_FUNCTION_CALL_NAME
ADK_REQUESTS = (CONFIRMATION, CREDENTIAL, functions.REQUEST_INPUT_FUNCTION_CALL_NAME)
"""Calls that ADK makes of the client. No model sees them."""


class EventTranslator(Translator[Event | Item]):
    """Reads stored events. The new input of a run is given as items, and comes back as items."""

    def read(self, message: Event | Item) -> Sequence[Item]:
        return list(_items_in(message)) if isinstance(message, Event) else (message,)

    def write(self, message: Event | Item, changes: Mapping[int, Checked]) -> Event | Item:
        return message  # `entry` applies the changes, since one content holds all of the input.

    def hosted_tools(self, message: Event | Item) -> Iterable[str]:
        return hosted.tool_names(message) if isinstance(message, Event) else ()

    def cites(self, message: Event | Item) -> bool:
        return isinstance(message, Event) and hosted.cites(message)

    def metadata(self, message: Event | Item) -> Mapping[str, Any] | None:
        return message.custom_metadata if isinstance(message, Event) else None


TRANSLATOR = EventTranslator()


def _items_in(event: Event) -> Iterator[Item]:
    parts = parts_of(event)
    waiting = event.actions.requested_tool_confirmations  # ADK gives these a stand-in result.
    for answer in event.get_function_responses():
        if answer.name not in ADK_REQUESTS and answer.id not in waiting:
            yield tool_output(answer, event.custom_metadata)
    if event.author == "user":
        yield from filter(None, [user_message(parts)])
    elif text := text_of(parts):
        yield Message("assistant", text)
    yield from (tool_call(c) for c in event.get_function_calls() if c.name not in ADK_REQUESTS)


def parts_of(response: LlmResponse) -> list[types.Part]:
    return (response.content.parts or []) if response.content else []


def set_parts(response: LlmResponse, parts: list[types.Part]) -> None:
    """Without parts, the response is left without content."""
    if parts != parts_of(response):
        role = response.content.role if response.content else "model"
        response.content = types.Content(role=role, parts=parts) if parts else None


def add_metadata(response: LlmResponse, metadata: Mapping[str, Any]) -> None:
    response.custom_metadata = {**(response.custom_metadata or {}), **metadata}


def text_of(parts: Iterable[types.Part]) -> str:
    """What an agent said, without its reasoning."""
    return "".join([part.text for part in parts if part.text and not part.thought])


def reasoning_of(parts: Iterable[types.Part]) -> str:
    return "".join([part.text for part in parts if part.text and part.thought])


def with_text(parts: Sequence[types.Part], text: str) -> list[types.Part]:
    """The parts with `text` in place of what they said or spoke. The text's signature is kept."""
    said = [part for part in parts if part.text and not part.thought]
    thoughts = [part for part in parts if part.thought]
    others = [part for part in parts if not (part.text or part.thought or _is_audio(part))]
    signature = next((part.thought_signature for part in said if part.thought_signature), None)
    new = [types.Part(text=text, thought_signature=signature)] if text else []
    return thoughts + new + others


def _is_audio(part: types.Part) -> bool:
    return _media_type(part).startswith("audio/")


def is_silent_media(part: types.Part) -> bool:
    """Whether the part is an image or a file that the agent shows, and not speech or a thought."""
    return bool(part.inline_data or part.file_data) and not (part.thought or _is_audio(part))


def is_tool_step(part: types.Part) -> bool:
    return bool(part.function_call or part.function_response)


def is_reasoning(part: types.Part) -> bool:
    """ADK marks as a thought all that a remote agent sends while it works, even a tool step."""
    return bool(part.thought) and not is_tool_step(part)


def without_reasoning(content: types.Content) -> types.Content:
    parts = [part for part in content.parts or () if not is_reasoning(part)]
    return types.Content(role=content.role, parts=parts)


def content_of(message: Message) -> types.Content:
    role = "user" if message.role == "user" else "model"
    return types.Content(role=role, parts=[types.Part(text=message.content)])


def user_message(parts: Iterable[types.Part]) -> Message | None:
    """None if the parts only answer calls. A client's text counts even if marked as a thought."""
    own = [part for part in parts if not part.function_response]
    if not own:
        return None
    texts = [part.text for part in own if part.text is not None]
    return Message("user", "\n".join(texts), tuple(_media_type(p) for p in own if p.text is None))


def _media_type(part: types.Part) -> str:
    media = part.inline_data or part.file_data
    return (media and media.mime_type) or "application/octet-stream"


def is_user_message(event: Event) -> bool:
    return event.author == "user" and any(not p.function_response for p in parts_of(event))


def is_last_output(event: Event) -> bool:
    """Whether the event holds the output of a whole workflow, and not only that of a node."""
    paths = event.node_info.output_for or ()
    return event.output is not None and any("/" not in path for path in paths)


def tool_call(call: types.FunctionCall) -> ToolCall:
    return read_call(call.name or "", call.args, call.id)


def call_to_confirm(request: types.FunctionCall) -> ToolCall:
    """The call that one of ADK's confirmation requests is about."""
    original = (request.args or {})["originalFunctionCall"]
    return tool_call(types.FunctionCall.model_validate(original))


def tool_output(answer: types.FunctionResponse, metadata: object = None) -> ToolOutput:
    value: Any = answer.response
    if value and value.keys() == {"result"}:  # The inverse of `as_response`.
        value = value["result"]
    media = answer.parts or ()
    return ToolOutput(answer.id or "", value, answer.name or "", media=media, metadata=metadata)


def as_response(result: Any) -> dict[str, Any]:
    """A tool's result as ADK stores it."""
    return result if isinstance(result, dict) else {"result": result}


def result_part(output: ToolOutput) -> types.Part:
    response = as_response(output.value)
    answer = types.FunctionResponse(id=output.call_id, name=output.name, response=response)
    return types.Part(function_response=answer)


def interrupted(calls: Iterable[ToolCall]) -> list[types.Part]:
    """For each call, the result that says that its outcome is unknown."""
    return [result_part(notice) for (notice,) in TRANSLATOR.open_calls(calls).values()]
