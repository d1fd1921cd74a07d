"""Remembers what the models made of recent sentences, without keeping the sentences."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from typing import Generic, TypeVar

T = TypeVar("T")

_SENTENCES = 8192
"""The checks of one text must find its sentences here, or they do the work again."""


class Memo(Generic[T]):
    """A function of sentences, with its last results. Any number of threads may share it.

    Args:
        function: Gives a result for each of several sentences, in their order.
    """

    def __init__(self, function: Callable[[list[str]], Iterable[T]]) -> None:
        self._function = function
        self._recent: OrderedDict[bytes, T] = OrderedDict()
        self._lock = threading.Lock()

    def __call__(self, sentence: str) -> T:
        return self.of_each([sentence])[0]

    def of_each(self, sentences: Sequence[str]) -> list[T]:
        """Calls the function at most once, with the sentences that have no result yet."""
        results = self._known(sentences)
        if new := [sentence for sentence in dict.fromkeys(sentences) if sentence not in results]:
            results.update(zip(new, self._function(new), strict=True))
            with self._lock:
                self._recent.update((_key(sentence), results[sentence]) for sentence in new)
                while len(self._recent) > _SENTENCES:
                    self._recent.popitem(last=False)
        return [results[sentence] for sentence in sentences]

    def unknown(self, sentences: Sequence[str]) -> list[str]:
        """The different sentences that have no result yet."""
        known = self._known(sentences)
        return [sentence for sentence in dict.fromkeys(sentences) if sentence not in known]

    def _known(self, sentences: Sequence[str]) -> dict[str, T]:
        keys, known = list(map(_key, sentences)), {}
        with self._lock:
            for sentence, key in zip(sentences, keys, strict=True):
                if key in self._recent:
                    self._recent.move_to_end(key)
                    known[sentence] = self._recent[key]
        return known


def _key(sentence: str) -> bytes:
    return hashlib.blake2b(sentence.encode(errors="surrogatepass"), digest_size=16).digest()
