"""Keeps credentials away from the page."""

import os
import re
from collections.abc import Iterable
from functools import cache

from chatomon import orbitals
from chatomon.errors import ChatomonError

SECRET_NAME = re.compile(
    r"key(?!word)|token|secret|passw|credential|auth(?!or(?!i))|(?<![a-z])pin(?![a-z])", re.I
)

_SHORTEST_SECRET = 8
_MOST_CHARS = 4_000
_HIDDEN = "[hidden]"

_withheld: set[str] = set()


def withhold(texts: Iterable[str]) -> None:
    """Scrub these from now on: an error may quote a setting that the page may not read."""
    _withheld.update(texts)


def holds_credential(text: str) -> bool:
    return any(value in text for value in _variables()) or any(_finder().find(text))


def scrub(text: str) -> str:
    """Without credential variables, withheld texts, and whatever `SecretsOrbital` finds."""
    for value in sorted(_withheld.union(_variables()), key=len, reverse=True):
        if len(value) >= _SHORTEST_SECRET:
            text = text.replace(value, _HIDDEN)
    pieces, position = [], 0
    for span in sorted(_finder().find(text), key=lambda span: span.start):
        pieces += [text[position : span.start], _HIDDEN]
        position = max(position, span.end)
    return "".join((*pieces, text[position:]))[:_MOST_CHARS]


def describe(error: BaseException) -> str:
    """Our own errors are in words that need no type before them."""
    kind = "" if isinstance(error, ChatomonError) else f"{type(error).__name__}: "
    return scrub(f"{kind}{error}")


def _variables() -> list[str]:
    named = (value for name, value in os.environ.items() if SECRET_NAME.search(name))
    return [value for value in named if len(value) >= _SHORTEST_SECRET]


@cache
def _finder() -> orbitals.MaskingOrbital:
    return orbitals.SecretsOrbital()
