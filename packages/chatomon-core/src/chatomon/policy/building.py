"""Lays each tenant over the base, and makes the chains. Equal orbitals are made only once."""

from collections import ChainMap
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any

from chatomon.orbitals.base import Orbital
from chatomon.orbitals.groups import BySentence, Parallel, Shadow, Step, When
from chatomon.policy import keys, values
from chatomon.policy.conditions import Predicate
from chatomon.policy.errors import PolicyError, at_line, nearest, quoted
from chatomon.policy.layers import Document, Entry, Layer, Parts, Place, Stage, unknown_orbital
from chatomon.schemas import SIDES, Side
from chatomon.settings import REQUIRED, settings_of

MAX_PLACES = 400_000
MAX_SETTING_BYTES = 200_000_000
_HOW_TO_USE = f"Add it to {', '.join(SIDES[:-1])} or {SIDES[-1]}, or set `enabled: false`."

Made = dict[Hashable, Orbital]
"""Orbitals by their name, type and written settings."""


class Resolved:
    """The whole policy of one tenant, or the base policy."""

    def __init__(self, parts: Parts, base: Layer, own: Layer | None = None) -> None:
        self.parts, self.own = parts, own or base
        self.chains = {side: self.own.chains.get(side, base.chains.get(side, [])) for side in SIDES}
        of_tenant = own.entries.items() if own else ()
        changed = {name: _laid_over(base.entries.get(name), entry) for name, entry in of_tenant}
        self.entries: Mapping[str, Entry] = ChainMap(changed, base.entries)

    def places(self, side: Side) -> Iterator[Place]:
        return (place for stage in self.chains[side] for place in stage.places)

    def names(self) -> set[str]:
        """The orbitals that stand in some chain."""
        return {place.name for side in SIDES for place in self.places(side)}

    def entry(self, place: Place) -> Entry:
        """A built-in with its defaults, and the application's own orbital, need no entry."""
        if entry := self.entries.get(place.name):
            return entry
        if place.name in self.parts.instances:
            return Entry(None, None)
        # Not in another letter case: that could be meant for an entry, and miss its settings.
        if place.name in self.parts.types:
            return Entry(None, place.name)
        raise unknown_orbital(place, [*self.parts.types, *self.parts.instances, *self.entries])

    def switch(self, place: Place, name: str) -> bool:
        """The innermost of the entry, the parallel group and the place decides."""
        given = ChainMap(*map(dict, reversed(place.groups)), self.entry(place).groups)
        return bool(given.get(name, settings_of(keys.Switches)[name].default))

    def predicates(self, place: Place) -> list[Predicate]:
        """Those of the entry, the parallel group and the place must all hold."""
        levels = (self.entry(place).groups, *place.groups)
        return [level[key] for level in levels for key in keys.CONDITIONS if level.get(key)]


def _laid_over(base: Entry | None, own: Entry) -> Entry:
    if base is None or base.type != own.type:
        return own
    return Entry(own.line, own.type, base.settings | own.settings, base.groups | own.groups)


class Builder:
    """`earlier` holds the orbitals of an earlier version of the file, to be used again."""

    def __init__(self, parts: Parts, earlier: Made) -> None:
        self._parts, self._earlier = parts, earlier
        self.made: Made = {}

    def keywords(self, document: Document) -> dict[str, Any]:
        """The keywords of `Atom` that the file gives."""
        base = Resolved(self._parts, document.base)
        layers = document.tenants.items()
        policies = {name: Resolved(self._parts, document.base, layer) for name, layer in layers}
        _require_bearable(policies.values())
        chains, used = self._chains(base), base.names()
        tenants = {}
        for tenant, resolved in policies.items():
            try:
                own = self._chains(resolved)
                _require_used(resolved.own.entries, names := resolved.names())
            except PolicyError as error:
                cause = f"For the tenant {quoted(tenant)}: {error.cause}"
                raise PolicyError(cause, error.line) from None
            used |= names
            differing = {
                keyword: steps for keyword, steps in own.items() if steps != chains[keyword]
            }
            tenants[tenant] = resolved.own.options | differing
        _require_used(document.base.entries, used)
        for name in self._parts.instances.keys() - used - document.base.entries.keys():
            raise PolicyError(
                f"The application's orbital {name!r} is on no chain. Add it to one, or write "
                f"`{name}: {{enabled: false}}` under orbitals."
            )
        return {**document.base.options, **chains, "tenants": tenants}

    def _chains(self, policy: Resolved) -> dict[str, tuple[Step, ...]]:
        chains = {}
        from_input: set[str] = set()
        for side in SIDES:
            _require_no_repeats(policy, side)
            earlier = from_input if side == "input" else set(from_input)
            steps = (self._step(policy, stage, side, earlier) for stage in policy.chains[side])
            chains[f"{side}_orbitals"] = tuple(step for step in steps if step is not None)
        return chains

    def _step(self, policy: Resolved, stage: Stage, side: Side, earlier: set[str]) -> Step | None:
        """`earlier` names the orbitals whose annotations can be read. This adds the stage's."""
        places = [place for place in stage.places if policy.switch(place, "enabled")]
        members = [self._member(policy, place, side, earlier) for place in places]
        earlier.update(place.name for place in places if not policy.switch(place, "shadow"))
        if members and stage.is_parallel:
            with at_line(stage.line):
                return Parallel(*members)
        return members[0] if members else None

    def _member(self, policy: Resolved, place: Place, side: Side, earlier: set[str]) -> Step:
        orbital, predicates = self._orbital(place, policy.entry(place)), policy.predicates(place)
        if side not in orbital.sides:
            allowed = " or ".join(each for each in SIDES if each in orbital.sides)
            problem = f"{quoted(place.name)} cannot check {side}. Move it to {allowed}."
            raise PolicyError(problem, place.line)
        needed = [(name, place.line) for name in orbital.reads]
        for predicate in predicates:
            needed += [(name, predicate.line) for name in predicate.condition.score_above]
            if predicate.condition.tool and side in ("input", "output"):
                raise PolicyError(
                    f"{quoted(place.name)} has a condition on the tool, but {side} has no tool. "
                    "Write the condition at the orbital's place in tool_call or tool_result.",
                    predicate.line,
                )
        for name, line in needed:
            if name not in earlier:
                advice = "Put it earlier, switched on, and outside any shadow or shared group."
                raise PolicyError(
                    f"{quoted(place.name)} needs the result of {quoted(name)}, which does not "
                    f"run before it in {side}. "
                    + (advice if name in policy.names() else nearest(name, sorted(policy.names()))),
                    line,
                )
        step: Step = BySentence(orbital) if policy.switch(place, "by_sentence") else orbital
        for predicate in reversed(predicates):
            step = When(predicate, step)
        return Shadow(step) if policy.switch(place, "shadow") else step

    def _orbital(self, place: Place, entry: Entry) -> Orbital:
        if entry.type is None:
            return self._parts.instances[place.name]
        written = frozenset((name, value.written) for name, value in entry.settings.items())
        key = place.name, entry.type, written
        if key not in self.made:
            self.made[key] = self._earlier.get(key) or self._make(place, entry, entry.type)
        return self.made[key]

    def _make(self, place: Place, entry: Entry, kind: str) -> Orbital:
        cls, line = self._parts.types[kind], entry.line or place.line
        given = {
            name: each.value for name, each in entry.settings.items() if each.value is not None
        }
        for name, declared in settings_of(cls).items():
            if declared.default is REQUIRED and name not in given:
                problem = f"{quoted(place.name)} needs the setting {name}. {declared.description}"
                raise PolicyError(problem, line)
        if keys.VAULT in settings_of(cls):
            given[keys.VAULT] = self._vault(given, place.name, line)
        with at_line(line, quoted(place.name)):
            return cls(name=place.name, **given)

    def _vault(self, given: Mapping[str, Any], name: str, line: int) -> object:
        """The application's vault serves each orbital that masks, unless the file says no."""
        wanted = given.get(keys.VAULT, True if given.get("reveal") else None)
        if not wanted:
            return self._parts.vault if wanted is None and given.get("action") != "block" else None
        if vault := self._parts.vault or self._parts.spare_vault:
            return vault
        problem = f"{quoted(name)} needs a vault, which the application must pass in as vault=."
        raise PolicyError(problem, line)


def _require_bearable(tenants: Iterable[Resolved]) -> None:
    """A small file can ask for much work, since each tenant repeats what it takes from the base."""
    places = chars = 0
    for policy in tenants:
        places += sum(1 for side in SIDES for _ in policy.places(side))
        changed = (policy.entries[name] for name, own in policy.own.entries.items() if own.settings)
        chars += sum(len(value.written) for entry in changed for value in entry.settings.values())
        if places > MAX_PLACES or chars > MAX_SETTING_BYTES:
            raise PolicyError(
                f"If it were written out for each tenant, the policy would have more than "
                f"{MAX_PLACES:,} places in chains, or {MAX_SETTING_BYTES / 1e6:g} MB of changed "
                "orbitals. Split the tenants among several files."
            )


def _require_no_repeats(policy: Resolved, side: Side) -> None:
    seen = set()
    for place in policy.places(side):
        if place.name in seen:
            raise PolicyError(f"{quoted(place.name)} stands twice in {side}.", place.line)
        seen.add(place.name)


def _require_used(entries: Mapping[str, Entry], used: set[str]) -> None:
    for name, entry in entries.items():
        if name in used:
            continue
        if (meant := values.spelling(name, used)) or entry.groups.get("enabled", True):
            raise PolicyError(
                f"{quoted(name)} is on no chain, so it would check nothing. "
                + (f"Did you mean {meant!r}?" if meant else _HOW_TO_USE),
                entry.line,
            )
