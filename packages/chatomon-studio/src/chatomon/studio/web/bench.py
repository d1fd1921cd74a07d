"""The atom on the bench: the user's last good code, with the tuning on top."""

import asyncio
from collections.abc import Callable
from typing import Any

from chatomon.errors import ChatomonError
from chatomon.schemas import Side
from chatomon.studio.target import Target
from chatomon.studio.web import forms, secrecy
from chatomon.studio.web.conversation import Built
from chatomon.studio.web.tuning import Slot, Tuned, Tuning, built_ins


class Bench:
    """The user's code is imported and constructed on a thread: it may block, or run a loop."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.built = Built(Tuned(target.load(), Tuning()))
        self.metadata: dict[str, Any] = {}
        self.fault: str | None = None
        """Why the code on disk is not what runs."""
        self.misfit: str | None = None
        """Why the tuning does not fit that code. It is tried again at each reload."""
        self.reloads = 0
        self._wanted = self.tuned.tuning
        self._changing = asyncio.Lock()

    @property
    def tuned(self) -> Tuned:
        return self.built.tuned

    async def tune(self, change: Callable[[Tuned], Tuned]) -> None:
        """A change that is refused leaves everything as it was."""
        async with self._changing:
            self.built = await asyncio.to_thread(lambda: Built(change(self.tuned)))
            self._wanted, self.misfit = self.tuned.tuning, None

    async def reload(self) -> None:
        async with self._changing:
            try:
                self.built, self.misfit = await asyncio.to_thread(self._reloaded)
                self.fault, self.reloads = None, self.reloads + 1
            except Exception as error:
                self.fault = secrecy.describe(error)

    def _reloaded(self) -> tuple[Built, str | None]:
        atom = self.target.load()
        try:
            return Built(Tuned(atom, self._wanted)), None
        except ChatomonError as error:
            return Built(Tuned(atom, Tuning())), secrecy.describe(error)

    def view(self) -> dict[str, Any]:
        tuned = self.tuned
        in_use = {s.key for layout in tuned.layouts.values() for stage in layout for s in stage}
        return {
            "name": tuned.atom.name,
            "target": self.target.spec,
            "connector": type(tuned.atom.connector).__name__,
            "instructions": tuned.atom.instructions or "",
            "metadata": self.metadata,
            "fault": self.fault,
            "misfit": self.misfit,
            "reloads": self.reloads,
            "changes": list(tuned.changes()),
            "chains": {
                side: [[self._slot(side, slot) for slot in stage] for stage in layout]
                for side, layout in tuned.layouts.items()
            },
            "orbitals": {
                key: {
                    **_kind(type(made.orbital), made.orbital),
                    "name": made.orbital.name,
                    "calls_model": made.orbital.calls_model,
                    "changed": list(made.changes) if key in tuned.originals else [],
                    "fields": forms.form(type(made.orbital), made.orbital),
                }
                for key, made in tuned.made.items()
                if key in in_use
            },
        }

    def _slot(self, side: Side, slot: Slot) -> dict[str, Any]:
        coded = [other.key for stage in self.tuned.coded[side] for other in stage]
        return {
            "key": slot.key,
            "mode": slot.mode,
            "added": slot.key not in coded,
            "conditional": bool(slot.check.conditions),
            "by_sentence": slot.check.by_sentence,
            "advice": slot.check.orbital.advice(side, self.tuned.atom.connector.max_tokens),
        }


def catalogue() -> list[dict[str, Any]]:
    """The built-ins that can be added."""
    return [{**_kind(cls, cls), "fields": forms.form(cls)} for cls in built_ins().values()]


def _kind(cls: Any, documented: object) -> dict[str, Any]:
    about = (documented.__doc__ or "").strip().partition("\n\n")[0]
    return {"kind": cls.__name__, "sides": sorted(cls.sides), "about": " ".join(about.split())}
