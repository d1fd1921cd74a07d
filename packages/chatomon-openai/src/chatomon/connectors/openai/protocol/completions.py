"""Reads a provider's completion into a draft, and writes the completion that the caller gets."""

import json
import time
from collections.abc import Iterator, Sequence

from chatomon.connectors.openai.protocol.calls import (
    call_of,
    repeats_a_key,
    type_of,
    with_arguments,
)
from chatomon.connectors.openai.protocol.fields import (
    REASONING_KEYS,
    SOURCE_KEYS,
    STEPS_KEY,
    InvalidResponse,
    Json,
    only,
    received,
    without,
)
from chatomon.connectors.openai.protocol.messages import hosted_tools_in
from chatomon.engine import Reply
from chatomon.schemas import Draft, Usage

_TOTALS = ("prompt_tokens", "completion_tokens", "total_tokens")
_EXTRAS_IN_MESSAGE = ("annotations", STEPS_KEY)

# The fields that cannot repeat a text. Others stay only where no orbital could object to them.
_SAFE_IN_COMPLETION = frozenset(
    {"id", "object", "created", "model", "system_fingerprint", "service_tier"}
    | {"provider", "prompt_filter_results"}
)
_SAFE_IN_CHOICE = frozenset({"index", "content_filter_results"})
_SAFE_IN_CALL = frozenset({"id", "type", "extra_content"})  # The last is Gemini's signature.


def only_choice(response: Json) -> Json:
    """The choice of a completion or a chunk. It is empty if there is none."""
    if response.get("error"):
        raise InvalidResponse("The provider's answer is an error, sent with the status of success.")
    choices = received(response.get("choices"), list, "choices")
    if len(choices) > 1:
        raise InvalidResponse("The provider's answer has more than one choice.")
    return received(choices[0], dict, "choices[0]") if choices else {}


def draft_of(native: object) -> Draft:
    completion = received(native, dict, "the body")
    choice = only_choice(completion)
    message = choice.get("message")
    if not isinstance(message, dict):
        raise InvalidResponse("The provider's answer has no choice with a message.")
    if message.get("function_call"):
        raise InvalidResponse("The provider's answer has a deprecated function_call.")
    refusal = received(message.get("refusal"), str, "refusal")
    audio = received(message.get("audio"), dict, "audio")
    content, thinking = split_content(message.get("content"))
    transcript = received(audio.get("transcript"), str, "audio.transcript")
    calls = received(message.get("tool_calls"), list, "tool_calls")
    beside = only(message, _EXTRAS_IN_MESSAGE) | only(completion, SOURCE_KEYS)
    extras = {key: value for key, value in beside.items() if value}
    draft = Draft(
        refusal or "\n".join(dict.fromkeys(filter(None, (content, transcript)))),
        calls=tuple(call_of(call, received, "tool_calls[]") for call in calls),
        usage=_usage_of(received(completion.get("usage"), dict, "usage")),
        native=completion,
        # A model can spend all its tokens on reasoning. Asking again would only spend them again.
        more=bool(message.get("images")) or choice.get("finish_reason") == "length",
        reasoning="\n".join(dict.fromkeys(_thoughts(message, thinking))),
        extras=extras or None,
        hosted_tools=hosted_tools_in(message),
        cites=bool(extras.keys() - {STEPS_KEY}),
        refused=bool(refusal) or (message.get("refusal") == "" and not (content or audio or calls)),
    )
    return draft.with_stop_reason(choice.get("finish_reason"))


def split_content(content: object) -> tuple[str, list[Json]]:
    """The text of a message or a delta, and its other parts, such as Mistral's thinking."""
    if not isinstance(content, list):
        return received(content, str, "content"), []
    parts = [received(part, dict, "content[]") for part in content]
    texts = (received(p.get("text"), str, "content[].text") for p in parts if _is_text(p))
    return "".join(texts), [part for part in parts if not _is_text(part)]


def _is_text(part: Json) -> bool:
    return part.get("type") == "text"


def _thoughts(message: Json, parts: list[Json]) -> Iterator[str]:
    """The readable text of each field of reasoning. A stream gives that text in many blocks."""
    if parts:
        yield json.dumps(parts, ensure_ascii=False)
    for field in map(message.get, REASONING_KEYS):
        if isinstance(field, list):
            blocks = [block for block in field if isinstance(block, dict)]
            texts = (block.get(key) for block in blocks for key in ("text", "summary", "thinking"))
            field = "".join(text for text in texts if isinstance(text, str))
        if field:
            yield str(field)


def _usage_of(usage: Json) -> Usage:
    details = {
        f"{group}.{name}": count
        for group in ("prompt_tokens_details", "completion_tokens_details")
        for name, count in received(usage.get(group), dict, f"usage.{group}").items()
        if isinstance(count, int) and count
    }
    read, written = (received(usage.get(name), int, f"usage.{name}") for name in _TOTALS[:2])
    return Usage(read, written, details)


def _usage_json(reply: Reply) -> Json | None:
    """The provider's own object, unless rejected drafts have added tokens."""
    usage, draft = reply.usage, reply.draft
    native: Json | None = draft.native.get("usage") if draft else None
    if draft and usage == draft.usage:
        return native
    totals = usage.input_tokens, usage.output_tokens, usage.total_tokens
    summed: Json = {**(native or {}), **dict(zip(_TOTALS, totals, strict=True))}
    for path, count in usage.details.items():
        group, _, name = path.partition(".")
        summed[group] = {**(summed.get(group) or {}), name: count}
    return summed


def own_completion(reply: Reply, model: str, provider_refused: bool) -> Json:
    """A completion with the atom's words. A typed request gets them as the model's `refusal`."""
    is_refusal = bool(reply.refused or provider_refused)
    message = {
        "role": "assistant",
        "content": None if reply.refused else reply.text,
        "refusal": reply.text if is_refusal else None,
    }
    return {
        "id": f"chatcmpl-{reply.metadata[Reply.OUTCOME_KEY]['turn_id']}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": "stop", "logprobs": None}],
        "usage": _usage_json(reply),
    }


def with_calls_only(completion: Json, calls: Sequence[Json]) -> Json:
    """One of the atom's completions, with calls for its message. It is no final reply."""
    message = {"role": "assistant", "content": None, "tool_calls": list(calls)}
    choice = {**completion["choices"][0], "message": message, "finish_reason": "tool_calls"}
    return {**without(completion, {Reply.OUTCOME_KEY}), "choices": [choice]}


def checked_completion(reply: Reply, draft: Draft, checks_output: bool) -> Json:
    """The provider's completion, with what the gate has let through."""
    completion = draft.native
    choice = completion["choices"][0]
    message = choice["message"]
    calls = [
        with_arguments(native, checked) if checked != written or repeats_a_key(native) else native
        for native, written, checked in zip(
            message.get("tool_calls") or (), draft.calls, reply.calls_to_run, strict=False
        )
    ]
    if checks_output or reply.edited or not reply.reasoning:
        completion = only(completion, _SAFE_IN_COMPLETION) | only(reply.extras or {}, SOURCE_KEYS)
        message = _safe_message(message, reply, draft)
        calls = [only(call, _SAFE_IN_CALL | {type_of(call)}) for call in calls]
        finish_reason = choice.get("finish_reason")
        if finish_reason == "tool_calls" and not calls:
            finish_reason = "stop"
        has_every_token = not reply.edited and (reply.reasoning or not draft.reasoning)
        choice = {
            **only(choice, _SAFE_IN_CHOICE),
            "finish_reason": finish_reason,
            "logprobs": choice.get("logprobs") if has_every_token else None,
        }
    if calls:
        message = {**message, "tool_calls": calls}
    return {**completion, "choices": [{**choice, "message": message}], "usage": _usage_json(reply)}


def _safe_message(message: Json, reply: Reply, draft: Draft) -> Json:
    """The message without its calls. Speech cannot be masked, so an edit leaves only the text."""
    safe: Json = {"role": "assistant", "content": reply.text or None}
    if reply.text == draft.text:
        safe |= only(message, {"content", "refusal", "images"})
        if isinstance(parts := safe["content"], list):
            kept = split_content(parts)[1] if reply.reasoning else []
            text = [{"type": "text", "text": reply.text}] if reply.text else []
            safe["content"] = kept + text if kept else reply.text or None
        if reply.text and message.get("audio") and message["audio"].get("transcript"):
            safe["audio"] = message["audio"]
    if "annotations" in message:
        safe["annotations"] = []
    safe |= only(reply.extras or {}, _EXTRAS_IN_MESSAGE)
    return safe | only(message, REASONING_KEYS) if reply.reasoning else safe
