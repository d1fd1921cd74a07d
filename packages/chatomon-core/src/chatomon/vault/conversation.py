"""A conversation's values, as one turn knows them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from contextvars import ContextVar
from weakref import WeakKeyDictionary

from chatomon import blocking
from chatomon._threads import Workers
from chatomon.schemas import OrbitalContext
from chatomon.scope import RunningTurn
from chatomon.vault.errors import clash
from chatomon.vault.known import KnownValues
from chatomon.vault.placeholders import placeholder_for, type_of
from chatomon.vault.scopes import Scopes
from chatomon.vault.store import Store

workers = Workers()
"""For work that would hold up an event loop."""
stand_in: ContextVar[Callable[[Store], Store] | None] = ContextVar("chatomon_vault", default=None)
"""If set, gives the store that a turn uses in place of a vault, which is then left untouched."""
_MOST_ON_THE_LOOP = 100
_by_turn: WeakKeyDictionary[object, dict[int, Conversation]] = WeakKeyDictionary()


class Conversation:
    """Reads the store once, so that the many checks of a turn need no request each."""

    def __init__(self, vault: Store, scopes: Scopes) -> None:
        self.vault, self.scopes = vault, scopes
        self.known = KnownValues()
        self.placeholders: dict[str, str] = {}
        """By value. A value keeps one placeholder, whichever type it is found as."""
        self.found_by: dict[int, KnownValues] = {}
        """The values that each orbital has found in this turn, stored or not, by its `id`."""
        self.failure: type[Exception] | None = None
        """The error for which a decorated tool did not run, or had its result withheld."""
        self._is_read = False
        self._salt: bytes | None = None

    @classmethod
    def of(cls, vault: Store, turn: RunningTurn) -> Conversation:
        """The same object for as long as the turn lives."""
        return cls._kept_with(turn, vault, turn.conversation_id, turn.id, turn.user_id, turn.tenant)

    @classmethod
    def of_check(cls, vault: Store, ctx: OrbitalContext) -> Conversation:
        """`of` the turn that is being checked. A test's context may have no turn."""
        # What a check reads of its context is part of the key under which its verdict is cached.
        turn_id = None if ctx.conversation_id else ctx.turn_id
        ids = ctx.conversation_id, turn_id, ctx.user_id
        if ctx._turn is None:
            return cls(vault, Scopes(vault, *ids))
        return cls._kept_with(ctx._turn, vault, *ids, ctx._turn.tenant)

    @classmethod
    def _kept_with(cls, turn: object, vault: Store, *ids: str | None) -> Conversation:
        """`ids` are the arguments of `Scopes`."""
        by_vault = _by_turn.setdefault(turn, {})
        if kept := by_vault.get(id(vault)):
            return kept
        store = make(vault) if (make := stand_in.get()) else vault
        return by_vault.setdefault(id(vault), cls(store, Scopes(store, *ids)))

    async def read_once(self) -> None:
        if not self._is_read:
            await self.read()

    async def read(self) -> dict[str, str]:
        """The values that the store holds now. Values read earlier are still looked for."""
        values = await self.vault.call(self.scopes.read_for_turn)
        await self.learn(values)
        self._is_read = True
        return values

    def short_values(self, only: Collection[str] | None = None) -> KnownValues:
        """A search for the values that `known` leaves out, since most texts hold them by chance.

        Args:
            only: The placeholders whose values to find. By default, all.
        """
        found = KnownValues()
        for value, placeholder in list(self.placeholders.items()):
            if (only is None or placeholder in only) and self.known.leaves_out(value):
                found.add(type_of(placeholder), value, however_short=True)
        return found

    async def masker(self) -> Masker:
        if self._salt is None:
            self._salt = await self.vault.call(self.vault.salt, self.scopes.own)
        return Masker(self, self._salt)

    async def learn(self, values: Mapping[str, str]) -> None:
        """Look for these values from now on."""
        if len(values) <= _MOST_ON_THE_LOOP or blocking.is_blocking():
            self._learn(values)
        else:
            await workers.run(self._learn, values)

    def _learn(self, values: Mapping[str, str]) -> None:
        for placeholder, value in values.items():
            self.placeholders.setdefault(value, placeholder)
            self.known.add(type_of(placeholder), value)


class Masker:
    """Gives out placeholders for one text, and stores the new values when told to.

    Each spelling of a value has its own placeholder, so that restoring gives back what stood there.
    """

    def __init__(self, conversation: Conversation, salt: bytes) -> None:
        self._conversation, self._salt = conversation, salt
        self._new: dict[str, str] = {}
        """Placeholders by value."""

    def __call__(self, kind: str, value: str) -> str:
        if placeholder := self._conversation.placeholders.get(value):
            return placeholder
        return self._new.setdefault(value, placeholder_for(self._salt, kind, value))

    async def store(self) -> None:
        conversation, entries = self._conversation, self._entries()
        if entries:
            await conversation.vault.call(conversation.vault.put, conversation.scopes.own, entries)
            conversation.placeholders.update(self._new)

    async def store_and_learn(self) -> None:
        """Store the new values, and look for them in the rest of the turn."""
        await self.store()
        await self._conversation.learn(self._entries())

    def _entries(self) -> dict[str, str]:
        entries = {placeholder: value for value, placeholder in self._new.items()}
        if len(entries) < len(self._new):
            raise clash()
        return entries
