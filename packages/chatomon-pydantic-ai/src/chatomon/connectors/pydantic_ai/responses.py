"""Translation between a model's response and the core's drafts and replies."""

from collections.abc import Collection, Iterator, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

from pydantic_ai.messages import (
    Citation,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    ModelResponsePart,
    NativeToolCallPart,
    NativeToolReturnPart,
    SpeechPart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    UserPromptPart,
)
from pydantic_ai.usage import RequestUsage

from chatomon.engine import Reply, read_call, to_text
from chatomon.schemas import Draft, Message, ToolCall, Usage

SpokenPart = TextPart | SpeechPart
_HostedToolPart = NativeToolCallPart | NativeToolReturnPart

_DETAILS_WITHOUT_TEXT = frozenset(
    {"finish_reason", "timestamp", "completed_at", "service_tier", "traffic_type", "speed", "phase"}
    | {"container_id", "conversation_id", "downstream_provider", "thought_signature"}
)
"""The keys of `provider_details` that are known to repeat nothing of a reply."""
_USAGE_DETAIL = "details."


def write_message(message: Message) -> ModelMessage:
    if message.role == "user":
        return ModelRequest([UserPromptPart(message.content)])
    return ModelResponse([TextPart(message.content)])


def read_tool_call(part: ToolCallPart) -> ToolCall:
    return read_call(part.tool_name, part.args, part.tool_call_id)


def reply_text(response: ModelResponse, output_tools: Collection[str] = ()) -> str:
    """The text of the response, or the JSON that it passes to an output tool."""
    text = ""
    for part in response.parts:
        if isinstance(part, SpokenPart):
            text += part.content
        elif isinstance(part, ToolCallPart) and part.tool_name in output_tools:
            return to_text(part.args or {})
    return text


def with_reply_text(
    response: ModelResponse, text: str, output_tools: Collection[str]
) -> ModelResponse:
    """A copy of a stored response, in which `text` replaces what `reply_text` read."""
    draft = read_draft(response, output_tools)
    text, output = (text, None) if draft.output is None else ("", text)
    return write_reply(Reply(text, draft.calls, output, draft.usage, draft), tuple(output_tools))


def read_draft(response: ModelResponse, output_tools: Collection[str] = ()) -> Draft:
    calls = response.tool_calls
    outputs = [to_text(call.args or {}) for call in calls if call.tool_name in output_tools]
    refused, text = response.finish_reason == "content_filter", reply_text(response)
    thinking = [part for part in response.parts if isinstance(part, ThinkingPart)]
    return Draft(
        text or ((response.provider_details or {}).get("refusal", "") if refused else ""),
        tuple(read_tool_call(call) for call in calls if call.tool_name not in output_tools),
        outputs[0] if outputs else None,
        truncated=response.finish_reason == "length" or response.state == "incomplete",
        usage=_read_usage(response.usage),
        native=response,
        reasoning="\n".join(text for part in thinking for text in _texts_of_thinking(part)),
        extras=_read_extras(response),
        refused=refused,
        hosted_tools=hosted_tools(response),
        cites=bool(citations_in(response)),
    )


def hosted_tools(response: ModelResponse) -> tuple[str, ...]:
    return tuple([part.tool_name for part in response.parts if isinstance(part, _HostedToolPart)])


def _texts_of_thinking(part: ThinkingPart) -> list[str]:
    return [*filter(None, [part.content]), *(part.provider_details or {}).get("raw_content", ())]


def citations_in(response: ModelResponse) -> list[Citation]:
    """The citations of the joined text. Only the first part's anchors point into that text."""
    texts = (part for part in response.parts if isinstance(part, TextPart))
    return [
        replace(citation, anchor=None) if position else citation
        for position, part in enumerate(texts)
        for citation in part.citations or ()
    ]


def _read_extras(response: ModelResponse) -> dict[str, list[Any]] | None:
    """What comes with the text and can repeat it. Log probabilities go only if the text changes."""
    texts = [part for part in response.parts if isinstance(part, TextPart)]
    hosted = [part for part in response.parts if isinstance(part, _HostedToolPart)]
    extras: dict[str, list[Any]] = {
        "citations": [replace(citation, anchor=None) for citation in citations_in(response)],
        "hosted": [p.args if isinstance(p, NativeToolCallPart) else p.content for p in hosted],
        "details": [
            value
            for details in (response.provider_details, *(part.provider_details for part in texts))
            for key, value in (details or {}).items()
            if not (_is_without_text(key, value) or key == "logprobs")
        ],
    }
    return extras if any(extras.values()) else None


def _is_without_text(key: str, value: Any) -> bool:
    return key in _DETAILS_WITHOUT_TEXT or isinstance(value, int | float | None)


def _safe_details(details: dict[str, Any] | None) -> dict[str, Any] | None:
    return {key: v for key, v in (details or {}).items() if _is_without_text(key, v)} or None


def write_reply(reply: Reply, output_tools: Sequence[str]) -> ModelResponse:
    """The one response that stands for all drafts, with the tokens of all of them."""
    draft = reply.draft
    if draft is None:
        typed = reply.output is not None
        part = ToolCallPart(output_tools[0], reply.output) if typed else TextPart(reply.text)
        usage, metadata = _write_usage(reply.usage), dict(reply.metadata)
        return ModelResponse([part], usage=usage, finish_reason="stop", metadata=metadata)
    response: ModelResponse = copy(draft.native)
    parts = list(_write_parts(reply, draft, output_tools))
    metadata = {k: v for k, v in (response.metadata or {}).items() if k != Reply.OUTCOME_KEY}
    response.metadata = {**metadata, **reply.metadata} or None
    if reply.usage is not draft.usage:
        response.usage = _write_usage(reply.usage)
    if reply.edited or parts != list(response.parts):
        if _count_thinking(parts) < _count_thinking(response.parts):
            parts = list(map(_without_id, parts))  # OpenAI rejects an id without its reasoning.
        response.parts = parts
        if response.state != "suspended":  # By its id, a provider could bring the draft back.
            response.provider_response_id = None
            response.provider_details = _safe_details(response.provider_details)
    return response


def _write_parts(
    reply: Reply, draft: Draft, output_tools: Collection[str]
) -> Iterator[ModelResponsePart]:
    """A part that has changed loses its id, by which the provider would replay the old one."""
    parts, extras = draft.native.parts, reply.extras or {}
    reworded = reply.text != draft.text or reply.extras is not draft.extras
    keeps_hosted = reply.has_kept("hosted")
    citations = [each for each in extras.get("citations", ()) if isinstance(each, Citation)]
    text, output = reply.text, reply.output
    calls = zip(draft.calls, reply.calls, strict=False)
    for part in parts:
        if isinstance(part, SpokenPart) and reworded:
            if text:
                details = _safe_details(part.provider_details)
                new = TextPart(text, provider_name=part.provider_name, provider_details=details)
                yield replace(new, citations=citations) if citations else new
            text = ""
        elif isinstance(part, ToolCallPart) and part.tool_name in output_tools:
            if output is not None:  # Only the first call of an output tool was checked.
                yield part if output == draft.output else replace(part, args=output, id=None)
            output = None
        elif isinstance(part, ToolCallPart):
            if pair := next(calls, None):
                asked, passed = pair
                yield part if asked == passed else replace(part, args={**passed.arguments}, id=None)
        elif isinstance(part, ThinkingPart):
            yield from [part] * (reply.reasoning and keeps_hosted)
        elif keeps_hosted or not isinstance(part, _HostedToolPart):
            yield part
    if text and not any(isinstance(part, SpokenPart) for part in parts):
        yield TextPart(text)  # An orbital has given a text to a draft that had none.


def _count_thinking(parts: Sequence[ModelResponsePart]) -> int:
    return sum(isinstance(part, ThinkingPart) for part in parts)


def _without_id(part: ModelResponsePart) -> ModelResponsePart:
    return replace(part, id=None) if isinstance(part, TextPart | ToolCallPart) else part


def _read_usage(usage: RequestUsage) -> Usage:
    finer = {name: count for name, count in vars(usage).items() if count and type(count) is int}
    tokens = finer.pop("input_tokens", 0), finer.pop("output_tokens", 0)
    finer.update((_USAGE_DETAIL + name, count) for name, count in usage.details.items() if count)
    return Usage(*tokens, finer)


def _write_usage(usage: Usage) -> RequestUsage:
    native = RequestUsage(input_tokens=usage.input_tokens, output_tokens=usage.output_tokens)
    for name, count in usage.details.items():
        if name.startswith(_USAGE_DETAIL):
            native.details[name.removeprefix(_USAGE_DETAIL)] = count
        else:
            setattr(native, name, count)
    return native
