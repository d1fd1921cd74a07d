"""What comes beside the text of a response and may repeat it: citations, grounding data and so on.

Each field that is not listed here is checked as one of the draft's extras.
"""

from collections.abc import Collection, Mapping
from typing import Any

from langchain_core.messages import AIMessage

from chatomon.connectors.langchain.messages import (
    CALL_BLOCKS,
    CITATIONS,
    OWN_BLOCKS,
    REASONING,
    Block,
    kind_of,
    text_in,
    with_text,
)
from chatomon.engine import Reply

STOP_KEYS = {
    "normalized_finish_reason",
    "finish_reason",
    "stop_reason",
    "stopReason",
    "done_reason",
    "status",
}
_COPIES = {"tool_calls", "function_call", "parsed", "refusal", "audio", "id", Reply.OUTCOME_KEY}
_COPIES |= {"logprobs", "logprobs_result"}
"""Other forms of the response itself, and ids that replay it. They go if the response is edited."""
_KNOWN = {*STOP_KEYS, *REASONING, *_COPIES, "finish_state", "incomplete_details"}
_KNOWN |= {"model", "model_name", "model_provider", "inference_profile_id", "system_fingerprint"}
_KNOWN |= {"usage", "token_usage", "service_tier", "metrics", "created_at", "object", "headers"}
_KNOWN |= {"ResponseMetadata", "safety_ratings", "prompt_feedback", "stop_sequence"}
_KNOWN |= {"__gemini_function_call_thought_signatures__", Reply.HOSTED_KEY}
_FIELDS = ("additional_kwargs", "response_metadata")


def extras_of(message: AIMessage) -> dict[str, Any] | None:
    extras: dict[str, Any] = citations_in(message)
    for field in _FIELDS:
        for key, value in getattr(message, field).items():
            if _is_extra(key, value):
                extras.setdefault(field, {})[key] = value
    for position, block in enumerate(() if isinstance(message.content, str) else message.content):
        if kind_of(block) not in OWN_BLOCKS:
            extras.setdefault("blocks", {})[str(position)] = block
    return extras or None


def citations_in(message: AIMessage) -> dict[str, list[Any]]:
    """The citations of all blocks, by the key under which the provider's blocks hold them."""
    citations: dict[str, list[Any]] = {}
    for block in () if isinstance(message.content, str) else message.content:
        if isinstance(block, dict) and kind_of(block) in OWN_BLOCKS:
            for key in filter(block.get, CITATIONS):
                citations.setdefault(key, []).extend(block[key])
    return citations


def _is_extra(key: str, value: Any) -> bool:
    return key not in _KNOWN and bool(value) and not isinstance(value, int | float)


def with_checked_content(message: AIMessage, reply: Reply) -> AIMessage:
    """A copy with the reply's text and extras, and without the copies of the original text."""
    extras = reply.extras if isinstance(reply.extras, dict) else {}
    update: dict[str, Any] = {"id": None}
    for field in _FIELDS:
        fields = without(getattr(message, field), _COPIES).items()
        update[field] = {k: v for k, v in fields if not _is_extra(k, v)} | extras.get(field, {})
    blocks: list[Block] = []
    for position, block in enumerate(() if isinstance(message.content, str) else message.content):
        if kind_of(block) in OWN_BLOCKS - {*CALL_BLOCKS, "refusal", "audio"}:
            blocks.append(block)
        elif checked := extras.get("blocks", {}).get(str(position)):
            blocks.append(checked)
    citations = {key: extras[key] for key in CITATIONS if key in extras}
    content = _with_cited_text(blocks, reply.text, citations)
    return message.model_copy(update=update | {"content": content})


def with_citations_on_text(message: AIMessage) -> AIMessage:
    """Claude's chunks can add up to citations in a block without text, which Claude rejects."""
    if isinstance(message.content, str) or not any(map(_lacks_text, message.content)):
        return message
    content = _with_cited_text(message.content, str(message.text), citations_in(message))
    return message.model_copy(update={"content": content})


def _with_cited_text(
    blocks: list[Block], text: str, citations: Mapping[str, Any]
) -> str | list[Block]:
    content = with_text([block for block in blocks if not _lacks_text(block)], text)
    if not (text and citations):
        return content
    cited = {"type": "text", "text": text, **citations}
    parts = [content] if isinstance(content, str) else content
    return [cited if kind_of(block) == "text" else block for block in parts]


def _lacks_text(block: Block) -> bool:
    return kind_of(block) == "text" and text_in(block) is None


def without(fields: Mapping[str, Any], keys: Collection[str]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if key not in keys}
