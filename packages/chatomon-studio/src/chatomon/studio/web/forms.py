"""An orbital's form: the fields that the page shows, and the values that come back from them."""

import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from types import NoneType
from typing import Any

from chatomon import ChatomonConfigError, Orbital
from chatomon.studio.web import redaction
from chatomon.studio.web.parameters import (
    ABSENT,
    COMMON,
    Kind,
    Parameter,
    kind_of_type,
    parameters_of,
)
from chatomon.studio.web.values import COLLECTIONS, is_plain, same, texts_in


def form(cls: type[Orbital], orbital: Orbital | None = None) -> list[dict[str, Any]]:
    """The fields for the page, with the values of `orbital`, or else with the defaults."""
    fields = []
    for parameter in parameters_of(cls).values():
        value = parameter.read(orbital) if orbital else parameter.default
        kind = _field_kind(parameter, value)
        is_secret = (
            not is_public(parameter, orbital) if orbital else _holds_secret(parameter, value)
        )
        hidden = kind != "code" and is_secret
        fields.append(
            {
                "name": parameter.name,
                "kind": kind,
                "value": "" if hidden or kind == "code" else _field_text(value, kind),
                "hidden": hidden,
                "hidden_entries": len(value) if hidden and _has_entries(value) else 0,
                "set": value is not None and value is not ABSENT,
                "choices": [""] * parameter.accepts_none + list(map(str, parameter.choices)),
                "required": parameter.default is ABSENT,
                "common": parameter.name in COMMON,
                "help": parameter.help,
            }
        )
    return fields


def parse(
    cls: type[Orbital], entries: Mapping[str, str], orbital: Orbital | None = None
) -> dict[str, Any]:
    """The values of the fields that the user filled in. The constructor validates them later."""
    parameters = parameters_of(cls)
    if unknown := entries.keys() - parameters.keys():
        raise ChatomonConfigError(f"{cls.__name__} has no setting {min(unknown)!r}.")
    return {
        name: _parse_field(each, entries[name], each.read(orbital) if orbital else each.default)
        for name, each in parameters.items()
        if name in entries
    }


def with_hidden(
    entered: Mapping[str, Any], orbital: Orbital, replaced: Collection[str]
) -> dict[str, Any]:
    """The page cannot show a hidden list or dict, so entries add to it, unless it is `replaced`."""
    parameters, values = parameters_of(type(orbital)), dict(entered)
    for name in entered.keys() - set(replaced):
        new, hidden = entered[name], parameters[name].read(orbital)
        if not _has_entries(hidden) or is_public(parameters[name], orbital):
            continue
        if isinstance(hidden, Mapping) and isinstance(new, Mapping | None):
            values[name] = {**hidden, **(new or {})}
        elif not isinstance(hidden, Mapping) and isinstance(new, (*COLLECTIONS, NoneType)):
            both = [*hidden, *(entry for entry in new or () if entry not in list(hidden))]
            values[name] = set(both) if isinstance(new, set) else both
    return values


def is_public(parameter: Parameter, orbital: Orbital) -> bool:
    """Whether the page may see the parameter's value.

    `config()` holds no secrets, so a text that is in it is public. Any other text may be secret.
    """
    value = parameter.read(orbital)
    if value is ABSENT or not is_plain(value) or _holds_secret(parameter, value):
        return False
    if not value or isinstance(value, bool) or parameter.choices:
        return True
    has_secret_name = redaction.SECRET_NAME.search(parameter.name)
    if has_secret_name and isinstance(value, str):
        return False
    if any(map(redaction.holds_credential, texts_in(value))):
        return False
    shown = orbital.config().get(parameter.name)
    if isinstance(value, COLLECTIONS) and isinstance(shown, COLLECTIONS):
        return sorted(map(repr, value)) == sorted(map(repr, shown))
    is_harmless_number = isinstance(value, int | float) and not has_secret_name
    return is_harmless_number or same(value, shown)


def hidden_texts(orbital: Orbital) -> Iterator[str]:
    """The texts in the orbital's settings that the page must not see."""
    for parameter in parameters_of(type(orbital)).values():
        if not is_public(parameter, orbital):
            yield from texts_in(parameter.read(orbital))


def _has_entries(value: Any) -> bool:
    return isinstance(value, (Mapping, *COLLECTIONS)) and bool(value)


def _holds_secret(parameter: Parameter, value: Any) -> bool:
    return parameter.secret and value is not ABSENT and bool(value)


def _field_kind(parameter: Parameter, value: Any) -> Kind:
    """The kind of the current value, or if there is no value, the kind of the parameter's type."""
    if parameter.code_only or (value is not ABSENT and not is_plain(value)):
        return "code"
    if parameter.choices:
        return "choice"
    if value is None or value is ABSENT:
        return parameter.kind
    kind = kind_of_type(type(value)) or "json"
    return "json" if kind == "lines" and not all(map(_fits_on_a_line, value)) else kind


def _fits_on_a_line(item: Any) -> bool:
    return isinstance(item, str) and "\n" not in item and item == item.strip()


def _parse_field(parameter: Parameter, entered: str, current: Any) -> Any:
    kind = _field_kind(parameter, current)
    if kind == "code":
        raise ChatomonConfigError(f"{parameter.name} can be set only in code.")
    if not entered.strip() and (parameter.accepts_none or parameter.default is None):
        is_empty_already = isinstance(current, (Mapping, *COLLECTIONS)) and not current
        return current if is_empty_already else None
    if kind == "text":
        return entered
    if kind == "choice":
        return next((choice for choice in parameter.choices if str(choice) == entered), entered)
    if kind == "lines":
        lines = [line.strip() for line in entered.split("\n") if line.strip()]
        return set(lines) if isinstance(current, set | frozenset) else lines
    with suppress(ValueError, RecursionError):
        value = json.loads(entered)
        if is_plain(value) and kind in ("json", kind_of_type(type(value))):
            return value
    wanted = {"number": "a number", "switch": "true or false", "json": "JSON"}[kind]
    raise ChatomonConfigError(f"{parameter.name} must be {wanted}, not {entered[:60]!r}.")


def _field_text(value: Any, kind: Kind) -> str:
    if value is None or value is ABSENT:
        return ""
    if kind == "lines":
        return "\n".join(sorted(value) if isinstance(value, set | frozenset) else value)
    if kind in ("text", "choice"):
        return str(value)
    return json.dumps(
        value, ensure_ascii=False, default=lambda v: dict(v) if isinstance(v, Mapping) else list(v)
    )
