"""OpenAI chat completions, with two things that compatible servers add.

One is the steps of hosted tools, in Groq's form. The other is a conversation that the server keeps.
"""

import base64
import json
import time
from collections.abc import Iterator

from chatomon.conformance.server import wire
from chatomon.conformance.server.reply import HostedStep, Reply, fragments, words
from chatomon.conformance.server.request import (
    Attachment,
    Json,
    Message,
    Request,
    ToolCall,
    ToolResult,
)

STREAM_TYPE = wire.SERVER_SENT_EVENTS
STOPS = {
    "end": "stop",
    "tool_calls": "tool_calls",
    "max_tokens": "length",
    "stop_sequence": "stop",
    "context_window": "length",
    "refusal": "stop",
    "content_filter": "content_filter",
    "blocked_prompt": wire.HTTP_400,
    "missing": None,
}
EXTRAS = ("audio", "citations", "hosted_step", "logprobs")

error = wire.openai_error


def read(path: str, body: Json, raw: str) -> Request:
    items = body["messages"]
    return Request(
        protocol="chat",
        path=path,
        body=body,
        raw=raw,
        response_id=wire.new_id("chatcmpl"),
        messages=tuple(_message(item) for item in items if not wire.is_system(item)),
        **wire.system_and_prefix(items, body.get("tools")),
        previous_response_id=body.get("previous_response_id"),
        conversation=body.get("conversation") or body.get("conversation_id"),
        response_schema=wire.openai_schema(body.get("response_format")),
        **wire.openai_settings(body, "max_completion_tokens", "max_tokens"),
    )


def objections(request: Request) -> Iterator[str]:
    if request.tool_required and not request.tools:
        yield "tool_choice forces a tool that is not declared"


def whole(request: Request, reply: Reply) -> Json:
    text = reply.whole_text
    message: Json = {"role": "assistant", "content": text, "refusal": None}
    if reply.reasoning:
        message["reasoning_content"] = reply.reasoning
    if reply.tool_calls:
        message["content"] = text or None
        message["tool_calls"] = [_call(call, call.arguments_json) for call in reply.tool_calls]
    if reply.stop == "refusal":
        message |= {"content": None, "refusal": text}
    if reply.audio:
        message |= {"content": None, "audio": _audio(reply) | {"transcript": text}}
    if reply.citations:
        message["annotations"] = _annotations(reply)
    if reply.hosted_step:
        message["executed_tools"] = [_executed_tool(reply.hosted_step)]
    choice = {"index": 0, "message": message, "finish_reason": STOPS[reply.stop_reason]}
    choice |= _logprobs(reply, *reply.text_chunks)
    return _envelope(request, "chat.completion") | {"choices": [choice], "usage": _usage(reply)}


def stream(request: Request, reply: Reply) -> Iterator[str]:
    envelope = _envelope(request, "chat.completion.chunk")

    def delta(
        finish_reason: str | None = None, tokens: Json | None = None, **fields: object
    ) -> str:
        choice = {"index": 0, "delta": fields, "finish_reason": finish_reason, **(tokens or {})}
        return wire.event(envelope | {"choices": [choice]})

    yield delta(
        role="assistant", content=None if reply.tool_calls or reply.stop == "refusal" else ""
    )
    for word in words(reply.reasoning):
        yield from (wire.CHUNK, delta(reasoning_content=word))
    if reply.hosted_step:
        yield from (wire.CHUNK, delta(executed_tools=[_executed_tool(reply.hosted_step)]))
    for text in reply.text_chunks:
        yield from (wire.CHUNK, delta(None, _logprobs(reply, text), **_text_delta(reply, text)))
    if reply.audio:
        yield from (wire.CHUNK, delta(audio=_audio(reply)))
    if reply.citations:
        yield delta(annotations=_annotations(reply))
    for index, call in enumerate(reply.tool_calls):
        yield from (wire.CHUNK, delta(tool_calls=[{"index": index, **_call(call, "")}]))
        for fragment in fragments(call.arguments_json):
            more = {"index": index, "function": {"arguments": fragment}}
            yield from (wire.CHUNK, delta(tool_calls=[more]))
    if reply.stop == "missing":
        return
    yield delta(STOPS[reply.stop_reason])
    if (request.body.get("stream_options") or {}).get("include_usage"):
        yield wire.event(envelope | {"choices": [], "usage": _usage(reply)})
    yield "data: [DONE]\n\n"


def _message(item: Json) -> Message:
    text, attachments = wire.openai_content(item.get("content"))
    if item["role"] == "tool":
        result = ToolResult(text, item["tool_call_id"])
        return Message("tool", tool_result=result, attachments=attachments)
    calls = tuple(
        ToolCall.parse(call["function"]["name"], call["function"]["arguments"], call["id"])
        for call in item.get("tool_calls") or ()
    )
    reasoning = item.get("reasoning_content") or item.get("reasoning") or ""
    text += item.get("refusal") or ""
    if audio := item.get("audio"):
        attachments += (Attachment(None, audio["id"]),)
    return Message(item["role"], text, calls, attachments=attachments, reasoning=reasoning)


def _envelope(request: Request, kind: str) -> Json:
    return {
        "id": request.response_id,
        "object": kind,
        "created": int(time.time()),
        "model": request.model,
    }


def _call(call: ToolCall, arguments: str) -> Json:
    function = {"name": call.name, "arguments": arguments}
    return {"id": call.id or wire.new_id("call"), "type": "function", "function": function}


def _text_delta(reply: Reply, text: str) -> Json:
    if reply.audio:
        return {"audio": {"transcript": text}}
    return {"refusal" if reply.stop == "refusal" else "content": text}


def _audio(reply: Reply) -> Json:
    data = base64.b64encode(reply.audio).decode()
    return {"id": wire.new_id("audio"), "data": data, "expires_at": int(time.time()) + 3600}


def _annotations(reply: Reply) -> list[Json]:
    return [{"type": "url_citation", "url_citation": c} for c in wire.openai_citations(reply)]


def _executed_tool(step: HostedStep) -> Json:
    arguments = json.dumps({"query": step.input})
    return {"index": 0, "type": "search", "arguments": arguments, "output": step.output}


def _logprobs(reply: Reply, *texts: str) -> Json:
    return {"logprobs": {"content": wire.openai_logprobs(texts)}} if reply.logprobs else {}


def _usage(reply: Reply) -> Json:
    return {
        "prompt_tokens": reply.input_tokens,
        "prompt_tokens_details": {"cached_tokens": reply.cache_read_tokens},
        "completion_tokens": reply.output_tokens,
        "total_tokens": reply.input_tokens + reply.output_tokens,
    }
