"""Records which parts of its context a check reads.

A verdict can be reused wherever the text and those parts are the same. So a request id in the
metadata costs nothing unless a check looks at it, and a tenant that a check does look at keeps its
verdicts apart from those of other tenants.
"""

import json
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, fields, is_dataclass
from hashlib import sha256
from operator import itemgetter
from typing import Any

from chatomon.engine.history import Prefix
from chatomon.schemas import History, Message, OrbitalContext
from chatomon.schemas.conversation import Lazy
from chatomon.schemas.frozen import FrozenDict

Read = tuple[str, Hashable]
"""A field of the context, and which part of the field: a key, a slice, or `WHOLE`."""

WHOLE = ...
UNKNOWABLE = object()
"""The value of something that cannot be compared later, such as a client in the metadata."""

_TAKEN = "metadata taken"
"""Stands for a mapping that a check has taken, until a method of the mapping notes a read."""
_FIELDS = frozenset(f.name for f in fields(OrbitalContext) if f.name[0] != "_") - {"turn_id"}
"""The turn's id is random. A check may log the id, but cannot learn anything from it."""
_LONGEST_SLICE = 64
"""A longer slice of the history counts as all of it, whose digest is quicker to compare."""


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class WatchedContext(OrbitalContext):
    """A context that notes each read of a field."""

    _reads: dict[Read, None] = field(default_factory=dict)

    def __getattribute__(self, name: str) -> Any:
        value = object.__getattribute__(self, name)
        if name not in _FIELDS:
            return value
        reads = object.__getattribute__(self, "_reads")
        if name == "history":
            return _WatchedHistory(value, reads)
        if name == "metadata":
            is_from_a_copy = isinstance(value, _WatchedMetadata)
            return value if is_from_a_copy else _WatchedMetadata(value, reads)
        reads[name, WHOLE] = None
        return value


def reads_are_among(ctx: OrbitalContext, names: frozenset[str]) -> bool:
    """Whether nothing but these fields has been read of a watched context."""
    assert isinstance(ctx, WatchedContext)
    return names.issuperset(map(itemgetter(0), ctx._reads))


def reads_of(ctx: OrbitalContext) -> list[Read]:
    """What has been read of a watched context so far."""
    assert isinstance(ctx, WatchedContext)
    # Compiled code can read a dict without calling its methods.
    return [("metadata", WHOLE) if read[0] == _TAKEN else read for read in ctx._reads]


def value_of(ctx: OrbitalContext, read: Read) -> object:
    """What a check finds if it makes this read, in a form that can be compared and printed."""
    name, part = read
    value = object.__getattribute__(ctx, name)
    if name == "history":
        return _part_of_history(value, part)
    if name == "metadata" and part is not WHOLE:
        value = [value[part]] if part in value else []
    return value if value is None or isinstance(value, str | int) else _as_json(value)


def _part_of_history(history: Prefix, part: Any) -> object:
    match part:
        case "any":
            return bool(history)
        case "length":
            return len(history)
        case "user_turns":
            return history.user_turns()
        case (start, stop, step):
            return history[start:stop:step]
    return history.digest()


def _as_json(value: object) -> object:
    try:
        return json.dumps(value, sort_keys=True, default=_strictly_plain)
    except (TypeError, ValueError, RecursionError):
        return UNKNOWABLE


def _strictly_plain(value: object) -> Any:
    """One level of an object, with its type. An object's own JSON may hide what a check can see."""
    from pydantic import BaseModel
    from pydantic_core import to_jsonable_python

    if isinstance(value, Iterator):  # Reading it would use it up.
        raise TypeError
    content: Any
    if isinstance(value, Lazy):
        content = tuple(value)
    elif isinstance(value, BaseModel):
        content = [dict(value), value.__pydantic_private__]
    elif is_dataclass(value):
        content = [getattr(value, member.name) for member in fields(value)]
    elif reveal := getattr(value, "get_secret_value", None):
        content = sha256(ascii(reveal()).encode()).hexdigest()
    else:
        content = to_jsonable_python(value)
    return {f"{type(value).__module__}.{type(value).__qualname__}": content}


class _WatchedHistory(History):
    def __init__(self, history: Prefix, reads: dict[Read, None]) -> None:
        super().__init__(tuple)  # Nothing is loaded: each method reads `history`.
        self._history, self._reads = history, reads

    def _read(self, part: Hashable) -> Prefix:
        self._reads["history", part] = None
        return self._history

    def __bool__(self) -> bool:
        return bool(self._read("any"))

    def __len__(self) -> int:
        return len(self._read("length"))

    def __iter__(self) -> Iterator[Message]:
        return iter(self._read(WHOLE))

    def __getitem__(self, index: Any) -> Any:
        cut = index if isinstance(index, slice) else slice(index, index + 1 or None)
        is_short = len(range(len(self._history))[cut]) <= _LONGEST_SLICE
        return self._read((cut.start, cut.stop, cut.step) if is_short else WHOLE)[index]

    def user_turns(self) -> int:
        return self._read("user_turns").user_turns()


def _noting(method: Callable[..., Any], by_key: bool = False) -> Any:
    def noted(self: "_WatchedMetadata", *args: Any) -> Any:
        self.reads.pop(self.taken, None)
        self.reads["metadata", args[0] if by_key else WHOLE] = None
        return method(self, *args)

    return noted


class _WatchedMetadata(FrozenDict[Any]):
    __slots__ = ("reads", "taken")

    def __init__(self, metadata: Any, reads: dict[Read, None]) -> None:
        super().__init__(metadata)
        self.reads, self.taken = reads, (_TAKEN, object())
        reads[self.taken] = None

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenDict, (dict(self),)

    __getitem__ = _noting(dict.__getitem__, by_key=True)
    __contains__ = _noting(dict.__contains__, by_key=True)
    get = _noting(dict.get, by_key=True)
    __iter__ = _noting(dict.__iter__)
    __len__ = _noting(dict.__len__)
    __eq__ = _noting(dict.__eq__)
    __ne__ = _noting(dict.__ne__)
    __or__ = _noting(dict.__or__)
    __repr__ = _noting(dict.__repr__)
    __hash__ = _noting(FrozenDict.__hash__)
    keys = _noting(dict.keys)
    values = _noting(dict.values)
    items = _noting(dict.items)
    copy = _noting(dict.copy)
