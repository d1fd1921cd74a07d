"""The built-in orbitals. Each module is imported when one of its names is first used."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from chatomon.orbitals.limits import MessageLengthOrbital as MessageLengthOrbital
    from chatomon.orbitals.limits import TurnLimitOrbital as TurnLimitOrbital

_MODULES = {
    "MessageLengthOrbital": "limits",
    "TurnLimitOrbital": "limits",
}

if not TYPE_CHECKING:
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
