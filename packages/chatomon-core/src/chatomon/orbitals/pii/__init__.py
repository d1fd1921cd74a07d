"""Personal data. Each search is imported when a text first needs it, as most texts need none."""

from importlib import import_module
from typing import TYPE_CHECKING

from chatomon.orbitals.pii.orbital import PIIOrbital

__all__ = ["PIIOrbital"]

if TYPE_CHECKING:
    from chatomon.orbitals.pii import cues as cues
    from chatomon.orbitals.pii import emails as emails
    from chatomon.orbitals.pii import ibans as ibans
    from chatomon.orbitals.pii import ips as ips
    from chatomon.orbitals.pii import numbers as numbers
    from chatomon.orbitals.pii import phones as phones
else:

    def __getattr__(name: str) -> object:
        if name not in ("cues", "emails", "ibans", "ips", "numbers", "phones"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return import_module(f"{__name__}.{name}")
