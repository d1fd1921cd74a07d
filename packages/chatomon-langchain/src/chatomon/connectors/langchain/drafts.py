"""Translates a model's response into a draft, and the gate's reply back into a response."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.messages.tool import tool_call_chunk

from chatomon.connectors.langchain.extras import (
    STOP_KEYS,
    citations_in,
    extras_of,
    with_checked_content,
    without,
)
from chatomon.connectors.langchain.messages import (
    CALL_BLOCKS,
    REASONING,
    Block,
    calls_in,
    cites,
    hosted_tools_in,
    kind_of,
    set_calls,
    text_of,
)
from chatomon.engine import Reply
from chatomon.schemas import Draft, ToolCall, Usage

_REASONING_TEXTS = {*REASONING, "text", "summary", "content"}
_TOKEN_DETAILS = ("input_token_details", "output_token_details")


def draft_of(
    message: AIMessage, output_tools: Collection[str] = (), needs_stop_reason: bool = False
) -> Draft:
    calls = calls_in(message)
    others, metadata = message.additional_kwargs, message.response_metadata
    outputs = [call.arguments_json for call in calls if call.name in output_tools]
    why_incomplete = (metadata.get("incomplete_details") or {}).get("reason")
    blocks = message.content if isinstance(message.content, list) else ()
    refusal = "".join(
        part.get("refusal") or "" for part in (others, *blocks) if isinstance(part, dict)
    )
    is_prompt_blocked = (metadata.get("prompt_feedback") or {}).get("block_reason")
    return Draft(
        text_of(message) or refusal or "".join(_texts_in(others.get("audio"), {"transcript"})),
        tuple(call for call in calls if call.name not in output_tools),
        outputs[0] if outputs else None,
        usage=usage_of(message.usage_metadata),
        native=message,
        more=bool(_blocks_besides(message, REASONING) or others.get("audio")),
        reasoning=reasoning_of(message),
        extras=extras_of(message),
        hosted_tools=hosted_tools_in(message),
        cites=cites(message),
        refused=bool(refusal or is_prompt_blocked),
    ).with_stop_reason(*map(metadata.get, STOP_KEYS), why_incomplete, is_required=needs_stop_reason)


def message_of(reply: Reply, message: AIMessage, calls: list[ToolCall]) -> AIMessage:
    """The response to show and store, made from the model's `message`."""
    has_other_calls = len(calls) != len(message.tool_calls) + len(message.invalid_tool_calls)
    if reply.edited or has_other_calls:
        was_parsed = message.additional_kwargs.get("parsed") is not None and not calls
        message = with_checked_content(message, reply)
        set_calls(message, calls)
        if was_parsed:  # OpenAI's parser reads the typed output only from here.
            with suppress(ValueError):  # An unmarked model's JSON is checked as any text is.
                message.additional_kwargs["parsed"] = json.loads(reply.text)
    if not reply.reasoning:
        message = without_reasoning(message)
    return message


def reasoning_of(message: AIMessage) -> str:
    return "\n".join(_texts_in(_reasoning_parts(message), _REASONING_TEXTS))


def without_reasoning(message: AIMessage) -> AIMessage:
    if not _reasoning_parts(message):
        return message
    content = message.content
    if isinstance(content, list):  # By the id of a block, a provider would replay the reasoning.
        kept = (block for block in content if kind_of(block) not in REASONING)
        replayed = ("text", "function_call")
        content = [
            without(b, ["id"]) if isinstance(b, dict) and kind_of(b) in replayed else b
            for b in kept
        ]
    others = without(message.additional_kwargs, REASONING)
    return message.model_copy(update={"content": content or "", "additional_kwargs": others})


def aside_in(chunk: AIMessage) -> AIMessageChunk | None:
    """What a chunk holds besides text and tool calls: mostly reasoning."""
    if isinstance(chunk.content, str) and not chunk.additional_kwargs:
        return None
    blocks = _blocks_besides(chunk)
    reasoning = {key: value for key, value in chunk.additional_kwargs.items() if key in REASONING}
    if not (blocks or reasoning):
        return None
    return AIMessageChunk(
        content=blocks or "",
        additional_kwargs=reasoning,
        response_metadata={"model_provider": chunk.response_metadata.get("model_provider")},
    )


def last_chunk(message: AIMessage, sent_asides: bool) -> AIMessageChunk:
    """What remains to be streamed of a response, after its text and any asides."""
    others = without(message.additional_kwargs, REASONING if sent_asides else ())
    return AIMessageChunk(
        content="" if sent_asides else _blocks_besides(message) or "",
        tool_call_chunks=call_chunks(calls_in(message)),
        additional_kwargs=citations_in(message) | others,  # The streamed text is in no block.
        response_metadata=message.response_metadata,
        usage_metadata=message.usage_metadata,
        chunk_position="last",
        id=message.id,
    )


def call_chunks(calls: Iterable[ToolCall]) -> list[Any]:
    return [
        tool_call_chunk(name=call.name, args=call.arguments_json, id=call.id, index=index)
        for index, call in enumerate(calls)
    ]


def _blocks_besides(message: AIMessage, kinds: Collection[str] = ()) -> list[Block]:
    """The content that is not text, a tool call or one of `kinds`."""
    if isinstance(message.content, str):
        return []
    known = {"text", "refusal", *CALL_BLOCKS, *kinds}
    return [block for block in message.content if kind_of(block) not in known]


def _reasoning_parts(message: AIMessage) -> list[Any]:
    blocks = [block for block in _blocks_besides(message) if kind_of(block) in REASONING]
    return blocks + [{key: v} for key, v in message.additional_kwargs.items() if key in REASONING]


def _texts_in(value: Any, keys: set[str]) -> Iterator[str]:
    """The texts that dicts hold under these keys, at any depth."""
    for item in value if isinstance(value, list) else [value]:
        for key in sorted(keys & item.keys()) if isinstance(item, dict) else ():
            yield from [item[key]] if isinstance(item[key], str) else _texts_in(item[key], keys)


def usage_of(native: Mapping[str, Any] | None) -> Usage:
    if not native:
        return Usage()
    details = {
        f"{group}.{name}": count
        for group in _TOKEN_DETAILS
        for name, count in native.get(group, {}).items()
        if isinstance(count, int)
    }
    return Usage(native["input_tokens"], native["output_tokens"], details)
