"""The search for all six built-in types."""

import re
import unicodedata

from chatomon.orbitals.masking import Span, merge, word_start
from chatomon.orbitals.masking.spans import replace
from chatomon.orbitals.pii import emails, ibans, ips, numbers

TYPES = ("EMAIL", "PHONE", "CREDIT_CARD", "IBAN", "IP", "US_SSN")

_SIGN_OF_A_VALUE = re.compile("[0-9@:]")
_LOOK_ALIKES = {
    **dict.fromkeys("\u00a0\u2002\u2003\u2007\u2009\u200a\u202f\u3000", " "),
    **dict.fromkeys("\u2010\u2011\u2012\u2013\u2212", "-"),
    **{chr(code): chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)},  # The full-width forms
}
_FOLDABLE = re.compile(rf"[^\x00-\x7f](?<=[\d{''.join(_LOOK_ALIKES)}])|(?<=\d)\u30fc")
_MOST_ROUNDS = 4


def fold(text: str) -> str:
    """With ASCII for other digits, spaces and dashes. Every character keeps its place."""
    return text if text.isascii() else _FOLDABLE.sub(_ascii, text)


def find(text: str, regions: tuple[str, ...]) -> list[Span]:
    """The values, which may overlap.

    Masking one value can bring another to light, such as the next in a list. So the search goes
    on in the text with its finds blanked, and masked text has nothing left to find.
    """
    text = fold(text)
    spans: list[Span] = []
    for _ in range(_MOST_ROUNDS):
        if not _SIGN_OF_A_VALUE.search(text):
            break
        found = [*numbers.find(text, regions), *ibans.find(text)]
        if "@" in text:
            found += emails.find(text)
        if "::" in text or text.count(":") >= 6:
            found += ips.find_v6(text)
        if not found:
            break
        spans += found
        text = replace(text, merge(found), _blank)
    return spans


def pending(text: str) -> int:
    text = fold(text)
    return min(word_start(text), numbers.pending(text), ibans.pending(text), emails.pending(text))


def _ascii(found: re.Match[str]) -> str:
    return _LOOK_ALIKES.get(found[0]) or str(unicodedata.decimal(found[0], "-"))


def _blank(kind: str, value: str) -> str:
    """A mask as long as the value."""
    return f"[{kind}".ljust(len(value), "_")[: len(value) - 1] + "]"
