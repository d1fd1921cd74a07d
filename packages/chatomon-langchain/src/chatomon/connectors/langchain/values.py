"""Reads and copies the user's own values: their fields, and their texts at any depth."""

import re
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import fields, is_dataclass
from itertools import chain
from operator import is_
from string import punctuation
from typing import Any

from langchain_core.messages import BaseMessage
from pydantic import BaseModel

from chatomon.connectors.langchain.extras import without

Fields = Mapping[str, Any]
Kinds = tuple[type, ...]

DICTS = dict, OrderedDict, defaultdict, Counter
"""The kinds of dict that are known to be safe to copy."""

_SIGNS = rf"[\s{re.escape(punctuation)}]*+"
_WORD = "(?:(?:[A-Z][a-z]{2,15}+){2,5}|[A-Za-z]{1,19})"
"""Twenty letters could be an API key, unless they are words in camel case."""
_NAME = rf"{_WORD}(?:[_-]{_WORD}){{0,4}}(?:[_-]?\d\d?)?"
LABEL = re.compile(rf"{_SIGNS}(?:{_NAME}|\d{{1,4}}|\d\d?[./]\d{{1,3}})?{_SIGNS}")
"""One name or a small number, such as a router's choice or a grader's score."""


def fields_of(state: Any) -> Fields:
    """The keys of a dict, a pydantic model or a dataclass, with their values."""
    if isinstance(state, dict):
        return state
    if isinstance(state, BaseModel):
        return dict(BaseModel.__iter__(state))  # A model may have its own `keys` or `__iter__`.
    names = [field.name for field in fields(state)] if is_dataclass(state) else []
    return {name: getattr(state, name) for name in names if hasattr(state, name)}


def with_fields(state: Any, values: Fields) -> Any:
    """A copy of a dict, a pydantic model or a dataclass. With fewer keys, the copy is a dict."""
    old = fields_of(state)
    if values.keys() != old.keys() or (isinstance(state, dict) and type(state) not in DICTS):
        return dict(values)
    changed = {key: value for key, value in values.items() if value is not old[key]}
    if isinstance(state, BaseModel):
        return state.model_copy(update=changed)
    own = copy(state)  # `dataclasses.replace` would run `__post_init__` again.
    put = type(own).__setitem__ if isinstance(own, dict) else object.__setattr__
    for key, value in changed.items():
        put(own, key, value)
    return own


def is_tuple(value: Any) -> bool:
    """Whether this is a plain or a named tuple."""
    return type(value) is tuple or (isinstance(value, tuple) and hasattr(value, "_make"))


def with_items(value: Any, items: list[Any]) -> Any:
    """A collection like this one, with these items. Those of a dict are keys and values in turn."""
    if isinstance(value, dict):
        own = copy(value) if type(value) in DICTS else {}
        own.clear()
        for key, member in zip(items[::2], items[1::2], strict=True):
            own[key] = member
        return own
    if isinstance(value, deque):
        return deque(items, value.maxlen)
    return getattr(value, "_make", type(value))(items)


def is_text_key(key: object) -> bool:
    """Whether a dict's key may be data, such as a query, and not the name of a field."""
    return isinstance(key, str) and not LABEL.fullmatch(key)


def texts_in(value: Any, whole: Kinds = (), keys: bool = False) -> list[Any]:
    """The parts that a person or a model may have written: all but numbers and booleans.

    An object of a kind in `whole` counts as one part. With `keys`, a dict's text keys count too.
    """
    found: list[Any] = []

    def note(part: Any) -> Any:
        found.append(part)
        return part

    _map_parts(note, value, whole, keys)
    return found


def with_texts(value: Any, texts: list[Any]) -> Any:
    """The value, with these in the places of what `texts_in` has found."""
    remaining = iter(texts)
    return _map_parts(lambda _: next(remaining), value)


def with_edits(value: Any, edits: Mapping[str, str]) -> Any:
    """The value, with each text that is a key of `edits` replaced."""
    if not (edits := {old: new for old, new in edits.items() if new != old}):
        return value

    def edited(part: Any) -> Any:
        return edits.get(part, part) if isinstance(part, str) else part

    return _map_parts(edited, value, keys=True)


def _map_parts(
    change: Callable[[Any], Any], value: Any, whole: Kinds = (), keys: bool = False
) -> Any:
    """A copy of the same type, or the value itself if no part has changed.

    A state may be very deep, or hold one object in many places. So this does not recurse, and it
    reads each object once.
    """
    copies: dict[int, Any] = {}
    stack = [top := _Copy([value], [value])]
    while stack:
        current = stack[-1]
        for member in current.unread:
            if isinstance(member, str):
                member = member and change(member)
            elif id(member) in copies:
                member = copies[id(member)]
            elif (members := _members_of(member, whole, keys)) is None:
                member = change(member)
            elif members:
                copies[id(member)] = member  # A value that holds itself keeps the original.
                stack.append(_Copy(member, members))
                break
            current.new.append(member)
        else:
            copies[id(current.value)] = finished = stack.pop().finished()
            if stack:
                stack[-1].new.append(finished)
    return top.new[0]


def _members_of(value: Any, whole: Kinds, keys: bool) -> list[Any] | Fields | None:
    """The members that may hold a text, or None if the value counts as one part."""
    if value is None or isinstance(value, int | float):
        return []
    if type(value) in (list, set, deque) or is_tuple(value):
        is_numeric = set(map(type, value)) <= {int, float}  # An embedding is passed over at once.
        return [] if is_numeric else list(value)
    if keys and isinstance(value, dict) and any(map(is_text_key, value)):
        return list(chain(*value.items()))
    named = {} if isinstance(value, (type, *whole)) else fields_of(value)
    if not (named or isinstance(value, dict)):
        return None
    return without(named, ("type", "id")) if isinstance(value, BaseMessage) else dict(named)


class _Copy:
    """A list, dict or object whose members `_map_parts` is going through."""

    def __init__(self, value: Any, members: list[Any] | Fields) -> None:
        self.value, self.members = value, members
        self.old = members if isinstance(members, list) else members.values()
        self.unread = iter(self.old)
        self.new: list[Any] = []

    def finished(self) -> Any:
        if all(map(is_, self.new, self.old)):
            return self.value
        if isinstance(self.members, list):
            return with_items(self.value, self.new)
        changed = dict(zip(self.members, self.new, strict=True))
        return with_fields(self.value, {**fields_of(self.value), **changed})
