"""Checks for the settings of atoms and orbitals. Each returns the value that it accepts."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from chatomon.errors import ChatomonConfigError
from chatomon.schemas import OrbitalContext, ReplyText

T = TypeVar("T")


def integer(setting: str, value: int, *, least: int = 1) -> int:
    if type(value) is not int or value < least:
        wanted = "a positive integer" if least == 1 else f"an integer of at least {least}"
        raise ChatomonConfigError(f"{setting} must be {wanted}, not {value!r}.")
    return value


def seconds(setting: str, value: float) -> float:
    if type(value) not in (int, float) or not 0 < value < float("inf"):
        raise ChatomonConfigError(f"{setting} must be a positive number of seconds, not {value!r}.")
    return float(value)


def text(setting: str, value: str) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ChatomonConfigError(f"{setting} must be a text that is not blank, not {value!r}.")
    return value


def texts(setting: str, values: Iterable[str]) -> tuple[str, ...]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise ChatomonConfigError(f"{setting} must be a list of texts, such as [{values!r}].")
    return tuple(text(f"Each of {setting}", value) for value in values)


def choice(setting: str, value: T, choices: Iterable[T]) -> T:
    if value not in (choices := tuple(choices)):
        wanted = " or ".join(map(repr, choices))
        raise ChatomonConfigError(f"{setting} must be {wanted}, not {value!r}.")
    return value


def function(setting: str, value: Callable[..., Any] | None) -> None:
    if value is not None and not callable(value):
        raise ChatomonConfigError(f"{setting} must be a function, not {value!r}.")


def reply(setting: str, value: ReplyText) -> ReplyText:
    if inspect.iscoroutinefunction(value):
        raise ChatomonConfigError(f"{setting} must be a text or a plain function, not async.")
    return value if callable(value) else text(setting, value)


def render(reply: ReplyText, ctx: OrbitalContext) -> str:
    """The words of a reply setting in this context."""
    return text("A reply function's result", reply(ctx)) if callable(reply) else reply
