"""What a response holds besides text, reasoning and calls: citations, and hosted tools' steps."""

from collections.abc import Iterator, Sequence
from typing import Any

from agent_framework import Annotation, Content

_NOT_EXTRAS = frozenset({"text", "text_reasoning", "usage", "data", "oauth_consent_request"})
"""Checked on their own, or known to hold no words of the model or of a tool."""


def is_call(content: Content) -> bool:
    """Whether this is a call for the application to run, and not for the provider."""
    return content.type == "function_call" and not (content.informational_only or content.hosted)


def call_in(content: Content) -> Content | None:
    """The call for the application that this content is, or that it asks approval for."""
    call = content.function_call or content
    return call if is_call(call) else None


def is_extra(content: Content) -> bool:
    return content.type not in _NOT_EXTRAS and not call_in(content)


def extras_of(citations: list[Any], contents: Sequence[Content]) -> dict[str, list[Any]] | None:
    """The citations and the extra contents, as plain data for the output chain."""
    steps = [_without_media(content.to_dict()) for content in contents if is_extra(content)]
    return {"citations": citations, "contents": steps} if citations or steps else None


def _without_media(data: Any) -> Any:
    """Images and files pass uninspected, and their base64 would only raise false alarms."""
    if isinstance(data, list):
        return list(map(_without_media, data))
    if not isinstance(data, dict):
        return data
    hidden = "uri" if data.get("type") == "data" else None
    return {key: _without_media(value) for key, value in data.items() if key != hidden}


def citations_of(text: Content) -> list[Any]:
    notes = text.annotations or ()
    return [{k: v for k, v in note.items() if k != "raw_representation"} for note in notes]


def hosted_tools(contents: Sequence[Content], raw: Any = None) -> tuple[str, ...]:
    """The tools that the provider has run."""
    names: dict[str, str] = {}
    for content in contents:
        if content.call_id and is_extra(content):  # A result has the name of its call.
            kind = content.type.partition("_tool_")[0]
            names.setdefault(content.call_id, content.name or content.tool_name or kind)
    if raw and _has_code(raw):
        return *names.values(), "code_execution"
    return tuple(names.values())


def _has_code(raw: Any) -> bool:
    """Gemini's client gives the code that the provider has run as ordinary text."""
    contents = (getattr(choice, "content", None) for choice in _choices(raw))
    return any(part.executable_code for c in contents for part in getattr(c, "parts", None) or ())


def raw_citations(raw: Any) -> Iterator[Annotation]:
    """The clients of chat completions and Gemini leave citations in the raw form, which we drop."""
    for choice in _choices(raw):
        message = getattr(choice, "message", None) or getattr(choice, "delta", None)
        for note in getattr(message, "annotations", None) or ():
            source = dict(dict(note).get("url_citation", ()))
            title, url = source.get("title", ""), source.get("url", "")
            yield Annotation(type="citation", title=title, url=url)
        if grounding := getattr(choice, "grounding_metadata", None):
            properties = {"grounding_metadata": grounding.to_json_dict()}
            yield Annotation(type="citation", additional_properties=properties)


def _choices(raw: Any) -> Iterator[Any]:
    """What holds the message in a provider's raw response, or in each of its chunks."""
    for chunk in filter(None, raw if isinstance(raw, list) else [raw]):
        yield from getattr(chunk, "choices", None) or getattr(chunk, "candidates", None) or [chunk]
