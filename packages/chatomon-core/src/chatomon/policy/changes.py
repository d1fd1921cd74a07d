"""Changes to a policy, as a tool such as the studio asks for them.

Each change works on the file's data: dicts, lists and texts. `editing` then writes the difference.
With `tenant=`, a change goes to that tenant's part of the file, and otherwise to the base policy.
"""

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Literal

from chatomon import _validation
from chatomon.policy import keys, values
from chatomon.policy.errors import PolicyError
from chatomon.schemas import SIDES, Side
from chatomon.settings import settings_of

Data = dict[str, Any]
Mode = Literal["on", "shadow", "off"]

_SWITCHES: dict[Mode, dict[str, bool]] = {
    "on": {"enabled": True, "shadow": False},
    "shadow": {"enabled": True, "shadow": True},
    "off": {"enabled": False},
}


@dataclass(frozen=True)
class SetOption:
    """Set `instructions`, `refusal` or another of the atom's options. `None` is the default."""

    name: str
    value: Any
    tenant: str | None = None

    def apply(self, file: Data) -> None:
        _validation.choice("An option", self.name, settings_of(keys.Options))
        layer = _Layer(file, self.tenant)
        _set(layer.own, self.name, self.value, inherited=_get(layer.base, self.name))


@dataclass(frozen=True)
class Configure:
    """Change some of an orbital's settings. `None` is a setting's default.

    To add an orbital, give a new name and its `"type"`, and put the name in an `Order`.
    """

    orbital: str
    settings: Mapping[str, Any]
    tenant: str | None = None

    def apply(self, file: Data) -> None:
        layer = _Layer(file, self.tenant)
        entry, inherited = layer.entries(self.orbital)
        for name, value in self.settings.items():
            _set(entry, name, value, inherited=_get(inherited, name))
        layer.store_entry(self.orbital, entry)


@dataclass(frozen=True)
class Switch:
    """Switch an orbital on, off or to shadow: on one side, or by default on all."""

    orbital: str
    mode: Mode
    side: Side | None = None
    tenant: str | None = None

    def apply(self, file: Data) -> None:
        layer = _Layer(file, self.tenant)
        wanted = _SWITCHES[_validation.choice("mode", self.mode, _SWITCHES)]
        sides = [side for side in SIDES if self.orbital in _names(layer.chain(side))]
        if not sides or self.side not in (None, *sides):
            raise PolicyError(f"{self.orbital!r} is not in {self.side or 'any chain'}.")
        entry, inherited = layer.entries(self.orbital)
        if self.side is None or sides == [self.side]:
            _set_switches(entry, wanted, [inherited])
            layer.store_entry(self.orbital, entry)
        for side in [self.side] if self.side else sides:
            chain = layer.chain(side)
            for items, group in _lists_of_places(chain):
                for index, item in enumerate(items):
                    if _names([item]) == [self.orbital] and not _is_group(item):
                        given = isinstance(item, dict) and item[self.orbital]
                        switches = dict(given or {})
                        _set_switches(switches, wanted, [group, entry, inherited])
                        items[index] = {self.orbital: switches} if switches else self.orbital
            layer.store_chain(side, chain)


@dataclass(frozen=True)
class Order:
    """Put a side's orbitals in this order, and add those that it lacks.

    An orbital that is not named keeps its place. A parallel group stays together, and goes where
    its first named member does.
    """

    side: Side
    orbitals: Sequence[str]
    tenant: str | None = None

    def apply(self, file: Data) -> None:
        layer = _Layer(file, self.tenant)
        chain = layer.chain(_validation.choice("side", self.side, SIDES))
        ranks = {
            name: rank for rank, name in enumerate(_validation.texts("orbitals", self.orbitals))
        }
        present = _names(chain)
        chain += [name for name in ranks if name not in present]
        for items, _ in _lists_of_places(chain):
            found = ([ranks[name] for name in _names([item]) if name in ranks] for item in items)
            ranked = {index: min(own) for index, own in enumerate(found) if own}
            moved = [items[index] for index in sorted(ranked, key=ranked.__getitem__)]
            for index, item in zip(ranked, moved, strict=True):
                items[index] = item
        layer.store_chain(self.side, chain)


Change = SetOption | Configure | Switch | Order


class _Layer:
    """A tenant's part of the file with the `base` beneath it, or the base policy with nothing."""

    def __init__(self, file: Data, tenant: str | None) -> None:
        self.own, self.base = file, dict[str, Any]()
        if tenant is not None:
            tenants = _child(file, "tenants")
            self.own = tenants[tenant] = tenants.get(_validation.tenant(tenant)) or {}
            self.base = file

    def entries(self, orbital: str) -> tuple[Data, Data]:
        """Copies of the orbital's entry in this layer, and in the one beneath."""
        own, base = ((_get(each, "orbitals") or {}).get(orbital) for each in (self.own, self.base))
        return dict(own or {}), dict(base or {})

    def store_entry(self, orbital: str, entry: Data) -> None:
        if entry != self.entries(orbital)[0]:
            listed = _child(self.own, "orbitals")
            listed[orbital] = entry
            if not entry and self.base:
                del listed[orbital]

    def chain(self, side: Side) -> list[Any]:
        """A copy of the chain in force."""
        given = _get(self.own, side)
        return _as_list(deepcopy(_get(self.base, side) if given is None else given))

    def store_chain(self, side: Side, chain: list[Any]) -> None:
        if chain != self.chain(side):
            self.own[_key(self.own, side)] = chain


def _key(data: Data, name: str) -> str:
    """A key of the format, as the file spells it."""
    return next((written for written in data if values.spelling(written, [name])), name)


def _get(data: Data, name: str) -> Any:
    return data.get(_key(data, name))


def _child(data: Data, name: str) -> Data:
    child: Data = _get(data, name) or {}
    data[_key(data, name)] = child
    return child


def _set(data: Data, name: str, value: Any, inherited: Any) -> None:
    if value is None and inherited is None:
        data.pop(_key(data, name), None)
    else:
        data[_key(data, name)] = _as_data(value, name)


def _as_data(value: Any, name: str) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _as_data(each, name) for key, each in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        ordered = value if isinstance(value, Sequence) else sorted(value)
        return [_as_data(item, name) for item in ordered]
    if not isinstance(value, str | int | float | None):
        raise PolicyError(f"A file cannot hold a {type(value).__name__} as {name}.")
    return value


def _set_switches(own: Data, wanted: Mapping[str, bool], beneath: list[Data]) -> None:
    """Write only those switches that do not follow from what lies beneath."""
    for name, value in wanted.items():
        if _switch(name, [own, *beneath]) != value:
            _set(own, name, None if _switch(name, beneath) == value else value, inherited=None)


def _switch(name: str, levels: list[Data]) -> bool:
    given = next((_get(level, name) for level in levels if _key(level, name) in level), None)
    default: bool = settings_of(keys.Switches)[name].default
    return default if given is None else str(given).lower() == "true"


def _as_list(given: Any) -> list[Any]:
    items = given if isinstance(given, list) else [given]
    return [item for item in items if item is not None]


def _is_group(item: Any) -> bool:
    return isinstance(item, dict) and _key(item, keys.PARALLEL) in item


def _names(items: list[Any]) -> list[str]:
    names = []
    for item in items:
        if _is_group(item):
            names += _names(_as_list(_get(item, keys.PARALLEL)))
        else:
            names += list(item) if isinstance(item, dict) else [item]
    return names


def _lists_of_places(chain: list[Any]) -> Iterator[tuple[list[Any], Data]]:
    """The members of each parallel group, with the group. Then the chain itself."""
    for group in filter(_is_group, chain):
        members = group[_key(group, keys.PARALLEL)] = _as_list(_get(group, keys.PARALLEL))
        yield members, group
    yield chain, {}
