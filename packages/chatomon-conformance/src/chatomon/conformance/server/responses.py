"""OpenAI Responses, which Foundry speaks too."""

import json
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import count

from chatomon.conformance.server import wire
from chatomon.conformance.server.reply import Reply, fragments, words
from chatomon.conformance.server.request import Json, Message, Request, ToolCall, ToolResult

STREAM_TYPE = wire.SERVER_SENT_EVENTS
STOPS = {  # The reason why a response is incomplete.
    "end": None,
    "tool_calls": None,
    "refusal": None,
    "max_tokens": "max_output_tokens",
    "context_window": "max_output_tokens",
    "content_filter": "content_filter",
    "blocked_prompt": wire.HTTP_400,
    "missing": None,
}
EXTRAS = ("citations", "hosted_step", "logprobs")

error = wire.openai_error
_Event = tuple[str, Json]


def read(path: str, body: Json, raw: str) -> Request:
    items = body.get("input") or []
    if isinstance(items, str):
        items = [{"role": "user", "content": items}]
    if body.get("instructions"):
        items = [{"role": "system", "content": body["instructions"]}, *items]
    messages: list[Message] = []
    for item in items:
        if not wire.is_system(item):
            _add(messages, _message(item))
    conversation = body.get("conversation")
    return Request(
        protocol="responses",
        path=path,
        body=body,
        raw=raw,
        response_id=wire.new_id("resp"),
        messages=tuple(messages),
        response_schema=wire.openai_schema((body.get("text") or {}).get("format")),
        previous_response_id=body.get("previous_response_id"),
        conversation=conversation["id"] if isinstance(conversation, dict) else conversation,
        **wire.system_and_prefix(items, body.get("tools")),
        **wire.openai_settings(body, "max_output_tokens"),
    )


def objections(request: Request) -> Iterator[str]:
    if request.body.get("agent_reference") and request.body.get("instructions"):
        yield "instructions are not allowed beside agent_reference"
    if request.previous_response_id and request.conversation:
        yield "previous_response_id is not allowed beside conversation"


def whole(request: Request, reply: Reply) -> Json:
    reason = STOPS[reply.stop_reason]
    return {
        "id": request.response_id,
        "object": "response",
        "created_at": int(time.time()),
        "model": request.model or "scripted",
        "status": _status(reply),
        "error": None,
        "incomplete_details": {"reason": reason} if reason else None,
        "output": list(_output(reply)),
        "parallel_tool_calls": True,
        "tool_choice": request.body.get("tool_choice", "auto"),
        "tools": request.body.get("tools", []),
        "text": request.body.get("text", {"format": {"type": "text"}}),
        "metadata": {},
        "store": request.store is not False,
        "previous_response_id": request.previous_response_id,
        "conversation": {"id": request.conversation} if request.conversation else None,
        "usage": {
            "input_tokens": reply.input_tokens,
            "input_tokens_details": {
                "cached_tokens": reply.cache_read_tokens,
                "cache_write_tokens": reply.cache_write_tokens,
            },
            "output_tokens": reply.output_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": reply.input_tokens + reply.output_tokens,
        },
    }


def stream(request: Request, reply: Reply) -> Iterator[str]:
    numbers = count()
    for kind, fields in _events(whole(request, reply), reply):
        if kind.endswith(".delta"):
            yield wire.CHUNK
        data = {"type": f"response.{kind}", "sequence_number": next(numbers), **fields}
        yield f"event: response.{kind}\n{wire.event(data)}"


def new_conversation() -> Json:
    created = int(time.time())
    return {"id": wire.new_id("conv"), "object": "conversation", "created_at": created}


def _message(item: Json) -> Message:
    match item.get("type", "message"):
        case "message":
            text, attachments = wire.openai_content(item["content"])
            return Message(item["role"], text, attachments=attachments)
        case "reasoning":
            parts = [*(item.get("summary") or ()), *(item.get("content") or ())]
            return Message("assistant", reasoning="".join(part["text"] for part in parts))
        case "function_call":
            call = ToolCall.parse(item["name"], item["arguments"], item["call_id"])
            return Message("assistant", tool_calls=(call,))
        case "function_call_output":
            text, attachments = wire.openai_content(item["output"])
            result = ToolResult(text, item["call_id"])
            return Message("tool", tool_result=result, attachments=attachments)
        case "mcp_call":
            return Message("assistant")
        case kind:
            raise ValueError(f"input items of type {kind!r} are not supported")


def _add(messages: list[Message], new: Message) -> None:
    """Join the items of one response (reasoning, text, calls) into one message."""
    last = messages[-1] if messages else None
    if last and last.role == new.role == "assistant" and not (last.text and not new.tool_calls):
        messages[-1] = replace(
            last,
            text=last.text + new.text,
            tool_calls=last.tool_calls + new.tool_calls,
            reasoning=last.reasoning + new.reasoning,
        )
    else:
        messages.append(new)


def _status(reply: Reply) -> str:
    if reply.stop == "missing":
        return "in_progress"
    return "incomplete" if STOPS[reply.stop_reason] else "completed"


def _text_part(reply: Reply) -> Json:
    if reply.stop == "refusal":
        return {"type": "refusal", "refusal": reply.whole_text}
    return {
        "type": "output_text",
        "text": reply.whole_text,
        "annotations": [{"type": "url_citation", **c} for c in wire.openai_citations(reply)],
        "logprobs": wire.openai_logprobs(reply.text_chunks if reply.logprobs else ()),
    }


def _output(reply: Reply) -> Iterator[Json]:
    if reply.reasoning:
        yield {
            "type": "reasoning",
            "id": wire.new_id("rs"),
            "summary": [{"type": "summary_text", "text": reply.reasoning}],
            "encrypted_content": wire.new_id("sealed"),
        }
    if step := reply.hosted_step:
        yield {
            "type": "mcp_call",
            "id": wire.new_id("mcp"),
            "server_label": "library",
            "name": "search",
            "arguments": json.dumps({"query": step.input}),
            "output": step.output,
            "status": "completed",
        }
    if reply.whole_text or not (reply.reasoning or reply.tool_calls or step):
        yield {
            "type": "message",
            "id": wire.new_id("msg"),
            "role": "assistant",
            "status": _status(reply),
            "content": [_text_part(reply)],
        }
    for call in reply.tool_calls:
        yield {
            "type": "function_call",
            "id": wire.new_id("fc"),
            "call_id": call.id or wire.new_id("call"),
            "name": call.name,
            "arguments": call.arguments_json,
            "status": _status(reply),
        }


def _events(response: Json, reply: Reply) -> Iterator[_Event]:
    begun: Json = {"status": "in_progress", "incomplete_details": None, "output": [], "usage": None}
    yield "created", {"response": response | begun}
    yield "in_progress", {"response": response | begun}
    for index, item in enumerate(response["output"]):
        for kind, fields in _ITEM_EVENTS[item["type"]](item, reply):
            owner = {} if "item" in fields else {"item_id": item["id"]}
            yield kind, {"output_index": index, **owner, **fields}
        yield "output_item.done", {"output_index": index, "item": item}
    if reply.stop != "missing":
        yield response["status"], {"response": response}


def _reasoning_events(item: Json, reply: Reply) -> Iterator[_Event]:
    at, part = {"summary_index": 0}, item["summary"][0]
    yield "output_item.added", {"item": item | {"summary": []}}
    yield "reasoning_summary_part.added", {**at, "part": part | {"text": ""}}
    for word in words(reply.reasoning):
        yield "reasoning_summary_text.delta", {**at, "delta": word}
    yield "reasoning_summary_text.done", {**at, "text": reply.reasoning}
    yield "reasoning_summary_part.done", {**at, "part": part}


def _text_events(item: Json, reply: Reply) -> Iterator[_Event]:
    at, part = {"content_index": 0}, item["content"][0]
    yield "output_item.added", {"item": item | {"status": "in_progress", "content": []}}
    if part["type"] == "refusal":
        yield "content_part.added", {**at, "part": part | {"refusal": ""}}
        for text in reply.text_chunks:
            yield "refusal.delta", {**at, "delta": text}
        yield "refusal.done", {**at, "refusal": part["refusal"]}
    else:
        empty: Json = {"text": "", "annotations": [], "logprobs": []}
        yield "content_part.added", {**at, "part": part | empty}
        for index, text in enumerate(reply.text_chunks):
            logprobs = part["logprobs"][index : index + 1]
            yield "output_text.delta", {**at, "delta": text, "logprobs": logprobs}
        for index, annotation in enumerate(part["annotations"]):
            added = {"annotation_index": index, "annotation": annotation}
            yield "output_text.annotation.added", at | added
        yield "output_text.done", {**at, "text": part["text"], "logprobs": part["logprobs"]}
    yield "content_part.done", {**at, "part": part}


def _call_events(item: Json, reply: Reply) -> Iterator[_Event]:
    yield "output_item.added", {"item": item | {"status": "in_progress", "arguments": ""}}
    for fragment in fragments(item["arguments"]):
        yield "function_call_arguments.delta", {"delta": fragment}
    yield "function_call_arguments.done", {"name": item["name"], "arguments": item["arguments"]}


def _hosted_step_events(item: Json, reply: Reply) -> Iterator[_Event]:
    begun = {"status": "in_progress", "arguments": "", "output": None}
    yield "output_item.added", {"item": item | begun}
    yield "mcp_call_arguments.delta", {"delta": item["arguments"]}
    yield "mcp_call_arguments.done", {"arguments": item["arguments"]}
    yield "mcp_call.completed", {}


_ITEM_EVENTS = {
    "mcp_call": _hosted_step_events,
    "reasoning": _reasoning_events,
    "message": _text_events,
    "function_call": _call_events,
}
