"""Reads a file's tree into layers: the base policy, and each tenant's changes to it."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from chatomon.errors import ChatomonConfigError
from chatomon.orbitals.base import Orbital
from chatomon.policy import arguments, keys, ready_texts, values
from chatomon.policy.conditions import Condition, Predicate
from chatomon.policy.errors import PolicyError, at_line, nearest, quoted
from chatomon.policy.nodes import MapNode, Node, Scalar, is_blank, plain
from chatomon.schemas import SIDES, Side
from chatomon.settings import Configurable, Setting, settings_of

C = TypeVar("C", bound=Configurable)

LAYER_KEYS = (*settings_of(keys.Options), "orbitals", *SIDES)
FILE_KEYS = ("version", "name", *LAYER_KEYS, "tenants", "$schema")

_PASS_IT = "If it is the application's own, pass it in {}= (to a command, with --app)."


class Parts:
    """What the application passes in, since a file cannot import anything."""

    def __init__(
        self,
        orbitals: Collection[Orbital | type[Orbital]],
        vault: object,
        objects: Mapping[str, object],
        spare_vault: object,
    ) -> None:
        if isinstance(orbitals, str | Mapping) or not isinstance(orbitals, Collection):
            raise ChatomonConfigError("orbitals must be a list, such as [no_promises].")
        if not isinstance(objects, Mapping):
            raise ChatomonConfigError('objects must be a dict, such as {"cheap_model": ...}.')
        self.vault, self.spare_vault, self.objects = vault, spare_vault, objects
        self.instances: dict[str, Orbital] = {}
        classes = []
        for each in orbitals:
            if isinstance(each, type) and issubclass(each, Orbital):
                classes.append(each)
            elif not isinstance(each, Orbital):
                raise ChatomonConfigError(
                    f"{each!r} is not an orbital, or the class of one. Put @orbital on a "
                    "function, and write groups in the file."
                )
            elif self.instances.setdefault(each.name, each) is not each:
                raise ChatomonConfigError(f"Two orbitals are named {each.name!r}.")
        self.types = keys.types_with(classes)


class Value(NamedTuple):
    """A setting's value. `None` stands for the default."""

    value: Any
    written: str
    """The same for two values that are written alike, so that tenants can share an orbital."""


@dataclass
class Entry:
    """What one layer says of an orbital."""

    line: int | None
    """`None` if only a chain names the orbital."""
    type: str | None
    """`None` for an instance that the application passes in."""
    settings: dict[str, Value] = field(default_factory=dict)
    groups: dict[str, Any] = field(default_factory=dict)
    """The switches and conditions that are given, by their keys."""


class Place(NamedTuple):
    """An orbital's name in a chain."""

    name: str
    line: int
    groups: tuple[Mapping[str, Any], ...]
    """The switches and conditions of its parallel group, and then its own."""


class Stage(NamedTuple):
    places: tuple[Place, ...]
    is_parallel: bool
    line: int


@dataclass
class Layer:
    options: dict[str, Any] = field(default_factory=dict)
    entries: dict[str, Entry] = field(default_factory=dict)
    chains: dict[Side, list[Stage]] = field(default_factory=dict)


class Document(NamedTuple):
    name: str | None
    base: Layer
    tenants: dict[str, Layer]


class Reader:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts

    def document(self, root: Node) -> Document:
        top = values.as_map(root, "A policy file")
        _require_version(top)  # First, since a later version may have other keys.
        given = values.fields(top, FILE_KEYS, "A policy file")
        name = values.text(given["name"], "name") if "name" in given else None
        if name is not None and not name.strip():
            raise PolicyError("name is blank.", given["name"].line)
        base, tenants = self._layer(given, None), {}
        if "tenants" in given:
            for tenant, node in values.as_map(given["tenants"], "tenants").values.items():
                subject = f"The tenant {quoted(tenant)}"
                own = values.fields(values.as_map(node, subject), LAYER_KEYS, subject)
                tenants[tenant] = self._layer(own, base)
        return Document(name, base, tenants)

    def _layer(self, given: Mapping[str, Node], base: Layer | None) -> Layer:
        layer = Layer()
        for name, declared in settings_of(keys.Options).items():
            if name in given:
                value = self._value(given[name], declared)
                layer.options[name] = declared.default if value is None else value
        if "orbitals" in given:
            listed = values.as_map(given["orbitals"], "orbitals")
            inherited = base.entries if base else {}
            for name, node in listed.values.items():
                layer.entries[name] = self._entry(listed.keys[name], node, inherited)
        for side in SIDES:
            if side in given:
                # A tenant's empty chain would switch the base's off, so it must be written as [].
                is_empty = base is None and is_blank(given[side])
                steps = [] if is_empty else values.items(given[side], side)
                layer.chains[side] = [self._stage(step, side) for step in steps]
        return layer

    def _entry(self, key: Scalar, node: Node, inherited: Mapping[str, Entry]) -> Entry:
        name, types = key.text, self._parts.types
        if values.spelling(name, [keys.PARALLEL]):
            raise PolicyError(f"{name!r} is a group, and cannot be an orbital's name.", key.line)
        written = values.as_map(node, quoted(name))
        if name in self._parts.instances:
            subject = f"{name!r} comes from the application with its settings, so it"
            given = values.fields(written, keys.GROUP_KEYS, subject)
            return Entry(key.line, None, groups=self._groups(given))
        kind = self._type(key, written, inherited)
        declared = keys.settings_in_file(types[kind])
        given = values.fields(written, ("type", *declared, *keys.GROUP_KEYS), quoted(name))
        settings = {
            setting: Value(self._value(node, declared[setting]), json.dumps(plain(node)))
            for setting, node in given.items()
            if setting in declared
        }
        return Entry(key.line, kind, settings, self._groups(given))

    def _type(self, key: Scalar, entry: MapNode, inherited: Mapping[str, Entry]) -> str:
        """The type that the entry gives, or else that of the base's entry, or else the name."""
        name, types = key.text, self._parts.types
        if node := _find(entry, "type"):
            if name == "pii" and not values.spelling(str(plain(node)), types):
                raise PolicyError("type is the kind of orbital. Did you mean 'types'?", node.line)
            return values.choice(node, types, "type")
        if kind := inherited[name].type if name in inherited else values.spelling(name, types):
            return kind
        known = [*inherited, *self._parts.instances, *types]
        raise PolicyError(
            f"{quoted(name)} is no built-in orbital, so it needs a type, such as `type: words`. "
            f"{nearest(name, known)} {_PASS_IT.format('orbitals')}",
            key.line,
        )

    def _stage(self, node: Node, side: Side) -> Stage:
        if not (isinstance(node, MapNode) and _find(node, keys.PARALLEL)):
            return Stage((self._place(node, side, {}),), False, node.line)
        given = values.fields(node, (keys.PARALLEL, *keys.GROUP_KEYS), "A parallel group")
        members, groups = values.items(given[keys.PARALLEL], keys.PARALLEL), self._groups(given)
        return Stage(tuple(self._place(each, side, groups) for each in members), True, node.line)

    def _place(self, node: Node, side: Side, of_group: Mapping[str, Any]) -> Place:
        if isinstance(node, Scalar):
            return Place(node.text, node.line, (of_group,))
        if not isinstance(node, MapNode) or len(node.values) != 1:
            raise PolicyError(
                f"Each item of {side} is an orbital's name, `name: {{shadow: true}}` or "
                "`parallel: [one, two]`. An orbital's settings go under orbitals.",
                node.line,
            )
        ((name, inner),) = node.values.items()
        subject = f"In a chain, {quoted(name)}"
        if not (isinstance(inner, MapNode) or is_blank(inner)):
            raise PolicyError(
                f"{subject} must be an orbital with switches, as in `pii: {{shadow: true}}`. The "
                "only group is parallel, which cannot hold another.",
                node.line,
            )
        try:
            given = values.fields(values.as_map(inner, subject), keys.GROUP_KEYS, subject)
        except PolicyError as error:
            advice = "An orbital's settings go under orbitals."
            raise PolicyError(f"{error.cause} {advice}", error.line) from None
        return Place(name, node.line, (of_group, self._groups(given)))

    def _groups(self, given: Mapping[str, Node]) -> dict[str, Any]:
        groups: dict[str, Any] = {}
        for name, declared in settings_of(keys.Switches).items():
            if name in given:
                value = self._value(given[name], declared)
                groups[name] = declared.default if value is None else value
        for name in keys.CONDITIONS:
            if node := given.get(name):
                groups[name] = None
                if not (isinstance(node, Scalar) and node.is_null):
                    condition = self._made(Condition, node, name)
                    groups[name] = Predicate(condition, name == "unless", node.line)
        return groups

    def _made(self, cls: type[C], node: Node, subject: str) -> C:
        declared = settings_of(cls)
        given = values.fields(values.as_map(node, subject), declared, subject)
        found = {name: self._value(each, declared[name]) for name, each in given.items()}
        with at_line(node.line, subject):
            return cls(**{name: value for name, value in found.items() if value is not None})

    def _value(self, node: Node, declared: Setting) -> Any:
        """The validated value, or `None` if the file asks for the default."""
        if isinstance(node, Scalar) and node.is_null:
            return None
        with at_line(node.line):
            if declared.schema is not None:
                value = values.convert(node, declared.schema, declared.name)
                value = ready_texts.filled_in(declared, value)
            elif declared.name == keys.VAULT:
                return values.convert(node, {"type": "boolean"}, declared.name)
            elif arguments.takes_limits(declared):
                rules = values.as_map(node, declared.name).values
                value = {tool: self._tool_rule(rule, tool) for tool, rule in rules.items()}
            else:
                value = self._object(node, declared.name)
            declared.validate(value)
        return value

    def _tool_rule(self, node: Node, tool: str) -> object:
        if not isinstance(node, MapNode):
            return self._object(node, tool)
        limits = {n: self._made(arguments.Limits, each, n) for n, each in node.values.items()}
        with at_line(node.line, tool):
            return arguments.model_of(limits)

    def _object(self, node: Node, setting: str) -> object:
        name, objects = values.text(node, setting), self._parts.objects
        if name not in objects:
            raise PolicyError(
                f"{setting} names an object of the application, but there is no {quoted(name)}. "
                + (nearest(name, objects) or _PASS_IT.format("objects")),
                node.line,
            )
        return objects[name]


def unknown_orbital(place: Place, known: Collection[str]) -> PolicyError:
    return PolicyError(
        f"There is no orbital {quoted(place.name)}. {nearest(place.name, known)} "
        + _PASS_IT.format("orbitals"),
        place.line,
    )


def _find(node: MapNode, key: str) -> Node | None:
    """One value, which decides what other keys the node can have."""
    found = (value for written, value in node.values.items() if values.spelling(written, [key]))
    return next(found, None)


def _require_version(top: MapNode) -> None:
    if (node := _find(top, "version")) is None:
        values.fields(top, FILE_KEYS, "A policy file")
        raise PolicyError(f"Begin the file with the line `version: {keys.VERSION}`.", top.line)
    if (version := values.text(node, "version")) not in (f"{keys.VERSION}", f"{keys.VERSION}.0"):
        raise PolicyError(
            f"version is that of the file's format. This release of chatomon reads "
            f"{keys.VERSION}, not {quoted(version)}.",
            node.line,
        )
