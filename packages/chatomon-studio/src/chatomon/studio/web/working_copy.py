"""The atom that the studio runs: the user's code as it last loaded, with the tuning on top."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from chatomon import Atom, _validation
from chatomon.errors import ChatomonError
from chatomon.scope import TENANT_KEY
from chatomon.studio.target import Target
from chatomon.studio.web import redaction
from chatomon.studio.web.conversation import BuiltAgent
from chatomon.studio.web.failures import describe_error
from chatomon.studio.web.policy_file import PolicyEdit, with_switched_off
from chatomon.studio.web.rebasing import rebased
from chatomon.studio.web.tuning import Source, TunedAtom, Tuning


@dataclass(frozen=True)
class Variant:
    """The tuned agent of one tenant, or of the base policy."""

    built: BuiltAgent
    tuning: Tuning
    earlier: tuple[Tuning, ...] = ()
    """What Undo goes back to, oldest first."""
    error: str | None = None
    """Why the tuning does not fit the code, and is set aside. Each reload tries it again."""

    @classmethod
    def of(cls, source: Source, tuning: Tuning, earlier: tuple[Tuning, ...] = ()) -> "Variant":
        try:
            return cls(BuiltAgent(TunedAtom(source, tuning)), tuning, earlier)
        except ChatomonError as error:
            untuned = BuiltAgent(TunedAtom(source, Tuning()))
            return cls(untuned, tuning, earlier, describe_error(error))

    def on_new_code(self, source: Source) -> "Variant":
        old = self.built.tuned.source
        *earlier, tuning = (rebased(each, old, source) for each in (*self.earlier, self.tuning))
        while earlier and earlier[-1] == tuning:  # The code has taken these steps over.
            earlier.pop()
        return Variant.of(source, tuning, tuple(earlier))


def _source(atom: Atom[Any], tenant: str | None) -> Source:
    own = atom.for_tenant(tenant)
    return Source(own, with_switched_off(own, tenant))


class WorkingCopy:
    """Holds the tuned atom and its agent, and replaces both when the code or the tuning changes.

    The user's code is imported and constructed on a thread, since it may block or run a loop.
    `metadata` chooses the tenant, as it does in production, and each tenant has its own tuning.
    """

    def __init__(self, target: Target) -> None:
        self.target = target
        self.loaded = self._load()
        """The atom as the user's files have it, with all of its tenants."""
        self.metadata: dict[str, Any] = {}
        self.load_error: str | None = None
        """Why the code on disk did not load. The last code that loaded keeps running."""
        self.reloads = 0
        self.variants: dict[str | None, Variant] = {
            None: Variant.of(_source(self.loaded, None), Tuning())
        }
        """Of the base policy, and of each tenant that has been chosen."""
        self._changing = asyncio.Lock()

    @property
    def tenant(self) -> str | None:
        return self._tenant_in(self.metadata)

    @property
    def variant(self) -> Variant:
        return self.variants.get(self.tenant) or self.variants[None]

    @property
    def tuned(self) -> TunedAtom:
        return self.variant.built.tuned

    @property
    def whole_atom(self) -> Atom[Any]:
        """The atom with all of its tenants, each with its own tuning."""
        tuned = {name: each.built.tuned.replaced for name, each in self.variants.copy().items()}
        tenants = {
            name: {**own, **tuned.get(name, {})} for name, own in self.loaded.tenants.items()
        }
        return replace(self.loaded, **tuned[None], tenants=tenants)

    async def built_for(self, metadata: Mapping[str, Any]) -> BuiltAgent:
        """The agent of the tenant that the metadata names."""
        if (tenant := self._tenant_in(metadata)) not in self.variants:
            source = await asyncio.to_thread(_source, self.loaded, tenant)
            self.variants[tenant] = await asyncio.to_thread(Variant.of, source, Tuning())
        return self.variants[tenant].built

    def outdated(self, built: BuiltAgent) -> str | None:
        """What has changed since an agent was built: `code`, `tuning`, or `None` for nothing."""
        current = [variant.built for variant in self.variants.copy().values()]
        if built in current:
            return None
        return "tuning" if any(b.tuned.base is built.tuned.base for b in current) else "code"

    async def set_metadata(self, metadata: dict[str, Any]) -> None:
        async with self._changing:
            await self.built_for(metadata)
            self.metadata = metadata

    async def tune(self, change: Callable[[TunedAtom], TunedAtom]) -> None:
        """Apply a change. If the change is refused, everything stays as it was."""
        async with self._changing:
            was = self.variant
            built = await asyncio.to_thread(lambda: BuiltAgent(change(was.built.tuned)))
            if built.tuned.tuning != was.tuning:
                earlier = (*was.earlier, was.tuning)
                self.variants[self.tenant] = Variant(built, built.tuned.tuning, earlier)

    async def undo(self) -> None:
        async with self._changing:
            if not self.variant.earlier:
                raise ChatomonError("There is nothing to undo.")
            *earlier, tuning = self.variant.earlier
            variant = await asyncio.to_thread(Variant.of, self.tuned.source, tuning, tuple(earlier))
            self.variants[self.tenant] = variant

    async def policy_edit(self) -> PolicyEdit:
        return await asyncio.to_thread(PolicyEdit, self.tuned, self.tenant)

    async def save_policy(self, shown: str) -> None:
        """Write the tuning to the policy file, if the edit is the one with the digest `shown`."""
        async with self._changing:
            edit = await self.policy_edit()
            if edit.digest != shown:
                raise ChatomonError(
                    "The file or the tuning has changed since the diff was shown, so nothing was "
                    "saved. This is the diff now."
                )
            await asyncio.to_thread(edit.after.save)
        await self.reload()

    async def reload(self) -> None:
        """Load the user's code again, and apply the tuning to it."""
        async with self._changing:
            try:
                self.loaded, self.variants = await asyncio.to_thread(self._reloaded)
                await self.built_for(self.metadata)  # Its tenant may be new in the code.
                self.load_error, self.reloads = None, self.reloads + 1
            except Exception as error:
                self.load_error = describe_error(error)

    def _reloaded(self) -> tuple[Atom[Any], dict[str | None, Variant]]:
        atom = self._load()
        return atom, {
            tenant: variant.on_new_code(_source(atom, tenant))
            for tenant, variant in self.variants.copy().items()
            if tenant is None or tenant in atom.tenants
        }

    def _load(self) -> Atom[Any]:
        atom = self.target.load()
        redaction.register_credentials(atom)
        return atom

    def _tenant_in(self, metadata: Mapping[str, Any]) -> str | None:
        """`None` stands for the base policy, which an unlisted tenant gets too."""
        if not self.loaded.tenants or metadata.get(TENANT_KEY) is None:
            return None
        tenant = _validation.tenant(metadata[TENANT_KEY])
        return tenant if tenant in self.loaded.tenants else None
