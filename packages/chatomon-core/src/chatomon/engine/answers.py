"""Asks any model for a typed answer in plain words, and reads it however it comes wrapped."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from chatomon.errors import UnreadableAnswer
from chatomon.schemas import Draft, Question

if TYPE_CHECKING:
    from pydantic import BaseModel

_TAGS = "think|thinking|thought|reasoning"
_THINKING_OPENS = re.compile(rf"\s*<(?:{_TAGS})>", re.IGNORECASE)
_THINKING_CLOSES = re.compile(rf"</(?:{_TAGS})>", re.IGNORECASE)
_OBJECT_OPENS = re.compile(r'\{\s*["}]')
_decoder = json.JSONDecoder(strict=False)  # Models put raw newlines in strings.


def posed(question: Question, schema: type[BaseModel] | None) -> Question:
    if schema is None:
        return question
    parts = filter(None, (question.instructions, _format_of(schema)))
    return replace(question, instructions="\n\n".join(parts))


@lru_cache(maxsize=256)
def _format_of(schema: type[BaseModel]) -> str:
    return (
        "Answer with one JSON object and nothing else. It must fit this JSON Schema:\n"
        + json.dumps(schema.model_json_schema(), ensure_ascii=False)
    )


def read(draft: Draft, schema: type[BaseModel] | None) -> Any:
    if schema is None:
        return _after_thinking(draft.text).strip()
    with suppress(ValueError):
        return schema.model_validate_json(draft.text)
    if draft.truncated:
        raise UnreadableAnswer("max_tokens cut the model's answer off.")
    values: list[BaseModel] = []
    for candidate in _objects(_after_thinking(draft.text)):
        with suppress(ValueError):
            values.append(schema.model_validate_json(json.dumps(candidate)))
    if not values:
        raise UnreadableAnswer(f"The model's answer holds no {schema.__name__}.")
    if any(value != values[0] for value in values):  # One of them may be a quotation.
        raise UnreadableAnswer(f"The model's answer holds more than one {schema.__name__}.")
    return values[0]


def _after_thinking(text: str) -> str:
    """Some chat templates open the thinking themselves, so only its end can be relied on."""
    *thinking, answer = _THINKING_CLOSES.split(text)
    return "" if not thinking and _THINKING_OPENS.match(text) else answer


def _objects(text: str) -> Iterator[Any]:
    """The outermost JSON objects in prose or code fences."""
    position = 0
    while opening := _OBJECT_OPENS.search(text, position):
        try:
            value, position = _decoder.raw_decode(text, opening.start())
        except (ValueError, RecursionError):
            raise UnreadableAnswer("The model's answer holds broken JSON.") from None
        yield value
