"""What is stored beside a reply and can repeat it: sources, hosted tools' steps, raw responses."""

from collections.abc import Iterator, Sequence
from typing import Any

from google.adk.events import Event
from google.adk.models.llm_response import LlmResponse
from google.genai import types

from chatomon.connectors.adk import a2a, hosted, messages
from chatomon.engine import Reply, to_text

_SOURCES = {"grounding_metadata", "citation_metadata", "output_transcription"}
_CODE = ("executable_code", "code_execution_result")
_NOT_EXTRAS = {"text", "thought", "thought_signature", "function_call", "function_response"}
_NOT_EXTRAS |= {"inline_data", "file_data", "media_resolution", "video_metadata"}
"""The fields of a part that are checked on their own, or pass uninspected as attachments."""
_IN_PIECES = {"content", "custom_metadata", "partial", "turn_complete", "interrupted"}
_IN_PIECES |= {"finish_reason", "error_code", "usage_metadata", "model_version"}
"""The fields that a partial event may keep if its text has not been checked."""
_REBUILT = (hosted.RAW, *a2a.OWN_KEYS)
"""The metadata that has been cut down to what is safe."""


def extras_of(response: LlmResponse) -> dict[str, Any] | None:
    """All that must pass the output chain besides text and reasoning, as plain data."""
    extras: dict[str, Any] = {}
    if response.grounding_metadata or response.citation_metadata or response.output_transcription:
        extras = response.model_dump(mode="json", include=_SOURCES, exclude_none=True)
    if parts := list(filter(None, map(_extra_fields, messages.parts_of(response)))):
        extras["parts"] = parts
    if response.custom_metadata:
        steps, citations = hosted.raw_items(response)
        if steps or citations:
            extras |= {"steps": list(map(_without_image, steps)), "annotations": citations}
    return extras or None


def _extra_fields(part: types.Part) -> dict[str, Any]:
    names = part.model_fields_set - _NOT_EXTRAS
    return part.model_dump(mode="json", include=names, exclude_none=True) if names else {}


def _without_image(step: dict[str, Any]) -> dict[str, Any]:
    return {**step, "result": None} if step["type"] == "image_generation_call" else step


def keep_checked(response: LlmResponse, reply: Reply) -> None:
    """Leave beside the response's text only what fits the reply. Call this before the text goes."""
    if not reply.edited:
        return
    parts, passed = messages.parts_of(response), reply.extras or {}
    given = extras_of(response) or {}
    steps = hosted.raw_items(response)[0] if reply.has_kept("steps") else []
    _rebuild_raw(response, reply.text, steps, passed.get("annotations", []))
    if is_new_text := reply.text != messages.text_of(parts):
        response.logprobs_result = None
        _drop_copies(response, parts)
    if passed.get("parts") != given.get("parts"):
        _drop_copies(response, parts)
        messages.set_parts(response, _with_checked_fields(parts, passed.get("parts", ())))
    checked = LlmResponse.model_validate({name: passed.get(name) for name in _SOURCES})
    response.output_transcription = checked.output_transcription
    response.grounding_metadata = grounding = checked.grounding_metadata
    response.citation_metadata = citations = checked.citation_metadata
    if grounding and grounding.search_entry_point:  # The search queries again, in base64.
        grounding.search_entry_point.sdk_blob = None
    if grounding and grounding.grounding_supports:
        grounding.grounding_supports = list(_moved(grounding.grounding_supports, reply.text))
    for citation in (citations.citations or ()) if citations and is_new_text else ():
        citation.start_index = citation.end_index = None


def drop_reasoning(response: LlmResponse) -> None:
    """Drop the response's thoughts, with their copies. Call this before `keep_checked`."""
    parts = messages.parts_of(response)
    if response.custom_metadata:
        _rebuild_raw(response, messages.text_of(parts), *hosted.raw_items(response))
    if thoughts := list(filter(messages.is_reasoning, parts)):
        _drop_copies(response, thoughts)
        messages.set_parts(response, [part for part in parts if not messages.is_reasoning(part)])


def _rebuild_raw(response: LlmResponse, text: str, steps: list[Any], citations: list[Any]) -> None:
    if raw := (response.custom_metadata or {}).get(hosted.RAW):
        content = {"type": "output_text", "text": text, "annotations": citations}
        output = [*steps, {"type": "message", "content": [content]}]
        safe = {key: raw[key] for key in ("id", "status", "usage") if key in raw}
        messages.add_metadata(response, {hosted.RAW: {**safe, "output": output}})


def _drop_copies(response: LlmResponse, parts: Sequence[types.Part]) -> None:
    """Drop the metadata that quotes these parts. A custom agent may store a raw response there."""
    if metadata := response.custom_metadata:
        quotes = [to_text([text])[2:-2] for part in parts for text in _texts_in(part) if text]
        response.custom_metadata = {
            key: value
            for key, value in metadata.items()
            if key in _REBUILT or not any(quote in to_text([value]) for quote in quotes)
        } or None


def _texts_in(part: types.Part) -> tuple[str | None, ...]:
    code, result = part.executable_code, part.code_execution_result
    return part.text, code.code if code else None, result.output if result else None


def _with_checked_fields(
    parts: Sequence[types.Part], passed: Sequence[dict[str, Any]]
) -> list[types.Part]:
    """Code and its output are masked in place. Other extra fields may be signed, so they go."""
    checked, kept = iter(passed), []
    for part in parts:
        if not _extra_fields(part):
            kept.append(part)
            continue
        fields = {name: value for name, value in next(checked, {}).items() if name in _CODE}
        if not fields and part.code_execution_result and len(parts) == 1:
            # The model of a local code executor must still learn that its code has run.
            outcome = part.code_execution_result.outcome
            fields = {"code_execution_result": {"outcome": outcome, "output": "[Output withheld]"}}
        fields |= part.model_dump(include=_NOT_EXTRAS, exclude_none=True)
        if fields.keys() - {"thought", "thought_signature"}:
            kept.append(types.Part.model_validate(fields))
    return kept


def empty_piece(event: Event, run_metadata: dict[str, Any] | None) -> None:
    """Leave in a partial event only its images and files. The whole event will bring the rest."""
    if event.content:
        event.custom_metadata = run_metadata
        messages.set_parts(event, list(filter(messages.is_silent_media, messages.parts_of(event))))
    for name in LlmResponse.model_fields.keys() - _IN_PIECES:
        setattr(event, name, None)
    event.output = None


def _moved(supports: list[types.GroundingSupport], text: str) -> Iterator[types.GroundingSupport]:
    """The supports whose passage stands in the text, with its new position in bytes."""
    encoded = text.encode()
    for support in supports:
        passage = (support.segment and support.segment.text) or ""
        if passage and (start := encoded.find(passage.encode())) >= 0:
            end = start + len(passage.encode())
            segment = types.Segment(start_index=start, end_index=end, text=passage)
            yield support.model_copy(update={"segment": segment})
