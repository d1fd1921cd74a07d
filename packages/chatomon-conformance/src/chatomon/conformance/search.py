"""Finds every text that an event carries, however deep."""

import dataclasses
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum

from pydantic import BaseModel

# What these hold is the run's machinery, which an event may point to but does not carry.
_MACHINERY = (
    "asyncio",
    "builtins",
    "chatomon.conformance",
    "chatomon.engine",
    "chatomon.orbitals",
    "httpcore",
    "httpx",
    "logging",
    "threading",
)


def texts_in(root: object) -> Iterator[str]:
    """Follows containers, exceptions, all fields of data classes and other public attributes."""
    seen: dict[int, object] = {}
    waiting = [root]
    while waiting:
        value = waiting.pop()
        if isinstance(value, str):
            yield value
        elif isinstance(value, bytes | bytearray):
            yield value.decode(errors="replace")
        elif not isinstance(value, int | float | type | Enum | None) and id(value) not in seen:
            seen[id(value)] = value
            waiting += _parts(value)


def _parts(value: object) -> Iterable[object]:
    if isinstance(value, Mapping):
        return (*value.keys(), *value.values())
    if isinstance(value, list | tuple | set | frozenset | deque):
        return value
    if isinstance(value, BaseException):
        return str(value), value.args, value.__cause__, vars(value)
    if type(value).__module__.startswith(_MACHINERY):
        return ()
    if isinstance(value, BaseModel):
        return *vars(value).values(), value.model_extra
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    names = (*getattr(value, "__dict__", ()), *getattr(value, "__slots__", ()))
    return [getattr(value, name, None) for name in names if not name.startswith("_")]
