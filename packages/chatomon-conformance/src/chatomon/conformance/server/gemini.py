"""Gemini's generateContent and streamGenerateContent."""

import json
from collections.abc import Iterator, Sequence

from chatomon.conformance.server import wire
from chatomon.conformance.server.reply import Reply, words
from chatomon.conformance.server.request import (
    Attachment,
    Json,
    Message,
    Request,
    ToolCall,
    ToolResult,
)

_SAMPLING = {
    "temperature": "temperature",
    "topP": "top_p",
    "topK": "top_k",
    "seed": "seed",
    "stopSequences": "stop",
    "presencePenalty": "presence_penalty",
    "frequencyPenalty": "frequency_penalty",
}
_STATUSES = {400: "INVALID_ARGUMENT", 429: "RESOURCE_EXHAUSTED", 503: "UNAVAILABLE"}


def read(path: str, body: Json, raw: str) -> Request:
    model, _, method = path.rpartition("/")[2].partition(":")
    fields = _camel(body)
    config = _camel(fields.get("generationConfig"))
    calling = _camel(_camel(fields.get("toolConfig")).get("functionCallingConfig"))
    system = _camel(fields.get("systemInstruction")).get("parts", ())
    return Request(
        protocol="gemini",
        path=path,
        body=body,
        raw=raw,
        model=model,
        streamed=method == "streamGenerateContent",
        instructions="\n\n".join(part["text"] for part in system),
        messages=tuple(message for item in fields["contents"] for message in _messages(item)),
        tool_schemas=_tool_schemas(fields.get("tools") or (), calling),
        tool_required=calling.get("mode") == "ANY",
        response_schema=config.get("responseJsonSchema") or config.get("responseSchema"),
        max_tokens=config.get("maxOutputTokens"),
        max_tokens_field="maxOutputTokens" if "maxOutputTokens" in config else None,
        sampling={ours: config[theirs] for theirs, ours in _SAMPLING.items() if theirs in config},
    )


def whole(request: Request, reply: Reply) -> Json:
    parts = _parts([reply.reasoning], [reply.whole_text], reply.tool_calls)
    return _response(request, wire.new_id("resp"), parts, finishing=reply)


def stream(request: Request, reply: Reply) -> Iterator[str]:
    """Gemini sends calls whole and together, and the finish reason with the last chunk."""
    chunks = [[part] for part in _parts(words(reply.reasoning), reply.text_chunks, ())]
    if reply.tool_calls or not chunks:
        chunks.append(_parts((), (), reply.tool_calls))
    response_id = wire.new_id("resp")
    for parts in chunks:
        finishing = reply if parts is chunks[-1] else None
        yield from (wire.CHUNK, wire.event(_response(request, response_id, parts, finishing)))


def error(status: int, message: str) -> Json:
    name = _STATUSES.get(status, "UNKNOWN")
    return {"error": {"code": status, "message": message, "status": name}}


def _camel(fields: Json | None) -> Json:
    """The service takes each field in snake case too, and Google's client mixes the two."""
    return {
        name[0] + name.title().replace("_", "")[1:] if "_" in name else name: value
        for name, value in (fields or {}).items()
    }


def _messages(item: Json) -> Iterator[Message]:
    text, reasoning, calls, attachments, results = "", "", [], [], []
    for part in map(_camel, item.get("parts") or ()):
        if call := part.get("functionCall"):
            calls.append(ToolCall(call["name"], call.get("args") or {}, call.get("id")))
        elif result := part.get("functionResponse"):
            response = json.dumps(result.get("response"), ensure_ascii=False)
            results.append(ToolResult(response, result.get("id"), result["name"]))
        elif blob := _camel(part.get("inlineData") or part.get("fileData")):
            data = blob.get("data") or blob["fileUri"]
            attachments.append(Attachment(blob.get("mimeType"), data))
        elif part.get("thought"):
            reasoning += part.get("text", "")
        else:
            text += part.get("text", "")
    yield from (Message("tool", tool_result=result) for result in results)
    if text or reasoning or calls or attachments or not results:
        yield Message(
            "assistant" if item.get("role") == "model" else "user",
            text,
            tuple(calls),
            attachments=tuple(attachments),
            reasoning=reasoning,
        )


def _tool_schemas(tools: Sequence[Json], calling: Json) -> dict[str, Json]:
    allowed = calling.get("allowedFunctionNames")
    return {
        function["name"]: function.get("parametersJsonSchema") or function.get("parameters") or {}
        for tool in tools
        for function in map(_camel, _camel(tool).get("functionDeclarations") or ())
        if calling.get("mode") != "NONE" and (not allowed or function["name"] in allowed)
    }


def _parts(thoughts: Sequence[str], texts: Sequence[str], calls: Sequence[ToolCall]) -> list[Json]:
    return [
        *({"text": thought, "thought": True} for thought in thoughts if thought),
        *({"text": text} for text in texts if text),
        *({"functionCall": _call(call)} for call in calls),
    ]


def _call(call: ToolCall) -> Json:
    if isinstance(call.arguments, str):
        raise ValueError("Gemini carries a tool's arguments as an object: script them as a dict")
    return {"name": call.name, "args": call.arguments} | ({"id": call.id} if call.id else {})


def _response(request: Request, id: str, parts: list[Json], finishing: Reply | None) -> Json:
    candidate: Json = {"index": 0, "content": {"role": "model", "parts": parts or [{"text": ""}]}}
    response: Json = {"candidates": [candidate], "modelVersion": request.model, "responseId": id}
    if finishing:
        candidate["finishReason"] = "MAX_TOKENS" if finishing.truncated else "STOP"
        response["usageMetadata"] = {
            "promptTokenCount": finishing.input_tokens,
            "candidatesTokenCount": finishing.output_tokens,
            "totalTokenCount": finishing.input_tokens + finishing.output_tokens,
        }
    return response
