"""Keeps the values of tests and evaluations out of an application's real vaults."""

from collections.abc import Awaitable
from typing import Any, TypeVar

from chatomon.blocking import with_value
from chatomon.vault.conversation import stand_in
from chatomon.vault.memory import MemoryVault

T = TypeVar("T")


class ScratchVaults:
    """A vault in memory, empty at first, in the place of each vault that a turn would use."""

    def __init__(self) -> None:
        self._by_id: dict[int, MemoryVault] = {}

    def use_in(self, work: Awaitable[T]) -> Awaitable[T]:
        """The work, whose turns then neither read nor write any real vault."""
        return with_value(stand_in, self._in_place_of, work)

    def _in_place_of(self, vault: Any) -> MemoryVault:
        return self._by_id.setdefault(id(vault), MemoryVault(max_values=vault.max_values))
