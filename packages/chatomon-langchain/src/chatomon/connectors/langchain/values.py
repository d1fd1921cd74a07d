"""Reads and copies the user's own values: their fields, and their texts at any depth."""

from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass, replace
from operator import is_
from typing import Any

from langchain_core.messages import BaseMessage
from pydantic import BaseModel

from chatomon.connectors.langchain.extras import without

Fields = Mapping[str, Any]
Kinds = tuple[type, ...]


def fields_of(state: Any) -> Fields:
    """The keys of a dict, a pydantic model or a dataclass, with their values."""
    if isinstance(state, dict):
        return state
    if isinstance(state, BaseModel):
        return dict(state)
    return {f.name: getattr(state, f.name) for f in fields(state)} if is_dataclass(state) else {}


def with_fields(state: Any, values: Fields) -> Any:
    """A copy of a dict, a pydantic model or a dataclass. With fewer keys, the copy is a dict."""
    old = fields_of(state)
    if isinstance(state, dict) or values.keys() != old.keys():
        return dict(values)
    changed = {key: value for key, value in values.items() if value is not old[key]}
    if isinstance(state, BaseModel):
        return state.model_copy(update=changed)
    return replace(state, **changed)


def texts_in(value: Any, whole: Kinds = ()) -> list[Any]:
    """The parts that a person or a model may have written: all but numbers and booleans.

    An object of a kind in `whole` counts as one part.
    """
    found: list[Any] = []

    def note(part: Any) -> Any:
        found.append(part)
        return part

    _map_parts(note, value, whole)
    return found


def with_texts(value: Any, texts: list[Any]) -> Any:
    """The value, with these in the places of what `texts_in` has found."""
    remaining = iter(texts)
    return _map_parts(lambda _: next(remaining), value)


def with_edits(value: Any, edits: Mapping[str, str]) -> Any:
    """The value, with each text that is a key of `edits` replaced."""
    if not edits:
        return value
    return _map_parts(lambda part: edits.get(part, part) if isinstance(part, str) else part, value)


def _map_parts(
    change: Callable[[Any], Any], value: Any, whole: Kinds = (), outer: tuple[int, ...] = ()
) -> Any:
    """A copy of the same type, or the value itself if no part has changed."""
    if value is None or isinstance(value, int | float) or id(value) in outer:
        return value
    if isinstance(value, str):
        return value and change(value)
    inside = (*outer, id(value))
    if type(value) in (list, tuple, set):
        if set(map(type, value)) <= {int, float}:  # An embedding is passed over at once.
            return value
        items = [_map_parts(change, item, whole, inside) for item in value]
        return value if all(map(is_, items, value)) else type(value)(items)
    named = {} if isinstance(value, (type, *whole)) else fields_of(value)
    if not (named or isinstance(value, dict)):
        return change(value)
    own = without(named, ("type", "id")) if isinstance(value, BaseMessage) else named
    new = {key: _map_parts(change, item, whole, inside) for key, item in own.items()}
    is_same = all(map(is_, new.values(), own.values()))
    return value if is_same else with_fields(value, {**named, **new})
