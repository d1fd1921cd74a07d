"""What a wire protocol supplies, and the pieces that the protocols share."""

import json
import uuid
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any, Protocol

from chatomon.conformance.server.comparing import Prefix
from chatomon.conformance.server.reply import Reply
from chatomon.conformance.server.request import Attachment, Json, Request

CHUNK = ""
"""Among a stream's events, marks where a chunk begins: a place to pause, wait or break."""

SERVER_SENT_EVENTS = "text/event-stream"
HTTP_400 = "http_400"
"""In place of a stop reason: the protocol answers with `FILTERED_PROMPT`."""
FILTERED_PROMPT = {
    "error": {
        "message": "The prompt triggered the content management policy.",
        "type": None,
        "param": "prompt",
        "code": "content_filter",
        "status": 400,
        "innererror": {
            "code": "ResponsibleAIPolicyViolation",
            "content_filter_result": {"violence": {"filtered": True, "severity": "high"}},
        },
    }
}

SAMPLING = (
    "temperature",
    "top_p",
    "top_k",
    "seed",
    "stop",
    "presence_penalty",
    "frequency_penalty",
)


class Wire(Protocol):
    """A module that translates one protocol."""

    @property
    def STREAM_TYPE(self) -> str: ...
    @property
    def STOPS(self) -> Mapping[str, str | None]:
        """The protocol's word for each `Reply.stop_reason` that it has."""

    @property
    def EXTRAS(self) -> Sequence[str]:
        """The optional fields of a `Reply` that the protocol can carry, such as `audio`."""

    def read(self, path: str, body: Json, raw: str) -> Request: ...
    def objections(self, request: Request) -> Iterator[str]: ...
    def whole(self, request: Request, reply: Reply) -> Json: ...
    def stream(self, request: Request, reply: Reply) -> Iterator[str | bytes]: ...
    def error(self, status: int, message: str) -> Json: ...


def event(data: Json) -> str:
    return f"data: {json.dumps(data)}\n\n"


def new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex}"


def is_system(item: Json) -> bool:
    return item.get("role") in ("system", "developer")


def system_and_prefix(items: list[Json], tools: Sequence[Json] | None) -> dict[str, Any]:
    """The fields of a Request for a protocol that has its system text among the messages."""
    leading = len(list(takewhile(is_system, items)))
    texts = [openai_content(item.get("content"))[0] for item in items if is_system(item)]
    entries = [entry for item in items[leading:] for entry in _prefix_entries(item)]
    return {
        "instructions": "\n\n".join(texts),
        "late_instructions": "\n\n".join(texts[leading:]),
        "prefix": Prefix(texts[:leading], tools or [], entries),
    }


def _prefix_entries(item: Json) -> Iterator[Json]:
    if item.get("type") == "reasoning":
        return
    content = item.get("content") or []
    for part in [{"text": content}] if isinstance(content, str) else content:
        yield {"role": item["role"], "part": part.get("text", part)}
    if item.get("tool_calls") or item.get("role") in (None, "tool"):
        left_out = ("content", "reasoning", "reasoning_content", "thinking")
        yield {name: value for name, value in item.items() if name not in left_out}


def openai_logprobs(texts: Sequence[str]) -> list[Json]:
    return [{"token": text, "logprob": -0.5, "bytes": [], "top_logprobs": []} for text in texts]


def openai_citations(reply: Reply) -> list[Json]:
    span = {"start_index": 0, "end_index": len(reply.whole_text)}
    return [{"url": citation.url, "title": citation.title, **span} for citation in reply.citations]


def openai_error(status: int, message: str) -> Json:
    kind = "server_error" if status >= 500 else "invalid_request_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": None}}


def openai_content(content: str | list[Json] | None) -> tuple[str, tuple[Attachment, ...]]:
    """The text and the attachments of a message."""
    if not isinstance(content, list):
        return content or "", ()
    text, attachments = "", []
    for part in content:
        if "text" in part or "refusal" in part:
            text += part.get("text") or part.get("refusal") or ""
        else:
            attachments.append(_attachment(_unnested(part)))
    return text, tuple(attachments)


def openai_settings(body: Json, *limit_fields: str) -> dict[str, Any]:
    """The fields of a Request that both OpenAI protocols spell alike."""
    limit = next((name for name in limit_fields if body.get(name) is not None), None)
    choice = body.get("tool_choice") or "auto"
    tools = declared = body.get("tools") or []
    if isinstance(choice, dict):  # One named tool, or a list of allowed ones.
        choice = _unnested(choice)
        allowed = {_tool_name(tool) for tool in choice.get("tools", [choice])}
        tools = [tool for tool in tools if _tool_name(tool) in allowed]
        choice = choice.get("mode", "required")
    return {
        "model": body.get("model", ""),
        "streamed": bool(body.get("stream")),
        "declared_tools": tuple(map(_tool_name, declared)),
        "tool_schemas": {
            _tool_name(tool): _unnested(tool).get("parameters") or {}
            for tool in tools
            if choice != "none"
        },
        "tool_required": choice == "required",
        "max_tokens": body[limit] if limit else None,
        "max_tokens_field": limit,
        "sampling": {name: body[name] for name in SAMPLING if body.get(name) is not None},
        "store": body.get("store"),
    }


def openai_schema(response_format: Json | None) -> Json | None:
    return _unnested(response_format).get("schema") if response_format else None


def _unnested(item: Json) -> Json:
    """Chat completions nests an item's fields under its type; Responses mostly does not."""
    nested = item.get(item["type"])
    return nested if isinstance(nested, dict) else item


def _tool_name(tool: Json) -> str:
    fields = _unnested(tool) if "type" in tool else tool
    return str(fields.get("name") or tool["type"])


def _attachment(fields: Json) -> Attachment:
    if "format" in fields and "data" in fields:
        return Attachment(f"audio/{fields['format']}", fields["data"])
    sources = ("url", "image_url", "file_data", "file_url", "file_id")
    source = next((fields[name] for name in sources if fields.get(name)), None)
    if source is None:
        raise ValueError(f"a content part has neither text nor data, only {sorted(fields)}")
    return Attachment.from_url(source)
