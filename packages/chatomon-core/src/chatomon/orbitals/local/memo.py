"""Remembers what the models made of recent sentences, without keeping the sentences."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")

_SENTENCES = 8192
"""The checks of one text must find its sentences here, or they do the work again."""


class Memo(Generic[T]):
    """A function of a sentence, with its last results. Any number of threads may share it."""

    def __init__(self, function: Callable[[str], T]) -> None:
        self._function = function
        self._recent: OrderedDict[bytes, T] = OrderedDict()
        self._lock = threading.Lock()

    def __call__(self, sentence: str) -> T:
        key = hashlib.blake2b(sentence.encode(errors="surrogatepass"), digest_size=16).digest()
        with self._lock:
            if key in self._recent:
                self._recent.move_to_end(key)
                return self._recent[key]
        result = self._function(sentence)
        with self._lock:
            self._recent[key] = result
            if len(self._recent) > _SENTENCES:
                self._recent.popitem(last=False)
        return result
