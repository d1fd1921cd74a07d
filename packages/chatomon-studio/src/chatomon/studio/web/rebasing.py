"""Carries a tuning over to new code. Wherever the code has changed, the code wins.

So a change that the user copies into the code is forgotten, and cannot override a later edit.
"""

from typing import Any

from chatomon import Orbital
from chatomon.schemas import Side
from chatomon.studio.web import values
from chatomon.studio.web.parameters import parameters_of
from chatomon.studio.web.tuning import Source, Tuning


def rebased(tuning: Tuning, old: Source, new: Source) -> Tuning:
    """The part of the tuning that concerns what the old and the new code have in common."""
    # Each key's successor. An added orbital that is now in the code goes by its name.
    keys = {key: key for key in new.orbitals}
    for key in tuning.added:
        name = tuning.name_of_added(key)
        keys[key] = name if name in new.orbitals else key
    added = {key: cls for key, cls in tuning.added.items() if keys[key] == key}
    settings = {key: tuning.settings[key] for key in added}
    for key in tuning.settings.keys() & old.orbitals.keys() & new.orbitals.keys():
        if kept := _settings(tuning.settings[key], old.orbitals[key], new.orbitals[key]):
            settings[key] = kept

    def stands(side: Side, key: str) -> bool:
        return key in keys and old.modes(side).get(key) == new.modes(side).get(keys[key])

    return Tuning(
        tuning.instructions if old.atom.instructions == new.atom.instructions else None,
        added,
        settings,
        [(side, keys[key]) for side, key in tuning.placed if stands(side, key)],
        {
            (side, keys[key]): mode
            for (side, key), mode in tuning.modes.items()
            if stands(side, key)
        },
        {
            side: [keys[key] for key in order if key in keys]
            for side, order in tuning.order.items()
            if _keeps_order(order, old, new, side, keys)
        },
    )


def _settings(tuned: dict[str, Any], old: Orbital, new: Orbital) -> dict[str, Any]:
    was, now = parameters_of(type(old)), parameters_of(type(new))
    return {
        name: value
        for name, value in tuned.items()
        if name in was and name in now and values.same(was[name].read(old), now[name].read(new))
    }


def _keeps_order(
    order: list[str], old: Source, new: Source, side: Side, keys: dict[str, str]
) -> bool:
    """Whether the code has left the order of the chain, as far as the tuning ranks it, alone."""
    ranked = {keys[key] for key in order if key in keys}
    now = [key for key in new.modes(side) if key in ranked]
    return now == [key for key in old.modes(side) if key in now]
