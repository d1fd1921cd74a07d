"""Tuning for an atom that comes from a policy file: what the file has, and how to save to it."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from difflib import SequenceMatcher
from hashlib import sha256
from typing import Any

from chatomon import Atom
from chatomon.errors import ChatomonError
from chatomon.policy import Configure, Order, Policy, PolicyError, SetOption, Switch
from chatomon.policy.changes import Change
from chatomon.schemas import SIDES
from chatomon.studio.web import forms, redaction
from chatomon.studio.web.parameters import parameters_of
from chatomon.studio.web.tuning import TunedAtom
from chatomon.studio.web.values import texts_in

_CONTEXT_LINES = 3


def with_switched_off(base: Atom[Any], tenant: str | None) -> Atom[Any]:
    """The tenant's atom, plus the orbitals that its file switches off. Tune shows those too."""
    if (policy := base.policy) is None:
        return base
    switches = [
        Switch(name, "on", side, tenant)
        for side in SIDES
        for name in policy.switched_off(side, tenant)
    ]
    chains = [f"{side}_orbitals" for side in SIDES]
    if switches and all(_comes_from(policy, base, name, tenant) for name in chains):
        with suppress(PolicyError):  # One of them is not complete enough to be switched on.
            keywords = _keywords(policy.edited(switches), tenant)
            return replace(base, **{name: keywords[name] for name in chains})
    return base


class PolicyEdit:
    """The policy file as it would be with a tenant's tuning, or with that of the base policy."""

    def __init__(self, tuned: TunedAtom, tenant: str | None) -> None:
        if (policy := tuned.base.policy) is None:
            raise ChatomonError("This atom does not come from a policy file.")
        for name in tuned.replaced:
            if not _comes_from(policy, tuned.base, name, tenant):
                raise ChatomonError(f"Your code overrides the file's {name}. Change that there.")
        self._tuned, self._tenant, self._before = tuned, tenant, policy
        self.after = policy.edited(self._changes())
        self.digest = sha256(ascii((policy.text, self.after.text)).encode()).hexdigest()
        """The same only for the same edit of the same file."""

    def hunks(self) -> list[list[dict[str, Any]]]:
        """The changed lines with their neighbours, as JSON. The file's secrets are hidden."""
        old, new = (p.text.lstrip("\ufeff").splitlines() for p in (self._before, self.after))
        in_file = {text for o in self._tuned.originals.values() for text in forms.hidden_texts(o)}
        typed = set(texts_in(self._tuned.tuning.settings)) - in_file

        def lines(kind: str, text: list[str], start: int, end: int) -> Iterator[dict[str, Any]]:
            for n in range(start, end):
                yield {"kind": kind, "number": n + 1, "text": redaction.redact(text[n], typed)}

        hunks = []
        for group in SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT_LINES):
            hunk: list[dict[str, Any]] = []
            for tag, old_start, old_end, new_start, new_end in group:
                if tag != "equal":
                    hunk += lines("removed", old, old_start, old_end)
                hunk += lines("same" if tag == "equal" else "added", new, new_start, new_end)
            hunks.append(hunk)
        return hunks

    def _changes(self) -> Iterator[Change]:
        tuned, tenant = self._tuned, self._tenant
        if "instructions" in tuned.replaced:
            yield SetOption("instructions", tuned.atom.instructions, tenant)
        configured = set()
        for side, layout in tuned.layouts.items():
            in_file = tuned.source.modes(side)
            every = (slot for stage in layout for slot in stage)
            slots = [slot for slot in every if slot.key in in_file or slot.mode != "off"]
            for slot in slots:
                if slot.key not in configured and (settings := self._settings(slot.key)):
                    configured.add(slot.key)
                    yield Configure(slot.check.orbital.name, settings, tenant)
            if [slot.key for slot in slots] != list(in_file):
                yield Order(side, [slot.check.orbital.name for slot in slots], tenant)
            for slot in slots:
                if slot.mode != in_file.get(slot.key):  # A new place may inherit another mode.
                    yield Switch(slot.check.orbital.name, slot.mode, side, tenant)

    def _settings(self, key: str) -> dict[str, Any]:
        """What the orbital's entry in the file must gain."""
        made = self._tuned.made[key]
        cls, settings = type(made.orbital), dict(made.changes)
        if key in self._tuned.tuning.added:
            settings.pop("name", None)
            kind = cls.default_name()
            return settings if made.orbital.name == kind else {"type": kind, **settings}
        origin = self._before.origin(key, self._tenant)
        if settings and not (origin and origin.type):
            raise ChatomonError(
                f"{key} is made by your code, so its settings must be changed there."
            )
        if "name" in settings:
            raise ChatomonError(
                f"Rename {key} in the file itself: chains and tenants use its name."
            )
        for name, value in settings.items():
            if value is None and parameters_of(cls)[name].default is not None:
                raise ChatomonError(
                    f"In a file, an empty {name} means the default. Give {key} one."
                )
        return settings


def _keywords(policy: Policy, tenant: str | None) -> Mapping[str, Any]:
    return {**policy.keywords, **policy.keywords["tenants"].get(tenant, {})}


def _comes_from(policy: Policy, base: Atom[Any], keyword: str, tenant: str | None) -> bool:
    """Whether the atom has the file's value for a keyword. The user's code may have replaced it."""
    return bool(getattr(base, keyword) == _keywords(policy, tenant).get(keyword))
