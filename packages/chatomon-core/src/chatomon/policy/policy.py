"""A policy file that has been read and found valid."""

import os
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterable, Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from chatomon.errors import ChatomonConfigError
from chatomon.orbitals.base import Orbital
from chatomon.policy import editing, nodes
from chatomon.policy.building import Builder, Made, Resolved
from chatomon.policy.changes import Change
from chatomon.policy.errors import PolicyError, in_file
from chatomon.policy.layers import Parts, Reader
from chatomon.schemas import Side
from chatomon.schemas.frozen import EMPTY

if TYPE_CHECKING:
    from chatomon.vault import Vault

on_read: ContextVar[Callable[[Path], object] | None] = ContextVar("chatomon_on_read", default=None)
"""Is told of each policy file before it is read, so that a tool can watch the file."""


class Origin(NamedTuple):
    """Where in a policy file an orbital comes from."""

    path: Path
    line: int
    """Of the orbital's entry. If it has none, of its first place in a chain."""
    tenant: str | None
    """The tenant whose part of the file has that entry, or `None` for the base policy."""
    type: str | None
    """`None` if the application passed the orbital in, so that its settings are in code."""


class Policy:
    """A policy file with its orbitals. `Atom.from_policy` keeps one as `atom.policy`."""

    def __init__(
        self,
        path: Path,
        text: str,
        parts: Parts,
        earlier: "Policy | None" = None,
        tree: nodes.Node | None = None,
    ) -> None:
        self.path, self.text, self._parts = path, text, parts
        self._place: Path = earlier._place if earlier else path.absolute()
        self._text_on_disk = text
        with in_file(path):
            self._document = Reader(parts).document(tree or nodes.parse(text))
            builder = Builder(parts, earlier._made if earlier else {})
            keywords = builder.keywords(self._document)
        self._made: Made = builder.made
        self.keywords: Mapping[str, Any] = {"name": self._document.name or path.stem, **keywords}
        """Those of `Atom` that the file gives."""

    @classmethod
    def read(
        cls,
        path: str | os.PathLike[str],
        *,
        orbitals: Collection[Orbital | type[Orbital]] = (),
        vault: "Vault | None" = None,
        objects: Mapping[str, object] = EMPTY,
        spare_vault: "Vault | None" = None,
    ) -> "Policy":
        """Read and validate a file. `Atom.from_policy` explains the arguments.

        Args:
            spare_vault: Without `vault`, this one serves the orbitals that ask for a vault.
        """
        if not isinstance(path, str | os.PathLike) or "\n" in str(path):
            raise ChatomonConfigError("Give the path of a policy file, not its content.")
        parts, file = Parts(orbitals, vault, objects, spare_vault), Path(path)
        with in_file(file):
            return cls(file, _read(file), parts)

    def reread(self) -> "Policy":
        """The file as it is now. Orbitals that have not changed are not made again."""
        with in_file(self.path):
            return Policy(self.path, _read(self._place), self._parts, self)

    @property
    def tenants(self) -> Collection[str]:
        return self._document.tenants.keys()

    def origin(self, orbital: str, tenant: str | None = None) -> Origin | None:
        """Where the tenant's orbital of this name comes from, or `None` if it has none."""
        policy = self._resolved(tenant)
        places = (place for side in policy.chains for place in policy.places(side))
        if (place := next((each for each in places if each.name == orbital), None)) is None:
            return None
        entry = policy.entry(place)
        is_tenants = tenant in self.tenants and orbital in policy.own.entries
        return Origin(
            self.path, entry.line or place.line, tenant if is_tenants else None, entry.type
        )

    def switched_off(self, side: Side, tenant: str | None = None) -> list[str]:
        """The orbitals that stand in the side's chain, but are left out of the atom."""
        policy = self._resolved(tenant)
        return [place.name for place in policy.places(side) if not policy.switch(place, "enabled")]

    def edited(self, changes: Iterable[Change]) -> "Policy":
        """A valid policy with these changes, whose text keeps the comments and layout of this one.

        Nothing is written until `save` is called on the result.
        """
        with in_file(self.path):
            tree = nodes.parse(self.text)
            data = nodes.plain(tree)
            for change in changes:
                change.apply(data)
            text, tree = editing.rewrite(self.text, tree, data)
        edited = Policy(self.path, text, self._parts, self, tree)
        edited._text_on_disk = self._text_on_disk
        return edited

    def save(self) -> None:
        """Write the text to the file, whole or not at all, unless someone else has changed it."""
        file = self._place.resolve()  # A link must stay a link.
        with in_file(self.path):
            if _read(file) != self._text_on_disk:
                raise PolicyError("The file has changed since it was read, so nothing was saved.")
            if not os.access(file, os.W_OK):
                raise PolicyError("The file is read-only, so nothing was saved.")
        with tempfile.TemporaryDirectory(dir=file.parent, prefix=".") as folder:
            draft = Path(folder, file.name)
            draft.write_bytes(self.text.encode())
            shutil.copymode(file, draft)
            draft.replace(file)
        self._text_on_disk = self.text

    def __repr__(self) -> str:
        return f"<Policy {str(self.path)!r}>"

    def _resolved(self, tenant: str | None) -> Resolved:
        own = None if tenant is None else self._document.tenants.get(tenant)
        return Resolved(self._parts, self._document.base, own)


def _read(path: Path) -> str:
    """The text with its byte order mark and line ends, so that saving it keeps them."""
    if watcher := on_read.get():
        watcher(path.absolute())
    try:
        with path.open("rb") as file:
            content = file.read(nodes.MAX_BYTES + 1)
    except OSError as error:
        raise PolicyError(f"{error.strerror}.") from None
    if len(content) > nodes.MAX_BYTES:
        raise nodes.too_large()
    try:
        return content.decode()
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise PolicyError("This is not UTF-8. Save the file as UTF-8 text.", line) from None
