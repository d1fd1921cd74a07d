"""Exports a tuning as Python source, to paste into the module that defines the atom."""

from collections.abc import Iterator, Mapping
from typing import Any

from chatomon import Orbital, Parallel, When, orbitals
from chatomon.orbitals.base import FunctionOrbital
from chatomon.orbitals.groups import Step
from chatomon.studio.target import Target
from chatomon.studio.web import forms, values
from chatomon.studio.web.parameters import parameters_of
from chatomon.studio.web.python_code import Code, Names, call, join, literal, variables_of
from chatomon.studio.web.tuning import SIDES, Slot, TunedAtom, enabled_stages


def export(tuned: TunedAtom, target: Target, tenant: str | None = None) -> str:
    """Code that gives the target's name to the tuned atom, with the same chains and fingerprints.

    The code reads secrets and objects from the atom as it was.
    """
    return _Export(tuned, target, tenant).write()


class _Export:
    def __init__(self, tuned: TunedAtom, target: Target, tenant: str | None) -> None:
        self.tuned, self.target, self.tenant = tuned, target, tenant
        self.names = Names("type", "args", "kwargs", home=target.module)
        self.variables: dict[str, str] = {}
        self.lines: list[str] = []
        self.depth = int(target.is_function)
        self.whole = self.names.fresh("untuned") if target.is_function else target.attribute
        """An expression for the untuned atom, with all of its tenants."""
        self.atom = self.whole
        """An expression for the untuned atom of the chosen tenant."""
        if tenant is not None:
            self.atom = call(f"{self.whole}.for_tenant", tenant).flat()
        self.originals: str | None = None

    def write(self) -> str:
        name = self.target.attribute
        tuned = call(self.names.of("dataclasses", "replace"), Code(self.whole), **self._keywords())
        note = f"# Tuned in the studio. Keep this below `{name}`, and above any use of it."
        if not self.target.is_function:
            return join([note], *self.names.imports(), self.lines, tuned.lines(f"{name} = "))
        last = name.rpartition(".")[2]
        before, after = self.names.fresh(f"untuned_{last}"), self.names.fresh(f"tuned_{last}")
        function = [
            "",
            f"def {after}(*args, **kwargs):",
            f"    {self.whole} = {before}(*args, **kwargs)",
            *self.lines,
            *tuned.lines("return ", depth=1),
            "",
        ]
        return join(
            [note], *self.names.imports(), function, [f"{before}, {name} = {name}, {after}"]
        )

    def _keywords(self) -> dict[str, Any]:
        keywords: dict[str, Any] = {}
        if "instructions" in self.tuned.replaced:
            keywords["instructions"] = self.tuned.atom.instructions
        for side in SIDES:
            if f"{side}_orbitals" in self.tuned.replaced:
                stages = enabled_stages(self.tuned.layouts[side])
                keywords[f"{side}_orbitals"] = list(map(self._stage, stages))
        if self.tenant is None:
            return keywords
        own = _merged(f"{self.whole}.tenants[{literal(self.tenant).flat()}]", keywords)
        return {"tenants": _merged(f"{self.whole}.tenants", {self.tenant: own})}

    def _stage(self, stage: list[Slot]) -> Code:
        steps = list(map(self._slot, stage))
        return self._group("Parallel", *steps) if stage[0].check.parallel else steps[0]

    def _slot(self, slot: Slot) -> Code:
        if slot.key not in self.variables:
            self.variables[slot.key] = self._orbital(slot.key)
        step = Code(self.variables[slot.key])
        if slot.check.by_sentence:
            step = self._group("BySentence", step)
        for predicate in slot.check.conditions[::-1]:
            step = self._group("When", Code(self._predicate(predicate)), step)
        return self._group("Shadow", step) if slot.mode == "shadow" else step

    def _group(self, kind: str, *members: Code) -> Code:
        return call(self.names.of("chatomon", kind), *members)

    def _orbital(self, key: str) -> str:
        made = self.tuned.made[key]
        if made.arguments is None:
            return self._original(key)
        settings, arguments = parameters_of(type(made.orbital)), dict(made.arguments)
        for name, value in arguments.items():
            if key in self.tuned.originals and not forms.is_public(settings[name], made.orbital):
                arguments[name] = self._hidden(key, name, value)
        if type(made.orbital) is FunctionOrbital:
            function = arguments.pop("function")
            code = call(self.names.of("chatomon", "orbital"), function, **arguments)
        else:
            code = call(self._class(key), **arguments)
        return self._assign(f"tuned_{made.orbital.name}", code)

    def _hidden(self, key: str, name: str, value: Any) -> Any:
        """A setting that the page must not see. Only what the user has entered is spelled out."""
        original = self.tuned.originals[key]
        was = parameters_of(type(original))[name].read(original)
        if name not in self.tuned.made[key].changes:
            named = None if values.is_plain(value) else self._imported(value)
            return Code(named or self._attribute(key, name, was))
        if isinstance(was, Mapping) and isinstance(value, Mapping) and {*was} <= {*value}:
            new = {k: v for k, v in value.items() if k not in was or not values.same(v, was[k])}
            return _merged(self._attribute(key, name, was), new) if was else value
        is_list = isinstance(was, values.COLLECTIONS) and isinstance(value, values.COLLECTIONS)
        if is_list and was and all(entry in value for entry in was):
            added = [entry for entry in value if entry not in was]
            both = literal([Code(f"*{self._attribute(key, name, was)}"), *added])
            return call("set", both) if isinstance(value, set) else both
        return value

    def _attribute(self, key: str, name: str, value: Any) -> str:
        original = self.tuned.originals[key]
        is_private = hasattr(original, f"_{name}") and getattr(original, name, None) != value
        return f"{self._original(key)}.{'_' * is_private}{name}"

    def _class(self, key: str) -> str:
        cls = type(self.tuned.made[key].orbital)
        if cls.__module__.startswith(orbitals.__name__):
            return self.names.of(orbitals.__name__, cls.__name__)
        return self._imported(cls) or f"type({self._original(key)})"

    def _original(self, key: str) -> str:
        if named := self._imported(self.tuned.originals[key]):
            return named
        if self.originals is None:
            self.originals = self._assign(
                "untuned_orbitals", Code(f"{self.atom}.engine().orbitals")
            )
        return f"{self.originals}[{literal(key).flat()}]"

    def _predicate(self, predicate: object) -> str:
        paths = (
            path
            for side in SIDES
            for n, step in enumerate(getattr(self.tuned.base, f"{side}_orbitals"))
            for path, found in _predicates(step, f"{self.atom}.{side}_orbitals[{n}]")
            if found is predicate
        )
        return self._imported(predicate) or next(paths)

    def _imported(self, value: object) -> str | None:
        """The value's name in the target's module or in the value's own module, if it has one."""
        for module in (self.target.module, getattr(value, "__module__", "")):
            for name, found in variables_of(module).items():
                if found is value:
                    return self.names.of(module, name)
        return None

    def _assign(self, wanted: str, code: Code) -> str:
        name = self.names.fresh(wanted)
        self.lines += code.lines(f"{name} = ", self.depth)
        return name


def _merged(source: str, entries: Mapping[str, Any]) -> Code:
    """The source of a dict that has `entries` on top of another dict."""
    return Code("{", (("**", Code(source)), *literal(entries).items), "}")


def _predicates(step: Step, path: str) -> Iterator[tuple[str, object]]:
    if isinstance(step, When):
        yield f"{path}.predicate", step.predicate
    if isinstance(step, Parallel):
        for n, member in enumerate(step.members):
            yield from _predicates(member, f"{path}.members[{n}]")
    elif not isinstance(step, Orbital):
        yield from _predicates(step.member, f"{path}.member")
