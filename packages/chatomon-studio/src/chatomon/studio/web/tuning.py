"""Changes on top of the user's atom, kept by name so that they outlive a reload."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeVar

from chatomon import (
    Atom,
    BySentence,
    ChatomonConfigError,
    Orbital,
    Parallel,
    Shadow,
    When,
)
from chatomon.engine.plan import Check
from chatomon.orbitals.groups import Step
from chatomon.policy import keys
from chatomon.schemas import Side
from chatomon.studio.web import copying, forms, values
from chatomon.studio.web.parameters import parameters_of

T = TypeVar("T")
Mode = Literal["on", "shadow", "off"]

SIDES: tuple[Side, ...] = ("input", "tool_call", "tool_result", "output")
"""In the order in which a turn meets them."""


def built_ins() -> dict[str, type[Orbital]]:
    """The classes of the built-in orbitals, by their names in Python."""
    return {cls.__name__: cls for cls in keys.built_ins().values()}


@dataclass
class Tuning:
    """The changes made on the page, by the key of each orbital.

    An orbital's key is its name in the user's code, or "+" and a number if the page added it.
    """

    instructions: str | None = None
    added: dict[str, type[Orbital]] = field(default_factory=dict)
    settings: dict[str, dict[str, Any]] = field(default_factory=dict)
    placed: list[tuple[Side, str]] = field(default_factory=list)
    modes: dict[tuple[Side, str], Mode] = field(default_factory=dict)
    order: dict[Side, list[str]] = field(default_factory=dict)

    def name_of_added(self, key: str) -> str:
        return self.settings[key].get("name") or self.added[key].default_name()


@dataclass(frozen=True)
class TunedOrbital:
    """An orbital with the tuning's settings."""

    orbital: Orbital
    arguments: Mapping[str, Any] | None = None
    """The constructor's arguments. `None` if the orbital is the user's own instance."""
    changes: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Slot:
    """An orbital's place in a chain."""

    key: str
    check: Check
    mode: Mode

    def step(self) -> Step:
        step: Step = self.check.orbital
        if self.check.by_sentence:
            step = BySentence(step)
        for predicate in self.check.conditions[::-1]:
            step = When(predicate, step)
        return Shadow(step) if self.mode == "shadow" else step


Layout = list[list[Slot]]
"""A chain's stages. A stage with several slots is a `Parallel`."""


class Source:
    """An atom as the user's files have it, laid out for tuning.

    Args:
        complete: The same atom, plus the orbitals that a policy file switches off.
    """

    def __init__(self, atom: Atom[Any], complete: Atom[Any]) -> None:
        self.atom, engine = atom, complete.engine()
        self.orbitals = engine.orbitals
        in_force = engine if complete is atom else atom.engine()
        self.layouts: dict[Side, Layout] = {}
        for side in SIDES:
            modes: dict[str, Mode] = {
                check.orbital.name: "shadow" if check.shadow else "on"
                for stage in in_force.chains[side].stages
                for check in stage
            }
            self.layouts[side] = [
                [Slot(c.orbital.name, c, modes.get(c.orbital.name, "off")) for c in stage]
                for stage in engine.chains[side].stages
            ]

    def modes(self, side: Side) -> dict[str, Mode]:
        """The orbitals that the files have on a side, in order."""
        return {slot.key: slot.mode for stage in self.layouts[side] for slot in stage}


class TunedAtom:
    """An atom with a tuning applied. A change returns a new one, or raises a config error."""

    def __init__(self, source: Source, tuning: Tuning, last: "TunedAtom | None" = None) -> None:
        self.source, self.tuning = source, tuning
        self.base = base = source.atom
        self.originals = source.orbitals
        self._reusable: dict[str, TunedOrbital] = last.made if last else {}
        self.made: dict[str, TunedOrbital] = {
            key: self._make(key) for key in (*self.originals, *tuning.added)
        }
        self.layouts = {side: self._lay_out(side) for side in SIDES}
        self.replaced: dict[str, Any] = {
            f"{side}_orbitals": list(map(_step, enabled_stages(layout)))
            for side, layout in self.layouts.items()
            if enabled_stages(layout) != enabled_stages(self.source.layouts[side])
        }
        """The atom's keywords that differ from the user's code."""
        if tuning.instructions not in (None, base.instructions or ""):
            self.replaced["instructions"] = tuning.instructions or None
        self.atom: Atom[Any] = replace(base, **self.replaced)
        self.engine = self.atom.engine()

    def instruct(self, instructions: str) -> "TunedAtom":
        return TunedAtom(self.source, replace(self.tuning, instructions=instructions), self)

    def switch(self, side: Side, key: str, mode: Mode) -> "TunedAtom":
        modes = {**self.tuning.modes, (side, self._require_known(key)): mode}
        return TunedAtom(self.source, replace(self.tuning, modes=modes), self)

    def configure(
        self, key: str, entries: Mapping[str, str], replaced: Collection[str] = ()
    ) -> "TunedAtom":
        tuning, orbital = deepcopy(self.tuning), self.made[self._require_known(key)].orbital
        entered = forms.parse(type(orbital), entries, orbital)
        tuning.settings.setdefault(key, {}).update(forms.with_hidden(entered, orbital, replaced))
        return TunedAtom(self.source, tuning, self)

    def add(self, side: Side, kind: str, entries: Mapping[str, str]) -> "TunedAtom":
        if kind not in built_ins():
            raise ChatomonConfigError(f"There is no built-in orbital {kind!r}.")
        tuning = deepcopy(self.tuning)
        key = f"+{max(map(int, tuning.added), default=0) + 1}"
        tuning.added[key] = built_ins()[kind]
        tuning.settings[key] = forms.parse(built_ins()[kind], entries)
        tuning.placed.append((side, key))
        if (name := tuning.name_of_added(key)) in self.originals:
            raise ChatomonConfigError(
                f"The atom has an orbital named {name!r}. Add that one to this side, or give this "
                "one another name."
            )
        return TunedAtom(self.source, tuning, self)

    def place(self, side: Side, key: str) -> "TunedAtom":
        """Add an existing orbital to the chain of another side."""
        placed = [*self.tuning.placed, (side, self._require_known(key))]
        return TunedAtom(self.source, replace(self.tuning, placed=placed), self)

    def remove(self, side: Side, key: str) -> "TunedAtom":
        """Undo `add` or `place`."""
        tuning = deepcopy(self.tuning)
        tuning.placed = [place for place in tuning.placed if place != (side, key)]
        tuning.modes.pop((side, key), None)
        if key in tuning.added and all(other != key for _, other in tuning.placed):
            del tuning.added[key], tuning.settings[key]
        return TunedAtom(self.source, tuning, self)

    def move(self, side: Side, key: str, by: int, whole_stage: bool) -> "TunedAtom":
        """Move a stage within its chain, or an orbital within its `Parallel`."""
        stages = [[slot.key for slot in stage] for stage in self.layouts[side]]
        stage = next((stage for stage in stages if key in stage), None)
        if stage is None:
            raise ChatomonConfigError(f"{key!r} is not on the {side} side.")
        items: list[Any] = stages if whole_stage else stage
        place = items.index(stage if whole_stage else key)
        items.insert(max(place + by, 0), items.pop(place))
        order = {**self.tuning.order, side: [key for stage in stages for key in stage]}
        return TunedAtom(self.source, replace(self.tuning, order=order), self)

    def changes(self) -> Iterator[str]:
        """How the atom differs from the user's code, in words."""
        if "instructions" in self.replaced:
            yield "instructions edited"
        for key, made in self.made.items():
            if key in self.originals and made.changes:
                yield f"{key}: {', '.join(made.changes)} changed"
        for side, layout in self.layouts.items():
            in_code = self.source.modes(side)
            slots, where = [slot for stage in layout for slot in stage], side.replace("_", " ")
            for slot in slots:
                name = slot.check.orbital.name
                if slot.key not in in_code and slot.mode != "off":
                    yield f"{name} added to {where}"
                elif slot.mode != in_code.get(slot.key, "off"):
                    yield f"{name} switched {slot.mode.replace('shadow', 'to shadow')} for {where}"
            if [slot.key for slot in slots if slot.key in in_code] != list(in_code):
                yield f"{where} reordered"

    def _require_known(self, key: str) -> str:
        if key not in self.made:
            raise ChatomonConfigError(f"The atom has no orbital {key!r}.")
        return key

    def _make(self, key: str) -> TunedOrbital:
        changes, original = self.tuning.settings.get(key, {}), self.originals.get(key)
        if original is not None:
            settings = parameters_of(type(original))
            changes = {
                name: value
                for name, value in changes.items()
                if name in settings and not values.same(value, settings[name].read(original))
            }
            if not changes:
                return TunedOrbital(original)
        if (last := self._reusable.get(key)) and last.changes == changes:
            return last
        if original is not None:
            return TunedOrbital(*copying.rebuild(original, changes), changes)
        return TunedOrbital(copying.construct(self.tuning.added[key], changes), changes, changes)

    def _lay_out(self, side: Side) -> Layout:
        stages = list(self.source.layouts[side])
        for placed_on, key in self.tuning.placed:
            is_there = any(slot.key == key for stage in stages for slot in stage)
            if placed_on == side and key in self.made and not is_there:
                stages.append([Slot(key, Check(self.made[key].orbital), "on")])
        ranks = {key: rank for rank, key in enumerate(self.tuning.order.get(side, ()))}
        layout = [
            [
                Slot(
                    slot.key,
                    replace(slot.check, orbital=self.made[slot.key].orbital),
                    self.tuning.modes.get((side, slot.key), slot.mode),
                )
                for slot in _ranked(stage, [ranks.get(slot.key) for slot in stage])
            ]
            for stage in stages
        ]
        return _ranked(layout, [ranks.get(stage[0].key) for stage in layout])


def enabled_stages(layout: Layout) -> Layout:
    """The layout without the orbitals that are switched off."""
    stages = ([slot for slot in stage if slot.mode != "off"] for stage in layout)
    return [stage for stage in stages if stage]


def _step(stage: list[Slot]) -> Step:
    return (
        Parallel(*(slot.step() for slot in stage)) if stage[0].check.parallel else stage[0].step()
    )


def _ranked(items: Sequence[T], ranks: Sequence[int | None]) -> list[T]:
    """Sorted by rank. An item without one, which is newer than the order, keeps its place."""
    moved = iter(sorted((rank, n) for n, rank in enumerate(ranks) if rank is not None))
    return [items[n if rank is None else next(moved)[1]] for n, rank in enumerate(ranks)]
