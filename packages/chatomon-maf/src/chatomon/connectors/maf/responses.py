"""Translation between the framework's responses and the engine's drafts and replies."""

from collections.abc import Iterator, Mapping
from itertools import groupby
from secrets import token_hex
from typing import Any, cast

from agent_framework import ChatResponse, ChatResponseUpdate, Content, Message, UsageDetails

from chatomon.connectors.maf import extras
from chatomon.connectors.maf.messages import (
    contents_of,
    read_tool_call,
    with_arguments,
    with_contents,
)
from chatomon.engine import Aside, Reply
from chatomon.schemas import Draft, Usage


def read_draft(response: ChatResponse[Any], needs_stop_reason: bool = False) -> Draft:
    texts, thoughts, calls, others = [], [], [], []
    for content in contents_of(response.messages):
        if content.type == "text":
            texts.append(content)
        elif content.type == "text_reasoning":
            thoughts.append(_readable(content))
        elif call := extras.call_in(content):
            calls.append(read_tool_call(call))
        else:
            others.append(content)
    raw = response.raw_representation or (texts and texts[0].raw_representation)
    citations = [note for text in texts for note in extras.citations_of(text)]
    if raw and not citations and (citations := list(extras.raw_citations(raw))) and texts:
        texts[0].annotations = citations
    counts = {k: v for k, v in (response.usage_details or {}).items() if isinstance(v, int)}
    totals = counts.pop("input_token_count", 0), counts.pop("output_token_count", 0)
    return Draft(
        text="".join([text.text or "" for text in texts]),
        calls=tuple(calls),
        usage=Usage(*totals, counts),
        native=response,
        more=bool(others),
        reasoning="\n".join(thoughts).strip(),
        extras=extras.extras_of(citations, others) if citations or others else None,
        refused="refusal" in [t.additional_properties.get("model_output_kind") for t in texts],
        hosted_tools=extras.hosted_tools(others, raw),
        cites=bool(citations),
    ).with_stop_reason(response.finish_reason, is_required=needs_stop_reason)


def steps_of(response: ChatResponse[Any]) -> list[ChatResponse[Any]]:
    """Each model call and each set of results, since a cache can supply a whole run."""
    if all(message.role != "tool" for message in response.messages):
        return [response]
    groups = groupby(response.messages, lambda message: message.role == "tool")
    return [ChatResponse(messages=list(group)) for _, group in groups]


def read_update(update: ChatResponseUpdate) -> Iterator[str | Aside]:
    """The new text and reasoning. Each aside holds the keywords for an update that shows it."""
    for content in update.contents:
        if not content.text or "replace" in (update.merge_mode, content.merge_mode):
            continue
        if content.type == "text":
            yield content.text
        elif content.type == "text_reasoning":
            yield Aside(
                {"contents": [Content.from_text_reasoning(id=content.id, text=content.text)]}
            )
    if not update.contents:  # The chat completions client leaves reasoning in the raw chunk.
        choices = getattr(update.raw_representation, "choices", None) or ()
        if any(getattr(choice.delta, "reasoning_content", None) for choice in choices):
            yield Aside({"raw_representation": update.raw_representation})


def keep_calls_apart(update: ChatResponseUpdate, ids: dict[str, str]) -> None:
    """Give each streamed call an id of its own, or those that share a `call_id` are joined.

    The framework does this too, but only after the gate has joined the updates.

    Args:
        ids: For each `call_id` in the stream so far, the id of its latest call.
    """
    for content in update.contents:
        if content.call_id and not content.id and extras.is_call(content):
            if content.call_id not in ids or (
                content.name and isinstance(content.arguments, Mapping)
            ):
                ids[content.call_id] = token_hex(16)
            content.id = ids[content.call_id]


def _readable(reasoning: Content) -> str:
    """The chat completions client keeps reasoning as plain JSON in the place of a signature."""
    hidden = reasoning.protected_data or ""
    return reasoning.text or (hidden if hidden.startswith(("[", "{")) else "")


def write_usage(usage: Usage) -> UsageDetails | None:
    totals = {"input_token_count": usage.input_tokens, "output_token_count": usage.output_tokens}
    return cast(UsageDetails, {**usage.details, **totals}) if usage.total_tokens else None


def write_response(reply: Reply, response_format: Any, keeps_signatures: bool) -> ChatResponse[Any]:
    """A new response, since the raw response, its parsed value and its logprobs repeat the draft.

    Args:
        keeps_signatures: The provider needs the signature of a call even without the reasoning.
    """
    if reply.draft is None:
        return ChatResponse(
            messages=Message("assistant", [reply.text]),
            finish_reason="stop",
            response_format=response_format,
        )
    native: ChatResponse[Any] = reply.draft.native
    return ChatResponse(
        messages=_checked_messages(reply, reply.draft, keeps_signatures),
        response_id=native.response_id,
        model=native.model,
        created_at=native.created_at,
        finish_reason="stop" if reply.draft.calls and not reply.calls else native.finish_reason,
        response_format=response_format,
        additional_properties=None if reply.edited else native.additional_properties,
    )


def _checked_messages(reply: Reply, draft: Draft, keeps_signatures: bool) -> list[Message]:
    """The draft's messages with the reply's text and calls, and without their raw forms."""
    is_edited, unwritten = reply.edited, bool(reply.text)
    calls = zip(draft.calls, reply.calls, strict=False)
    passed, keeps_steps = reply.extras or {}, reply.has_kept("contents")

    def checked(message: Message) -> Iterator[Content]:
        nonlocal unwritten
        for content in message.contents:
            if content.type == "text":
                if not is_edited:
                    yield _without_raw(content)
                elif unwritten:
                    yield Content.from_text(reply.text, annotations=passed.get("citations") or None)
                unwritten = False
            elif content.type == "text_reasoning":
                if reply.reasoning and keeps_steps:
                    yield content
                elif keeps_signatures and reply.calls and content.protected_data:
                    yield Content.from_text_reasoning(protected_data=content.protected_data)
            elif extras.call_in(content):
                if pair := next(calls, None):
                    asked, call = pair
                    content = _without_raw(content)
                    yield content if asked == call else with_arguments(content, call.arguments_json)
            elif keeps_steps or not extras.is_extra(content):
                # Gemini's raw part holds nothing more than the step and its signature.
                yield content if keeps_signatures else _without_raw(content)

    copies = (with_contents(message, checked(message)) for message in draft.native.messages)
    kept = [message for message in copies if message.contents]
    return [Message("assistant", [reply.text]), *kept] if unwritten else kept


def _without_raw(content: Content) -> Content:
    """Changes the content in place, since a copy of its forty fields is slow."""
    content.raw_representation, content.annotations = None, extras.citations_of(content) or None
    return content
