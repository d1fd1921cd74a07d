"""Remembers what the input chain made of messages, so that resent history is not checked again."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any, Final

CAPACITY = 16_000_000
"""Roughly the bytes in each of two generations."""
_ENTRY_BYTES = 100


@dataclass(frozen=True, slots=True)
class Change:
    """What must stand in the place of a user's message."""

    text: str
    """Its only text part from now on."""
    withheld: bool = False
    """If so, `text` is the placeholder: drop the attachments, and overwrite no stored message."""


class Undecided:
    """The message must be checked."""


UNDECIDED: Final = Undecided()
Decided = Change | Undecided | None


class Memory:
    """A bounded cache of digests. It holds edited texts, and never what they were edited from."""

    def __init__(self) -> None:
        self._recent: dict[bytes, Decided] = {}
        self._older: dict[bytes, Decided] = {}
        self._size = 0

    def recall(self, key: bytes) -> Decided:
        decided = self._recent.get(key, UNDECIDED)
        if decided is UNDECIDED and key in (older := self._older) and key not in self._recent:
            decided = older[key]
            self._store(key, decided)
        return decided

    def remember(self, key: bytes, change: Change | None) -> None:
        """Where a text has had two rulings, its context matters, and neither is reused."""
        earlier = self._recent.get(key, self._older.get(key, change))
        self._store(key, change if earlier == change else UNDECIDED)

    def _store(self, key: bytes, decided: Decided) -> None:
        self._size += _ENTRY_BYTES + (len(decided.text) if isinstance(decided, Change) else 0)
        if self._size > CAPACITY:
            self._older, self._recent, self._size = self._recent, {}, 0
        self._recent[key] = decided


def keys_for(conversation_id: str | None, metadata: Mapping[str, Any]) -> "Keys | None":
    """None for metadata that has no JSON form to go by: nothing is remembered under it."""
    try:
        scope = json.dumps(metadata, sort_keys=True, default=_strictly_plain) if metadata else ""
    except (TypeError, ValueError):
        return None
    return Keys(f"{conversation_id!r}{scope}")


class Keys:
    """Digests of texts within one conversation and one set of metadata."""

    def __init__(self, scope: str) -> None:
        self._start = blake2b(f"{scope}\0".encode(), digest_size=16)

    def of(self, text: str, about: object = ()) -> bytes:
        """`about` is whatever else a check is told: attachments, or the call behind a result."""
        hashed = self._start.copy()
        hashed.update(text.encode("utf-8", "surrogatepass"))
        if about:
            hashed.update(b"\xff" + ascii(about).encode())
        return hashed.digest()


def _strictly_plain(value: object) -> Any:
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value)
