"""What frozen data needs beyond `dataclass(frozen=True)`."""

from collections.abc import Callable
from typing import Any, NoReturn, ParamSpec, TypeVar, cast

P = ParamSpec("P")
T = TypeVar("T")


class FrozenDict(dict[str, T]):
    """A read-only dict. Unlike a mapping proxy, it can be pickled and written as JSON."""

    __slots__ = ()

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("This mapping is read-only.")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (dict(self),)


EMPTY: FrozenDict[Any] = FrozenDict()


def quick(cls: Callable[P, T]) -> Callable[P, T]:
    """A keyword constructor for a frozen dataclass, several times as fast as its own.

    The generated `__init__` sets each field through `object.__setattr__`. This one hands over
    the keywords whole and leaves defaults on the class; only the type checker checks the call.
    """
    new, assign, kind = object.__new__, object.__setattr__, cast("type[T]", cls)

    def construct(*_: P.args, **fields: P.kwargs) -> T:
        instance = new(kind)
        assign(instance, "__dict__", fields)
        return instance

    return construct
