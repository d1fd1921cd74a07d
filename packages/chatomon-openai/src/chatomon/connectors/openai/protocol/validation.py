"""Tests whether edited JSON still fits the caller's JSON Schema.

A gateway's caller writes the schema, so no schema may hold the process up or make it fetch a URL.
This module is slow to import, and is needed only when an orbital edits JSON.
"""

import json
from collections.abc import Iterator
from time import monotonic
from typing import Any

import regex
from jsonschema import Draft202012Validator, ValidationError, validators
from referencing import Registry

_MOST_SECONDS = 0.25


def validate(schema: dict[str, Any], text: str) -> None:
    """Raise if the JSON does not fit the schema, or if that cannot be decided in time."""
    deadline = monotonic() + _MOST_SECONDS

    def seconds_left() -> float:
        if (left := deadline - monotonic()) <= 0:
            raise TimeoutError
        return left

    def pattern(validator: Any, wanted: str, value: object, _: object) -> Iterator[ValidationError]:
        if isinstance(value, str) and not regex.search(wanted, value, timeout=seconds_left()):
            yield ValidationError("A text does not match its pattern.")

    def in_time(keyword: Any) -> Any:
        return lambda *args: seconds_left() and keyword(*args)

    keywords = {name: in_time(each) for name, each in Draft202012Validator.VALIDATORS.items()}
    extend: Any = validators.extend
    bounded = extend(Draft202012Validator, {**keywords, "pattern": pattern})
    bounded(
        json.loads(json.dumps(schema), object_hook=_bounded_part), registry=Registry()
    ).validate(json.loads(text))


def _bounded_part(part: dict[str, Any]) -> dict[str, Any]:
    """An object of a schema, without the keywords that the library runs with no time limit."""
    if "patternProperties" in part:
        raise ValueError("patternProperties cannot be matched with a time limit.")
    return {key: value for key, value in part.items() if key != "$schema"}
