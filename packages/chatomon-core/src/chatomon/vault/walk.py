"""Changes the texts within nested data, and keeps its types."""

import copy
import dataclasses
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any


def rewritten(value: Any, change: Callable[[Any], Any]) -> Any:
    """A copy with `change` applied to each leaf and key. What does not change is not copied."""
    if isinstance(value, str | int | float):
        return change(value)
    if isinstance(value, Mapping):
        pairs = list(value.items())
        changed = rewritten(pairs, change)
        return value if changed is pairs else dict(changed)
    if isinstance(value, list | tuple | set | frozenset | deque):
        items = [rewritten(item, change) for item in value]
        if all(new is old for new, old in zip(items, value, strict=True)):
            return value
        return getattr(value, "_make", type(value))(items)
    from pydantic import BaseModel

    if isinstance(value, BaseModel):
        fields = _changed(dict(value), change)
        value = value.model_copy(update=fields) if fields else value
        computed = {name: getattr(value, name) for name in type(value).model_computed_fields}
        # A computed field cannot be set, so the model gives way to its data.
        return rewritten(value.model_dump(), change) if _changed(computed, change) else value
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = (field.name for field in dataclasses.fields(value))
        if fields := _changed({name: getattr(value, name, None) for name in names}, change):
            value = copy.copy(value)
            for name, new in fields.items():
                object.__setattr__(value, name, new)  # It may be frozen.
        return value
    return change(value)


def _changed(fields: dict[str, Any], change: Callable[[Any], Any]) -> dict[str, Any]:
    pairs = ((name, rewritten(old, change)) for name, old in fields.items())
    return {name: new for name, new in pairs if new is not fields[name]}
