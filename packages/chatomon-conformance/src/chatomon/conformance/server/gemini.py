"""Gemini's generateContent and streamGenerateContent."""

import base64
import json
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from chatomon.conformance.server import signatures, wire
from chatomon.conformance.server.comparing import Prefix
from chatomon.conformance.server.reply import Reply, words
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
    "end": "STOP",
    "tool_calls": "STOP",
    "stop_sequence": "STOP",
    "max_tokens": "MAX_TOKENS",
    "context_window": "MAX_TOKENS",
    "refusal": "PROHIBITED_CONTENT",
    "content_filter": "SAFETY",
    "blocked_prompt": None,
    "malformed_call": "MALFORMED_FUNCTION_CALL",
    "missing": None,
}
EXTRAS = ("audio", "citations", "hosted_step", "logprobs")

_PLACEHOLDERS = ("skip_thought_signature_validator", "context_engineering_is_the_way_to_go")
_UNSIGNED = (*_PLACEHOLDERS, *(base64.b64encode(p.encode()).decode() for p in _PLACEHOLDERS))
"""What Google lets a client send as the signature of a call that the model did not make."""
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
    tools = fields.get("tools") or []
    return Request(
        protocol="gemini",
        path=path,
        body=body,
        raw=raw,
        response_id=wire.new_id("resp"),
        model=model,
        streamed=method == "streamGenerateContent",
        instructions="\n\n".join(part["text"] for part in system),
        messages=tuple(message for item in fields["contents"] for message in _messages(item)),
        prefix=Prefix(list(system), tools, list(_prefix_entries(fields["contents"]))),
        declared_tools=tuple(_tool_schemas(tools, {})),
        tool_schemas=_tool_schemas(tools, calling),
        tool_required=calling.get("mode") == "ANY",
        response_schema=config.get("responseJsonSchema") or config.get("responseSchema"),
        max_tokens=config.get("maxOutputTokens"),
        max_tokens_field="maxOutputTokens" if "maxOutputTokens" in config else None,
        sampling={ours: config[theirs] for theirs, ours in _SAMPLING.items() if theirs in config},
    )


def objections(request: Request) -> Iterator[str]:
    items = request.body["contents"]
    if any(item.get("role") == "system" for item in items):
        yield "content with the role 'system' is not supported: use 'user' or 'model'"
    if _signs(request):
        yield from _signature_objections(items)


def _signature_objections(items: list[Json]) -> Iterator[str]:
    turn: list[Json] = []  # What follows the last message that the user wrote.
    for item in items:
        written = item.get("role") != "model" and not _having("functionResponse", item)
        turn = [] if written else [*turn, item]
        for part in _having("thoughtSignature", item):
            signature = part["thoughtSignature"]
            if signature not in _UNSIGNED and signatures.unseal(signature) is None:
                yield "Corrupted thought signature."
    for item in turn:
        if (calls := _having("functionCall", item)) and not calls[0].get("thoughtSignature"):
            yield "Function call is missing a thought_signature in functionCall parts."
    for before, after in pairwise(items):
        if 0 < len(_having("functionResponse", after)) < len(_having("functionCall", before)):
            yield "the results of one message's calls must all be in the next message"


def whole(request: Request, reply: Reply) -> Json:
    parts = [*_parts(reply, [reply.reasoning], [reply.whole_text]), *_last_parts(reply)]
    return _response(request, parts, finishing=reply)


def stream(request: Request, reply: Reply) -> Iterator[str]:
    """Gemini sends calls whole and together, and the finish reason with the last chunk."""
    chunks = [[part] for part in _parts(reply, words(reply.reasoning), reply.text_chunks)]
    if (last := _last_parts(reply)) or not chunks:
        chunks.append(last)
    for parts in chunks:
        finishing = reply if parts is chunks[-1] else None
        yield from (wire.CHUNK, wire.event(_response(request, parts, finishing)))


def error(status: int, message: str) -> Json:
    name = _STATUSES.get(status, "UNKNOWN")
    return {"error": {"code": status, "message": message, "status": name}}


def _camel(fields: Json | None) -> Json:
    """The service takes each field in snake case too, and Google's client mixes the two."""
    return {
        name[0] + name.title().replace("_", "")[1:] if "_" in name else name: value
        for name, value in (fields or {}).items()
    }


def _signs(request: Request) -> bool:
    """Gemini 3 and later models sign their replies, and check the signatures that come back."""
    found = re.match(r"gemini-(\d+)", request.model)
    return found is not None and int(found[1]) >= 3


def _having(field: str, item: Json) -> list[Json]:
    return [part for part in map(_camel, item.get("parts") or ()) if part.get(field)]


def _prefix_entries(items: list[Json]) -> Iterator[Json]:
    for item in items:
        for part in map(_camel, item.get("parts") or ()):
            part.pop("thoughtSignature", None)
            if not part.get("thought"):
                yield {"role": item.get("role"), **part}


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


def _parts(reply: Reply, thoughts: Sequence[str], texts: Sequence[str]) -> Iterator[Json]:
    yield from ({"text": thought, "thought": True} for thought in thoughts if thought)
    if step := reply.hosted_step:
        yield {"executableCode": {"language": "PYTHON", "code": step.input}}
        yield {"codeExecutionResult": {"outcome": "OUTCOME_OK", "output": step.output}}
    yield from ({"text": text} for text in texts if text)


def _last_parts(reply: Reply) -> list[Json]:
    parts = [{"functionCall": _call(call)} for call in reply.tool_calls]
    if reply.audio:
        data = base64.b64encode(reply.audio).decode()
        parts.append({"inlineData": {"mimeType": "audio/wav", "data": data}})
    return parts


def _call(call: ToolCall) -> Json:
    return {"name": call.name, "args": call.arguments_object} | ({"id": call.id} if call.id else {})


def _response(request: Request, parts: list[Json], finishing: Reply | None) -> Json:
    content: Json = {"role": "model", "parts": parts or [{"text": ""}]}
    candidate: Json = {"index": 0, "content": content}
    response: Json = {
        "candidates": [candidate],
        "modelVersion": request.model,
        "responseId": request.response_id,
    }
    if not finishing:
        return response
    if parts and _signs(request):
        signed = next((part for part in parts if "functionCall" in part), parts[-1])
        signed["thoughtSignature"] = signatures.seal(request.response_id)
    if not parts and finishing.stop in ("refusal", "content_filter"):
        del candidate["content"]
    if reason := STOPS[finishing.stop_reason]:
        candidate["finishReason"] = reason
    candidate |= _beside_the_text(finishing)
    if finishing.stop == "blocked_prompt":
        del response["candidates"]
        response["promptFeedback"] = {"blockReason": "PROHIBITED_CONTENT"}
    return response | {"usageMetadata": _usage(finishing)}


def _beside_the_text(reply: Reply) -> Json:
    fields: Json = {}
    if reply.citations:
        text = reply.whole_text
        segment = {"startIndex": 0, "endIndex": len(text.encode()), "text": text}
        indices = list(range(len(reply.citations)))
        fields["groundingMetadata"] = {
            "webSearchQueries": [citation.quote for citation in reply.citations],
            "groundingChunks": [{"web": {"uri": c.url, "title": c.title}} for c in reply.citations],
            "groundingSupports": [{"segment": segment, "groundingChunkIndices": indices}],
        }
    if reply.logprobs:
        chosen = [{"token": text, "logProbability": -0.5} for text in reply.text_chunks]
        fields["logprobsResult"] = {"chosenCandidates": chosen, "topCandidates": []}
    return fields


def _usage(reply: Reply) -> Json:
    cached = {"cachedContentTokenCount": reply.cache_read_tokens} if reply.cache_read_tokens else {}
    return cached | {
        "promptTokenCount": reply.input_tokens,
        "candidatesTokenCount": reply.output_tokens,
        "totalTokenCount": reply.input_tokens + reply.output_tokens,
    }
