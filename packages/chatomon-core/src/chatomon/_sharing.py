"""Lets orbitals share what is costly to make, as those of a thousand tenants must."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")

_in_use: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()


def shared(make: Callable[..., T], *arguments: Hashable) -> T:
    """`make(*arguments)`, or the result of an equal call that is still in use. Do not change it."""
    key = make, arguments
    made: T | None = _in_use.get(key)
    if made is None:
        made = _in_use[key] = make(*arguments)
    return made
