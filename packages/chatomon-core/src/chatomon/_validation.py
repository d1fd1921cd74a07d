"""Validators for single settings, which need no pydantic. Each returns the value to keep."""

import inspect
from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from chatomon.errors import ChatomonConfigError
from chatomon.schemas import OrbitalContext, ReplyText

if TYPE_CHECKING:
    from pydantic import ValidationError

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


def arguments_by_tool(name: str, value: Any) -> dict[str, tuple[str, ...]]:
    if not isinstance(value, Mapping):
        raise ChatomonConfigError(f"{name} must be a dict, such as {{'send_receipt': ['to']}}.")
    checked = {}
    for tool, arguments in value.items():
        text(f"Each tool's name in {name}", tool)
        checked[tool] = texts(f"{name}[{tool!r}]", arguments)
        if not checked[tool]:
            raise ChatomonConfigError(f"{name}[{tool!r}] must name at least one argument.")
    return checked


def choice(setting: str, value: T, choices: Iterable[T]) -> T:
    if value not in (choices := tuple(choices)):
        wanted = " or ".join(map(repr, choices))
        raise ChatomonConfigError(f"{setting} must be {wanted}, not {value!r}.")
    return value


def tenant(value: object) -> str:
    """A tenant's name. An id from a database, which is a number or a UUID, counts as its text."""
    if isinstance(value, str) and value.strip():
        return value

    from uuid import UUID

    if type(value) is int or isinstance(value, UUID):
        return str(value)
    given = "none" if value is None or isinstance(value, str) else f"a {type(value).__name__}"
    raise ChatomonConfigError(
        f"This atom has tenants, so each turn needs a tenant's name, but this one has {given}. "
        'Give it with turn_scope({"tenant": ...}), or from the connector\'s turn_metadata.'
    )


def function(setting: str, value: T) -> T:
    if value is not None and not callable(value):
        raise ChatomonConfigError(f"{setting} must be a function, not {value!r}.")
    return value


def reply(setting: str, value: ReplyText) -> ReplyText:
    if inspect.iscoroutinefunction(value):
        raise ChatomonConfigError(f"{setting} must be a text or a plain function, not async.")
    return value if callable(value) else text(setting, value)


def render(reply: ReplyText, ctx: OrbitalContext) -> str:
    """The text of a reply setting. If the setting is a function, it is called with `ctx`."""
    return text("A reply function's result", reply(ctx)) if callable(reply) else reply


def suggestion(wrong: str, names: Iterable[str]) -> str:
    """A sentence that gives the name nearest in spelling to `wrong`, or else all the names."""
    from difflib import get_close_matches

    nearest = get_close_matches(wrong, names := list(names), n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(names)}."


def explain(setting: str, error: "ValidationError") -> str:
    """Pydantic's first complaint, as a sentence about the setting."""
    problem = error.errors()[0]
    place = setting + "".join(f"[{part!r}]" for part in problem["loc"])
    message = problem["msg"].removeprefix("Value error, ")
    if not message.endswith("."):
        message += f", not {problem['input']!r}."
    if message.startswith("Input "):
        return place + message.removeprefix("Input").replace(" should ", " must ", 1)
    return f"{place}: {message}"


def argument_names(
    tool: str, names: Collection[str], given: Collection[str], suspects: Collection[str]
) -> None:
    """Refuse a name that is not `given` in a call, if one of the `suspects` is nearly that name."""
    from difflib import get_close_matches

    others = {other.casefold(): other for other in suspects if other not in names}
    for name in names:
        if name not in given and (meant := get_close_matches(name.casefold(), others, 1, 0.85)):
            raise ChatomonConfigError(
                f"{tool} was called with {others[meant[0]]!r}, but the setting names {name!r}. "
                "Correct the name, or list both."
            )
