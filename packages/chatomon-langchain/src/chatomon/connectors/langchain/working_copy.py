"""Keeps a node's changes in place out of the state until they have been checked.

Streams and saves in the background hold the state's own objects. So a node works on copies, and
what it has changed in them goes into the originals afterwards, as it would have without a guard.
"""

from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from copy import copy
from dataclasses import is_dataclass
from enum import Enum
from operator import is_
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable
from pydantic import BaseModel

from chatomon.connectors.langchain.values import DICTS, is_text_key, is_tuple, with_items

Members = dict[Any, Any] | list[Any]
"""What an object holds, by key, attribute or position. A set's items are their own keys."""

_SCALARS = {str, int, float, bool, type(None)}
_COLLECTIONS = {list, set, deque, *DICTS}
_ANY_COLLECTION = list, set, deque, dict


class Change(NamedTuple):
    """Only what is new in an object, so that parallel nodes keep each other's changes."""

    original: Any
    new: dict[Any, Any]
    removed: list[Any]
    old_length: int


class WorkingCopy:
    """Copies of the collections, messages, pydantic models and dataclasses in a node's state."""

    def __init__(self) -> None:
        self.shared: list[Any] = []
        """The objects for which no copy can stand in. The node changes these themselves."""
        self._originals: dict[int, Any] = {}
        """By the id of the copy."""
        self._copies: dict[int, Any] = {}
        """By the id of the original."""
        self._watched: list[tuple[Any, Members]] = []
        """Each copy, and the members that it had at first."""
        self._messages: list[tuple[BaseMessage, Members]] = []
        """Each copy of a message, and the members that the original had."""

    def of(self, state: Any, unwatched: Iterable[Any]) -> Any:
        """The state as the node gets it. Call this once."""
        self._copies = {id(value): value for value in unwatched}
        copied = self._copy(state, is_record_state=not isinstance(state, _ANY_COLLECTION))
        for own, members in self._watched:  # It grows. A state may be too deep for recursion.
            _replace_members(self._copy, own, members)
        return copied

    def _copy(self, value: Any, is_record_state: bool = False) -> Any:
        if id(value) in self._copies:
            return self._copies[id(value)]
        if isinstance(value, BaseMessage):
            own = self._copy_message(value)
        elif is_tuple(value):
            return _map_tuple(self._copy, value)
        elif not _has_members(value):
            return value
        elif type(value) in _COLLECTIONS or is_record_state or not _must_be_shared(value):
            self._watched.append((own := copy(value), _members(value)))
        else:
            self.shared.append(value)
            return self._copies.setdefault(id(value), value)
        self._copies[id(value)], self._originals[id(own)] = own, value
        return own

    def _copy_message(self, message: BaseMessage) -> BaseMessage:
        """A history is long, so each field is compared as a whole, not each dict in it."""
        own, members = copy(message), _members(message)
        fields = vars(own)
        for name, value in fields.items():
            if name == "artifact":  # It may be any object.
                fields[name] = members[name] = self._copy(value)
            elif type(value) not in _SCALARS:
                fields[name] = self._copy_json(value)
        self._messages.append((own, members))
        return own

    def _copy_json(self, value: Any) -> Any:
        if type(value) in _SCALARS:
            return value
        if type(value) is dict:
            return {key: self._copy_json(each) for key, each in value.items()} if value else {}
        if type(value) is list:
            return list(map(self._copy_json, value)) if value else []
        return self._copy(value)

    def take_changes(self) -> list[Change]:
        """Call this when the node has ended. A second call gives nothing."""
        changes = []
        for own, before in self._watched:
            if not _is_unchanged(before, now := _members(own)):
                changes.append(_change(self._originals[id(own)], before, now, is_))
        for own, before in self._messages:
            if not _is_equal(before, now := _members(own)):
                changes.append(_change(self._originals[id(own)], before, now, _is_equal))
        self._watched, self._messages = [], []
        return changes

    def write_back(self, changes: list[Change], edits: Mapping[str, str]) -> None:
        """Change the originals. `edits` apply to the new texts, and to what is shared."""
        self.with_originals(
            [change.new for change in changes] + (self.shared if edits else []), edits
        )
        for change in changes:
            _apply(*change)

    def with_originals(self, value: Any, edits: Mapping[str, str] | None = None) -> Any:
        """The value, changed in place so that it holds no copy. Later nodes then share objects."""
        unread: list[Any] = []
        seen: dict[int, Any] = {}

        def original_of(member: Any) -> Any:
            if id(member) in self._originals:
                return self._originals[id(member)]
            if is_tuple(member):
                return _map_tuple(original_of, member)
            if id(member) not in seen and _has_members(member):
                unread.append(seen.setdefault(id(member), member))
            return edits.get(member, member) if edits and isinstance(member, str) else member

        value = original_of(value) if self._originals else value
        while unread:
            holder = unread.pop()
            _replace_members(original_of, holder, _members(holder), bool(edits))
            if edits and isinstance(holder, dict):
                for key in [key for key in holder if key in edits and is_text_key(key)]:
                    holder[edits[key]] = holder.pop(key)
        return value


def _has_members(value: Any) -> bool:
    if isinstance(value, BaseModel) or is_dataclass(value):
        return not isinstance(value, type | Runnable)
    return isinstance(value, _ANY_COLLECTION)


def _must_be_shared(value: Any) -> bool:
    """Whether this is a constant, a live resource, or a collection with rules of its own."""
    if isinstance(value, (*_ANY_COLLECTION, BaseException)) or hasattr(type(value), "__del__"):
        return True
    with suppress(TypeError, RecursionError):
        hash(value)  # It may be a key somewhere, or be compared by identity.
        return True
    attributes = _members(value)
    private = attributes.get("__pydantic_private__") or {}
    return any(map(_is_resource, (*attributes.values(), *private.values())))


def _is_resource(value: Any) -> bool:
    """Such as a lock or a client: unlike data, it is equal only to itself."""
    is_constant = value is None or isinstance(value, Enum) or callable(value)
    compare: object = type(value).__eq__
    return not is_constant and compare is object.__eq__


def _members(value: Any) -> Any:
    if isinstance(value, dict):
        return dict(value)
    if isinstance(value, list | deque):
        return list(value)
    if isinstance(value, set):
        return {item: item for item in list(value)}
    state: Any = object.__getstate__(value)  # With slots, it is a pair.
    return {**(state[0] or {}), **state[1]} if isinstance(state, tuple) else dict(state or {})


def _replace_members(
    replace: Callable[[Any], Any], holder: Any, members: Members, texts_too: bool = False
) -> None:
    """Change both the holder and `members`."""
    if not texts_too and _SCALARS.issuperset(map(type, _values(members))):
        return  # An embedding is passed over at once.
    for key, member in _keyed(members).items():
        if (new := replace(member)) is not member:
            members[key] = new
            _set(holder, key, new)


def _map_tuple(replace: Callable[[Any], Any], value: tuple[Any, ...]) -> Any:
    items = list(map(replace, value))
    return value if all(map(is_, items, value)) else with_items(value, items)


def _values(members: Members) -> Iterable[Any]:
    return members if isinstance(members, list) else members.values()


def _keyed(members: Members) -> dict[Any, Any]:
    return dict(enumerate(members)) if isinstance(members, list) else members


def _is_unchanged(before: Members, now: Members) -> bool:
    has_same_keys = len(now) == len(before) if isinstance(now, list) else list(now) == list(before)
    return has_same_keys and all(map(is_, _values(now), _values(before)))


def _is_equal(one: Any, other: Any) -> bool:
    with suppress(Exception):  # An array, for one, has no truth value.
        return one is other or bool(one == other)
    return False


def _change(original: Any, before: Members, now: Members, is_same: Callable[..., bool]) -> Change:
    before, now = _keyed(before), _keyed(now)
    kept = [key for key in before if key in now]
    if isinstance(original, dict) and kept != list(now)[: len(kept)]:
        return Change(original, now, list(before), len(before))  # The order has changed.
    new = {key: now[key] for key in now if key not in before or not is_same(now[key], before[key])}
    return Change(original, new, [key for key in before if key not in now], len(before))


def _apply(original: Any, new: dict[Any, Any], removed: list[Any], old_length: int) -> None:
    if isinstance(original, list | deque):  # A parallel node may have changed its length.
        for position in reversed(removed):
            with suppress(IndexError):
                del original[position]
        for position, item in new.items():
            if position < min(old_length, len(original)):
                original[position] = item
            else:
                original.append(item)
        return
    for key in removed:
        with suppress(KeyError, AttributeError):
            _remove(original, key)
    for key, member in new.items():
        _set(original, key, member)


def _set(holder: Any, key: Any, value: Any) -> None:
    if isinstance(holder, dict | list | deque):
        holder[key] = value
    elif isinstance(holder, set):
        holder.discard(key)
        holder.add(value)
    else:
        object.__setattr__(holder, key, value)  # It may be frozen, and hold a list.


def _remove(holder: Any, key: Any) -> None:
    if isinstance(holder, dict):
        del holder[key]
    elif isinstance(holder, set):
        holder.remove(key)
    else:
        object.__delattr__(holder, key)
