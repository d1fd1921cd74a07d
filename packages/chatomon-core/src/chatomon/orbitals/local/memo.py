"""Runs a model on the sentences that are new to it, and keeps the results but not the text."""

import asyncio
import hashlib
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from math import ceil
from typing import Generic, TypeVar

from chatomon.orbitals.local import runtime

T = TypeVar("T")

_SENTENCES = 8192
"""The checks of one text must find its sentences here, or they do the work again."""
_BATCH_CHARS = 1000
"""About the most text in one job of the pool. More takes more memory, and saves no time."""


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

    async def prepare(self, sentences: Sequence[str]) -> None:
        """Have the pool work out the results, so that later calls find them."""
        await asyncio.gather(*map(asyncio.wrap_future, self._submit(sentences)))

    def spread(self, sentences: Sequence[str], at_a_time: int) -> Iterator[T]:
        """As `of_each`, but waits for the pool to do the work, so many sentences at a time."""
        for start in range(0, len(sentences), at_a_time):
            for job in self._submit(of_round := sentences[start : start + at_a_time]):
                job.result()
            yield from self.of_each(of_round)

    def _submit(self, sentences: Sequence[str]) -> list[Future[list[T]]]:
        """Deal out the new sentences in batches, so that each thread gets about as much text."""
        new = sorted(set(sentences) - self._known(sentences).keys(), key=len)
        for_each_thread = ceil(sum(map(len, new)) / _BATCH_CHARS / runtime.THREADS)
        count = min(len(new), for_each_thread * runtime.THREADS)
        return [runtime.pool().submit(self.of_each, new[first::count]) for first in range(count)]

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
