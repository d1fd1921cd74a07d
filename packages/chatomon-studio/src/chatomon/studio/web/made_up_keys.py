"""Replaces the credentials in a saved test with made-up ones, since a test file gets committed.

A made-up key has the shape of the real one. So an orbital that masks the real key masks the
made-up key too, and the test still checks that mask.
"""

import re
from collections.abc import Iterable
from random import Random
from string import ascii_lowercase, ascii_uppercase, digits
from typing import TypeVar

from chatomon._text.spans import Span
from chatomon._text.view import View
from chatomon.studio.web import redaction
from chatomon.vault.walk import rewritten

T = TypeVar("T")

_ALPHABETS = (digits, "abcdef", "ABCDEF", ascii_lowercase, ascii_uppercase)
"""A character is replaced from the first that has it, so that a hexadecimal key stays one."""
_SECRET_CHARACTER = re.compile(r"-----[A-Z0-9 ]+-----|\\u\w{4}|\\.|%[0-9A-Fa-f]{2}|(?P<one>\w)")
"""Escapes, and the first and last lines of a private key, are matched only to be skipped."""
_LONGEST_PREFIX = 16
_CONTEXT = 256


class MadeUpKeys:
    """The replacements for the credentials in some texts. The same texts give the same ones."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._by_key: dict[str, str] = {}
        for text in texts:
            for span in redaction.find_secrets(text):
                if (key := text[span.start : span.end]) not in self._by_key:
                    self._by_key[key] = made_up = self._with_shape(text, span)
                    self._by_key.setdefault(View(key).text, View(made_up).text)
            for key in redaction.credentials_quoted(text):
                self._by_key.setdefault(key, self._scrambled(key))
        longest_first = sorted(self._by_key, key=len, reverse=True)
        self._keys = re.compile("|".join(map(_pattern, longest_first)) or "(?!)")

    def put_in(self, data: T) -> T:
        """A text or nested data, with the made-up keys in the place of the real ones."""
        replaced: T = rewritten(data, self._leaf)
        return replaced

    def _leaf(self, leaf: object) -> object:
        if type(leaf) is int and (made_up := self._by_key.get(str(leaf))):
            return int(made_up)
        if isinstance(leaf, str):
            return self._keys.sub(lambda found: self._by_key[found[0]], leaf)
        return leaf

    def _with_shape(self, text: str, span: Span) -> str:
        """Keeps as few leading characters as mark the kind of key, such as `sk_live_`."""
        key, before = text[span.start : span.end], text[max(span.start - _CONTEXT, 0) : span.start]
        after = text[span.end : span.end + _CONTEXT]
        in_place = Span(span.type, len(before), len(before) + len(key))
        scrambled = self._scrambled(key)
        most_kept = 0 if span.type == "PASSWORD" else min(_LONGEST_PREFIX, len(key) // 2)
        for kept in range(most_kept + 1):
            made_up = key[:kept] + scrambled[kept:]
            if in_place in redaction.find_secrets(before + made_up + after):
                return made_up
        return scrambled

    def _scrambled(self, key: str) -> str:
        random = Random(len(self._by_key))  # Never seeded by the key, which could then be guessed.

        def other(found: re.Match[str]) -> str:
            if found["one"] in (None, "_"):
                return found[0]
            return random.choice(next((a for a in _ALPHABETS if found[0] in a), ascii_lowercase))

        return _SECRET_CHARACTER.sub(other, key)


def _pattern(key: str) -> str:
    """A short password may be a part of other words by chance."""
    is_short = len(key) < redaction.SHORTEST_SECRET
    return rf"(?<![^\W_]){re.escape(key)}(?![^\W_])" if is_short else re.escape(key)
