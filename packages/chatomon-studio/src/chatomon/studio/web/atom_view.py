"""The working copy's atom, its chains and its forms, as JSON for the page."""

from typing import Any

from chatomon.schemas import Side
from chatomon.studio.models import StandIn
from chatomon.studio.web import forms
from chatomon.studio.web.tuning import Slot, TunedAtom, built_ins
from chatomon.studio.web.working_copy import WorkingCopy

Json = dict[str, Any]


def atom_view(working_copy: WorkingCopy) -> Json:
    variant = working_copy.variant
    tuned = variant.built.tuned
    connector = tuned.atom.connector
    stand_in = isinstance(connector, StandIn)
    in_use = {s.key for layout in tuned.layouts.values() for stage in layout for s in stage}
    return {
        "name": tuned.atom.name,
        "target": working_copy.target.spec,
        "connector": type(connector).__name__,
        "stand_in": stand_in,
        "policy": tuned.base.policy and tuned.base.policy.path.name,
        "instructions": tuned.atom.instructions or "",
        "metadata": working_copy.metadata,
        "tenants": list(working_copy.loaded.tenants),
        "tenant": working_copy.tenant,
        "load_error": working_copy.load_error,
        "tuning_error": variant.error,
        "reloads": working_copy.reloads,
        "changes": list(tuned.changes()),
        "can_undo": bool(variant.earlier),
        "chains": {
            side: [[_slot(tuned, side, slot) for slot in stage] for stage in layout]
            for side, layout in tuned.layouts.items()
            if connector.sees_tools or side in ("input", "output")
        },
        "orbitals": {
            key: {
                **_describe_class(type(made.orbital), made.orbital),
                "name": made.orbital.name,
                "calls_model": made.orbital.calls_model,
                "changed": list(made.changes) if key in tuned.originals else [],
                "fields": forms.form(type(made.orbital), made.orbital),
            }
            for key, made in tuned.made.items()
            if key in in_use
        },
    }


def catalogue() -> list[Json]:
    """The built-in orbitals that the user can add, each with its empty form."""
    return [
        {**_describe_class(cls, cls), "fields": forms.form(cls)} for cls in built_ins().values()
    ]


def _slot(tuned: TunedAtom, side: Side, slot: Slot) -> Json:
    return {
        "key": slot.key,
        "mode": slot.mode,
        "added": slot.key not in tuned.source.modes(side),
        "conditional": bool(slot.check.conditions),
        "by_sentence": slot.check.by_sentence,
        "advice": slot.check.orbital.advice(side, tuned.atom.connector.max_tokens),
    }


def _describe_class(cls: Any, documented: object) -> Json:
    about = (documented.__doc__ or "").strip().partition("\n\n")[0]
    return {"kind": cls.__name__, "sides": sorted(cls.sides), "about": " ".join(about.split())}
