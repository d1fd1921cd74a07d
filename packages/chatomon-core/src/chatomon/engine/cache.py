"""Remembers decisions, so that history which a caller sends again is not checked again.

A decision is stored under the text and the values of all that the checks read of their context.
Which parts they read is known only afterwards, so a lookup takes two steps: the text leads to the
sets of reads that were seen for it, and each set, filled with today's values, may lead to a
decision. The cache holds digests and edited texts, and never what a text was edited from.
"""

from collections.abc import Callable, Mapping
from hashlib import blake2b
from typing import Any, Generic, NamedTuple, TypeVar

from chatomon.engine.reads import UNKNOWABLE, Read, value_of
from chatomon.schemas import OrbitalContext

T = TypeVar("T")

CAPACITY = 16_000_000
"""Roughly the bytes in each of a cache's two generations."""
_ENTRY_BYTES = 200
_MOST_READ_SETS = 8
"""For one text. The oldest set is forgotten."""

Readings = Mapping[Read, object]
"""The reads of one or more checks, each with the value that was found."""


class Replacement(NamedTuple):
    """What a chain decided about a text."""

    text: str | None = None
    """The edited text. None if the text is unchanged or withheld."""
    withheld: bool = False
    must_repeat: bool = False
    """Whether an edit stored something that may expire, so that the chain must run again."""
    steers: bool = False
    """Whether the chain gave guidance or annotations, which last for the rest of a turn."""


class _Entry(NamedTuple):
    decision: Any
    """None if two runs disagreed. Something unseen then matters, so no decision is reused."""
    gist: object
    """The part of a decision on which two runs must agree."""


def key_of(text: str, *about: object) -> bytes:
    """`about` is whatever else names the question: the side, attachments, the tool call."""
    written = f"{about!a}{text}".encode("utf-8", "surrogatepass")
    return blake2b(written, digest_size=16).digest()


class DecisionCache(Generic[T]):
    """A bounded cache that threads may share. What is used stays, and the rest ages out."""

    def __init__(self) -> None:
        self._recent: dict[bytes, Any] = {}
        self._older: dict[bytes, Any] = {}
        self._size = 0

    def find(self, key: bytes, context: Callable[[], OrbitalContext]) -> tuple[T, Readings] | None:
        """The decision that holds in this context, with the readings that it rests on."""
        for reads in self._get(key) or ():
            readings = {}
            if reads:
                ctx = context()
                readings = {read: value_of(ctx, read) for read in reads}
            if entry := self._get(_with_readings(key, readings)):
                return None if entry.decision is None else (entry.decision, readings)
        return None

    def has(self, key: bytes) -> bool:
        """Whether a decision has been kept under this key, for any context."""
        return self._get(key) is not None

    def keep(self, key: bytes, readings: Readings, decision: T, gist: object = None) -> None:
        """Store a decision. `gist` is what a later one must agree on, by default all of it."""
        if UNKNOWABLE in readings.values():
            return
        reads, known = tuple(readings), self._get(key) or ()
        if reads not in known:
            self._put(key, (reads, *known[: _MOST_READ_SETS - 1]))
        key, entry = _with_readings(key, readings), _Entry(decision, gist or decision)
        earlier = self._get(key) or entry
        self._put(key, entry if earlier.gist == entry.gist else _Entry(None, None))

    def _get(self, key: bytes) -> Any:
        value = self._recent.get(key)
        if value is None and (value := self._older.get(key)) is not None:
            self._put(key, value)
        return value

    def _put(self, key: bytes, value: Any) -> None:
        self._size += _ENTRY_BYTES + (_chars_in(value.decision) if type(value) is _Entry else 0)
        if self._size > CAPACITY:
            self._older, self._recent, self._size = self._recent, {}, 0
        self._recent[key] = value


def _chars_in(decision: object) -> int:
    if isinstance(decision, Replacement):
        return len(decision.text or "")
    return len(str(decision))


def _with_readings(key: bytes, readings: Readings) -> bytes:
    if not readings:
        return key + b"."
    return blake2b(key + ascii(readings).encode(), digest_size=17).digest()
