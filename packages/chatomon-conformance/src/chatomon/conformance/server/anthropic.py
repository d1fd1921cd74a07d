"""Anthropic's Messages API."""

import json
import re
from collections.abc import Iterator

from chatomon.conformance.server import blocks, claude, thinking, wire
from chatomon.conformance.server.reply import Reply, fragments, words
from chatomon.conformance.server.request import Json, Request

STREAM_TYPE = wire.SERVER_SENT_EVENTS
STOPS = {
    "end": "end_turn",
    "tool_calls": "tool_use",
    "max_tokens": "max_tokens",
    "stop_sequence": "stop_sequence",
    "context_window": "model_context_window_exceeded",
    "refusal": "refusal",
    "content_filter": "refusal",
    "blocked_prompt": "refusal",
    "malformed": "schema_enforcement_failed",
    "pause": "pause_turn",
    "missing": None,
}
EXTRAS = ("citations", "hosted_step", "redacted_reasoning")

_ERRORS = {400: "invalid_request_error", 429: "rate_limit_error", 529: "overloaded_error"}
_BINDING_BETA = "thinking-binding-controls"


def read(path: str, body: Json, raw: str) -> Request:
    thread = body.get("thread")
    return Request(
        protocol="anthropic",
        path=path,
        body=body,
        raw=raw,
        response_id=wire.new_id("msg"),
        streamed=bool(body.get("stream")),
        max_tokens_field="max_tokens" if "max_tokens" in body else None,
        store=True if thread else None,
        previous_response_id=thread.get("previous_message_id") if thread else None,
        **blocks.request_fields(body),
    )


def objections(request: Request) -> Iterator[str]:
    body = request.body
    if request.max_tokens is None:
        yield "max_tokens: Field required"
    betas = request.headers.get("anthropic-beta", "")
    if "block_binding" in (body.get("thinking") or {}) and _BINDING_BETA not in betas:
        yield "thinking.block_binding: Extra inputs are not permitted"
    if request.continues and ("system" in body or "tools" in body):
        yield "a thread keeps its system text and tools: they cannot be sent again"
    for message in request.messages:
        for call in message.tool_calls:
            if not re.fullmatch(r"[a-zA-Z0-9_-]+", call.id or ""):
                yield f"the tool_use id {call.id!r} has a character that is not allowed"
    yield from claude.objections(body)


def whole(request: Request, reply: Reply) -> Json:
    reason = STOPS[reply.stop_reason]
    refusal = {"type": "refusal", "category": "general_harms", "explanation": None}
    return {
        "id": request.response_id,
        "type": "message",
        "role": "assistant",
        "model": request.model,
        "content": list(_content(request, reply)),
        "stop_reason": reason,
        "stop_details": refusal if reason == "refusal" else None,
        "stop_sequence": request.sampling["stop"][0] if reason == "stop_sequence" else None,
        "usage": {
            "input_tokens": reply.uncached_tokens,
            "cache_read_input_tokens": reply.cache_read_tokens,
            "cache_creation_input_tokens": reply.cache_write_tokens,
            "output_tokens": reply.output_tokens,
        },
    }


def stream(request: Request, reply: Reply) -> Iterator[str]:
    message = whole(request, reply)
    ending = {name: message[name] for name in ("stop_reason", "stop_details", "stop_sequence")}
    begun = {"content": [], "usage": message["usage"] | {"output_tokens": 1}}
    yield _event("message_start", message=message | dict.fromkeys(ending) | begun)
    yield _event("ping")
    for index, block in enumerate(message["content"]):
        start, deltas = _streamed(block, reply)
        yield _event("content_block_start", index=index, content_block=block | start)
        for delta in deltas:
            if delta["type"] not in ("signature_delta", "citations_delta"):
                yield wire.CHUNK
            yield _event("content_block_delta", index=index, delta=delta)
        yield _event("content_block_stop", index=index)
    if reply.stop != "missing":
        yield _event("message_delta", delta=ending, usage=message["usage"])
        yield _event("message_stop")


def error(status: int, message: str) -> Json:
    kind = _ERRORS.get(status, "api_error")
    return {"type": "error", "error": {"type": kind, "message": message}}


def _event(kind: str, **fields: object) -> str:
    return f"event: {kind}\n{wire.event({'type': kind, **fields})}"


def _content(request: Request, reply: Reply) -> Iterator[Json]:
    yield from thinking.signed_blocks(
        request.body, reply.reasoning, redacted=reply.redacted_reasoning
    )
    if step := reply.hosted_step:
        id, query = wire.new_id("srvtoolu"), {"query": step.input}
        page = {"type": "web_search_result", "url": "https://example.org/", "title": step.output}
        page["encrypted_content"] = wire.new_id("sealed")
        yield {"type": "server_tool_use", "id": id, "name": "web_search", "input": query}
        yield {"type": "web_search_tool_result", "tool_use_id": id, "content": [page]}
    if reply.whole_text:
        citations = [
            {
                "type": "web_search_result_location",
                "url": citation.url,
                "title": citation.title,
                "cited_text": citation.quote,
                "encrypted_index": wire.new_id("sealed"),
            }
            for citation in reply.citations
        ]
        yield {"type": "text", "text": reply.whole_text, "citations": citations or None}
    for call in reply.tool_calls:
        id = call.id or wire.new_id("toolu")
        yield {"type": "tool_use", "id": id, "name": call.name, "input": call.arguments_object}


def _streamed(block: Json, reply: Reply) -> tuple[Json, list[Json]]:
    """The fields that a block starts with, and the deltas that fill them."""
    match block["type"]:
        case "thinking":
            return {"thinking": "", "signature": ""}, [
                *({"type": "thinking_delta", "thinking": word} for word in words(reply.reasoning)),
                {"type": "signature_delta", "signature": block["signature"]},
            ]
        case "text":
            citations = block["citations"] or ()
            return {"text": "", "citations": [] if citations else None}, [
                *({"type": "citations_delta", "citation": citation} for citation in citations),
                *({"type": "text_delta", "text": text} for text in reply.text_chunks),
            ]
        case "tool_use" | "server_tool_use":
            pieces = fragments(json.dumps(block["input"]))
            return {"input": {}}, [{"type": "input_json_delta", "partial_json": p} for p in pieces]
    return {}, []
