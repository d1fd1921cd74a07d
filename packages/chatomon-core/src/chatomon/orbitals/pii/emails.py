"""Email addresses, in any script."""

import re
from collections.abc import Iterator

import regex

from chatomon.orbitals.masking import UNSPACED, Span

UNSPACED_NAME = 6
"""Nothing shows where a name begins in a script without spaces, so it is taken to be this long."""

_LETTER = rf"[[\p{{L}}\p{{M}}]--[{UNSPACED}]]"
_UNSPACED_LETTER = rf"[[\p{{L}}\p{{M}}]&&[{UNSPACED}]]"
_QUOTED = r'"[!#-?A-~]{1,62}"'
_NAME = rf"(?:[{_LETTER}0-9._%+&'\-]++|{_QUOTED}|{_UNSPACED_LETTER}{{1,{UNSPACED_NAME}}}+)"
_LABEL = rf"(?:[{_LETTER}0-9\-]{{1,63}}+|{_UNSPACED_LETTER}{{1,20}}+)"
_TOP_LEVEL = rf"(?:xn--[a-z0-9\-]+|[A-Za-z]{{2,}}|{_LETTER}{{2,}}|{_UNSPACED_LETTER}{{2,6}})"

_AT = re.compile("@|%40")  # It is escaped in links.
_NAME_BEFORE = regex.compile(rf"(?rV1){_NAME}")
_DOMAIN = regex.compile(rf"(?V1)(?:{_LABEL}\.){{1,16}}{_TOP_LEVEL}|\[[0-9.]{{7,15}}\]")
_OPEN_DOMAIN = regex.compile(rf"(?V1)(?:{_LABEL}\.){{0,16}}+{_LABEL}?\Z")
_OPEN_NAME = regex.compile(rf"(?rV1){_UNSPACED_LETTER}{{0,{UNSPACED_NAME}}}+")
_IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp")  # As in logo@2x.png.


def find(text: str) -> Iterator[Span]:
    reach = 0
    for at in _AT.finditer(text):
        domain = _DOMAIN.match(text, at.end())
        if not domain or domain[0].endswith(_IMAGES):
            continue
        start, reach = _name_start(text, at.start(), reach), at.end()
        if text.startswith("_", start) and text.startswith("_", domain.end()):  # Markdown
            start += 2 if text.startswith("__", start) else 1
        if start < at.start():
            yield Span("EMAIL", start, domain.end())


def pending(text: str) -> int:
    """The start of an address whose domain is unfinished."""
    at = _AT.match(text, max(0, text.rfind("@"), text.rfind("%40")))
    return _name_start(text, at.start()) if at and _OPEN_DOMAIN.match(text, at.end()) else len(text)


def unspaced_name_start(text: str) -> int:
    """Where an address would begin if the text, ending in a script without spaces, went on "@"."""
    name = _OPEN_NAME.match(text)
    assert name
    return name.start()


def _name_start(text: str, at: int, earliest: int = 0) -> int:
    name = _NAME_BEFORE.match(text, earliest, at)
    return at - len(name[0].lstrip(".'&")) if name else at
