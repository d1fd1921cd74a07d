"""Keeps a node's changes in place out of the state until they have been checked.

Streams and saves in the background hold the state's own objects. So a node works on copies, and
what it has changed in them goes into the originals afterwards, as it would have without a guard.
"""

from copy import copy
from dataclasses import is_dataclass
from operator import is_
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable
from pydantic import BaseModel

from chatomon.connectors.langchain.values import Fields, fields_of

Members = list[Any] | Fields

_SCALARS = {str, int, float, bool, type(None)}


class Change(NamedTuple):
    """Only what is new in an object, so that parallel nodes keep each other's changes."""

    original: Any
    new: Members
    removed: list[Any] | None
    """The keys that are gone. With None, `new` takes the place of all items of a list or set."""

    def apply(self) -> None:
        original, new, removed = self
        if not isinstance(new, list):
            for key in removed or ():
                (original if isinstance(original, dict) else vars(original)).pop(key, None)
            for key, value in new.items():
                _set(original, key, value)
            return
        if removed is None:
            original.clear()
        (original.update if isinstance(original, set) else original.extend)(new)


class WorkingCopy:
    def __init__(self) -> None:
        self._copies: dict[int, Any] = {}
        self._unfilled: list[tuple[Any, Any]] = []
        self._watched: list[tuple[Any, Any, Members]] = []
        """Each original with its copy, and the members that the copy had at first."""

    def of(self, value: Any) -> Any:
        """A copy of each list, set, dict, message, pydantic model and dataclass, at any depth."""
        copied = self._copy(value)
        while self._unfilled:  # A state may be too deep for recursion.
            original, own = self._unfilled.pop()
            members = _members(own)
            if not _SCALARS.issuperset(map(type, _values(members))) and type(own) is not set:
                pairs = enumerate(members) if isinstance(members, list) else members.items()
                for key, member in pairs:
                    if (inner := self._copy(member)) is not member:
                        _set(own, key, inner)
                members = _members(own)
            self._watched.append((original, own, members))
        return copied

    def take_changes(self) -> list[Change]:
        """Call this when the node has ended. A second call gives nothing."""
        watched, self._watched = self._watched, []
        changes = (_change(original, before, _members(own)) for original, own, before in watched)
        return [change for change in changes if change.new or change.removed != []]

    def _copy(self, value: Any) -> Any:
        if type(value) is tuple:
            return tuple(map(self._copy, value))
        if id(value) not in self._copies and _has_members(value):
            self._copies[id(value)] = own = copy(value)
            self._unfilled.append((value, own))
        return self._copies.get(id(value), value)


def _has_members(value: Any) -> bool:
    if type(value) in (list, set) or isinstance(value, dict | BaseMessage):
        return True
    is_record = isinstance(value, BaseModel) or is_dataclass(value)
    return is_record and not isinstance(value, type | Runnable)


def _members(value: Any) -> Any:
    if isinstance(value, list | set):
        return list(value)
    return {"content": value.content} if isinstance(value, BaseMessage) else dict(fields_of(value))


def _values(members: Members) -> Any:
    return members if isinstance(members, list) else members.values()


def _change(original: Any, before: Any, now: Any) -> Change:
    if isinstance(now, list):
        if len(now) >= len(before) and all(map(is_, now, before)):
            return Change(original, now[len(before) :], [])
        return Change(original, now, None)
    new = {
        key: value for key, value in now.items() if key not in before or value is not before[key]
    }
    return Change(original, new, [key for key in before if key not in now])


def _set(holder: Any, key: Any, value: Any) -> None:
    if isinstance(holder, list | dict):
        holder[key] = value
    elif key in (getattr(holder, "model_extra", None) or ()):
        holder.model_extra[key] = value
    else:
        object.__setattr__(holder, key, value)  # It may be frozen, and hold a list.
