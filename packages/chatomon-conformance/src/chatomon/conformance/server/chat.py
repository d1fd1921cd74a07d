"""OpenAI chat completions."""

import time
from collections.abc import Iterator

from chatomon.conformance.server import wire
from chatomon.conformance.server.reply import Reply, fragments, words
from chatomon.conformance.server.request import Json, Message, Request, ToolCall, ToolResult

error = wire.openai_error
_SYSTEM = ("system", "developer")


def read(path: str, body: Json, raw: str) -> Request:
    items = body["messages"]
    return Request(
        protocol="chat",
        path=path,
        body=body,
        raw=raw,
        instructions="\n\n".join(
            wire.openai_content(item["content"])[0] for item in items if item["role"] in _SYSTEM
        ),
        messages=tuple(_message(item) for item in items if item["role"] not in _SYSTEM),
        response_schema=wire.openai_schema(body.get("response_format")),
        **wire.openai_settings(body, "max_completion_tokens", "max_tokens"),
    )


def whole(request: Request, reply: Reply) -> Json:
    text = reply.whole_text
    message: Json = {"role": "assistant", "content": text, "refusal": None}
    if reply.reasoning:
        message["reasoning_content"] = reply.reasoning
    if reply.tool_calls:
        message["content"] = text or None
        message["tool_calls"] = [_call(call, call.arguments_json) for call in reply.tool_calls]
    choice = {"index": 0, "message": message, "finish_reason": _finish_reason(reply)}
    return _envelope(request, "chat.completion") | {"choices": [choice], "usage": _usage(reply)}


def stream(request: Request, reply: Reply) -> Iterator[str]:
    envelope = _envelope(request, "chat.completion.chunk")

    def delta(finish_reason: str | None = None, **fields: object) -> str:
        choice = {"index": 0, "delta": fields, "finish_reason": finish_reason}
        return wire.event(envelope | {"choices": [choice]})

    yield delta(role="assistant", content=None if reply.tool_calls else "")
    for word in words(reply.reasoning):
        yield from (wire.CHUNK, delta(reasoning_content=word))
    for text in reply.text_chunks:
        yield from (wire.CHUNK, delta(content=text))
    for index, call in enumerate(reply.tool_calls):
        yield from (wire.CHUNK, delta(tool_calls=[{"index": index, **_call(call, "")}]))
        for fragment in fragments(call.arguments_json):
            more = {"index": index, "function": {"arguments": fragment}}
            yield from (wire.CHUNK, delta(tool_calls=[more]))
    yield delta(_finish_reason(reply))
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
    return Message(item["role"], text, calls, attachments=attachments, reasoning=reasoning)


def _envelope(request: Request, kind: str) -> Json:
    return {
        "id": wire.new_id("chatcmpl"),
        "object": kind,
        "created": int(time.time()),
        "model": request.model,
    }


def _call(call: ToolCall, arguments: str) -> Json:
    function = {"name": call.name, "arguments": arguments}
    return {"id": call.id or wire.new_id("call"), "type": "function", "function": function}


def _finish_reason(reply: Reply) -> str:
    if reply.truncated:
        return "length"
    return "tool_calls" if reply.tool_calls else "stop"


def _usage(reply: Reply) -> Json:
    return {
        "prompt_tokens": reply.input_tokens,
        "completion_tokens": reply.output_tokens,
        "total_tokens": reply.input_tokens + reply.output_tokens,
    }
