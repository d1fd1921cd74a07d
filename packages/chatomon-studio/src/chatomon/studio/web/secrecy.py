"""Keeps credentials that an exception quotes away from the page."""

import os
import re
from functools import cache

from chatomon import orbitals
from chatomon.errors import ChatomonError

SECRET_NAME = re.compile(r"key|token|secret|passw|credential|auth|(?<![a-z])pin(?![a-z])", re.I)

_SHORTEST_SECRET = 8
_MOST_CHARS = 4_000
_HIDDEN = "[hidden]"


def scrub(text: str) -> str:
    """Without the values of credential variables, and whatever `SecretsOrbital` finds."""
    for name, value in os.environ.items():
        if len(value) >= _SHORTEST_SECRET and SECRET_NAME.search(name):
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


@cache
def _finder() -> orbitals.MaskingOrbital:
    return orbitals.SecretsOrbital()
