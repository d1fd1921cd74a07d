"""Reads JSON that another program wrote. An error names the field, and never quotes a value."""

from collections.abc import Collection
from typing import Any, TypeVar

from chatomon import ChatomonConfigError

T = TypeVar("T")
Json = dict[str, Any]

EDITS_KEY = "chatomon_edits"
"""In a completion or a first chunk: each masked or withheld `message`, with its `index`."""
RESULTS_KEY = "chatomon_results"
"""In the answer to a check of calls: a tool message for each call that must not run."""
SOURCE_KEYS = ("citations", "search_results")
"""The fields of a completion in which compatible servers list the pages behind the reply."""
STEPS_KEY = "executed_tools"
"""The field of a message in which compatible servers give the steps of their own tools."""
REASONING_KEYS = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks")
"""The fields of a message in which compatible servers give the model's thinking."""

_KINDS = {
    dict: "an object",
    list: "an array",
    str: "a string",
    int: "an integer",
    bool: "a boolean",
}


class InvalidRequest(ChatomonConfigError):
    """A request is malformed, or asks for something that cannot be guarded."""

    def __init__(self, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.param = param
        """The path of the field, such as `messages[2].content`."""


class InvalidResponse(ValueError):
    """The provider's answer is not a chat completion, so it cannot be checked."""


def required(value: object, kind: type[T], path: str) -> T:
    """The value of a request's field, which must be of this JSON type."""
    value = _whole(value) if kind is int else value
    if not isinstance(value, kind) or (kind is int and isinstance(value, bool)):
        raise InvalidRequest(f"{path} must be {_KINDS[kind]}.", path)
    return value


def optional(value: object, kind: type[T], path: str) -> T:
    """Like `required`, but a missing field or a null gives the empty value of the type."""
    return kind() if value is None else required(value, kind, path)


def received(value: object, kind: type[T], path: str) -> T:
    """Like `optional`, for a field of the provider's answer."""
    if value is None:
        return kind()
    value = _whole(value) if kind is int else value
    if not isinstance(value, kind):
        raise InvalidResponse(f"In the provider's answer, {path} is not {_KINDS[kind]}.")
    return value


def _whole(value: object) -> object:
    """JSON has one type of number, and some languages write 100 as 100.0."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def only(fields: Json, keys: Collection[str]) -> Json:
    return {key: value for key, value in fields.items() if key in keys}


def without(fields: Json, keys: Collection[str]) -> Json:
    return {key: value for key, value in fields.items() if key not in keys}


def fields_of(value: object, known: Collection[str], path: str) -> Json:
    """An object of a request, in which no key is a known one in another letter case.

    Some servers ignore the case of keys, and would read an unchecked `Content` as the `content`.
    """
    fields: Json = required(value, dict, path)
    for key in fields:
        if key not in known and (meant := key.casefold()) in known:
            raise InvalidRequest(f"In {path}, write the key {meant!r} in lower case.", path)
    return fields
