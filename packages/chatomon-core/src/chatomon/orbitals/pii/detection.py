"""The search for all six built-in types."""

import re
import string
import unicodedata

from chatomon.orbitals.masking import Span, merge, word_start
from chatomon.orbitals.masking.spans import replace
from chatomon.orbitals.pii import emails, ibans, ips, numbers

TYPES = ("EMAIL", "PHONE", "CREDIT_CARD", "IBAN", "IP", "US_SSN")

# Most texts hold no value, and a search of their shape in bytes shows that far sooner than a regex.
_DIGITS, _LETTERS = string.digits.encode(), string.ascii_letters.encode()
_AS_NUMBERS = bytes.maketrans(_DIGITS + b".", b"0" * 11), b" ()/-"
_AS_WORDS = bytes.maketrans(_DIGITS + _LETTERS, b"0" * 10 + b"a" * 52)

_LOOK_ALIKES = {
    **dict.fromkeys("\u00a0\u2002\u2003\u2007\u2009\u200a\u202f\u3000", " "),
    **dict.fromkeys("\u2010\u2011\u2012\u2013\u2212\u30fc", "-"),
    **{chr(code): chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)},  # The full-width forms
}
_FOLDABLE = re.compile(rf"[^\0-\x7f](?<=[\d{''.join(_LOOK_ALIKES)}])(?<!\D\u30fc)")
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
        found: list[Span] = []
        raw = text.encode("ascii", "replace")
        if raw.translate(*_AS_NUMBERS).find(b"0000000") >= 0:
            found += numbers.find(text, regions)
        if raw.translate(_AS_WORDS).find(b"aa00") >= 0:
            found += ibans.find(text)
        if "@" in text:
            found += emails.find(text)
        if ":" in text and ("::" in text or text.count(":") >= 6):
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
