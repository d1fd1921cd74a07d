"""Runs of digits and separators, and the values in them."""

import re
from collections.abc import Iterator

import regex

from chatomon.orbitals.masking import Span
from chatomon.orbitals.pii import cards, ips, phones
from chatomon.orbitals.pii.cues import Cues, cues_before

_RUN = re.compile(
    r"[0-9](?=[0-9 ()./-]{6})[0-9]*+(?:(?:[.-]|\)[ ./-]?\(?|[ -]?\(| ?[/-] ?| {1,2})[0-9]++)*+"
)
_OPEN_RUN = regex.compile(rf"(?r)[0-9+][0-9 ()./+-]*{phones.OPEN_ENDING}?")
_LOOSE_PLUS = re.compile(r"(?<=\+ )(?<![0-9)] \+ )[1-9][0-9]{0,2} ")
_WORD_START = re.compile(r"(?<=[ /])[0-9(]")

# Digits that belong to something else: ORD-123, $5, the minutes of 10:30, 9am.
_JOINED_BEFORE = re.compile(
    r"(?<=[A-Za-z$€£¥₹])[0-9]|(?<=[A-Za-z]-|[A-Za-z0-9]_)[0-9]"
    r"|(?<=[$€£¥₹] )|(?<=[0-9][:,])[0-9]{2,3} "
)
_JOINED_AFTER = re.compile(
    r"[A-Za-z%]|_[A-Za-z0-9]"
    r"|(?:(?<= [0-9]{2})|(?<= [0-9]))(?::[0-9]| (?:times|minutes|hours|days)(?![a-z]))"
)

_SSN = re.compile(r"(?!000|666|9)[0-9]{3}([ -])(?!00)[0-9]{2}\1(?!0000)[0-9]{4}(?![.-]?[0-9])")
_CALLED_AN_SSN = re.compile(r"[0-9]{3}[ .-]?[0-9]{2}[ .-]?[0-9]{4}(?![.-]?[0-9])")
_AFTER_A_GROUP = re.compile(r"(?<=[0-9]{4} )(?<!\b(?:19|20)[0-9]{2} )[0-9]{4} ")
_NO_CUES = Cues(None, frozenset())
_SHORTEST = 7


def find(text: str, regions: tuple[str, ...]) -> Iterator[Span]:
    for run in _RUN.finditer(text):
        start, end = run.span()
        if end - start < _SHORTEST:
            continue
        if run[0].count(".") >= 3 and (addresses := list(ips.find_v4(text, start, end))):
            yield from addresses
        else:
            yield from _values(
                text, _opening(text, start, end), _closing(text, start, end), regions
            )


def pending(text: str) -> int:
    run = _OPEN_RUN.match(text)
    return run.start() if run else len(text)


def _opening(text: str, start: int, end: int) -> int:
    """The start of a run, with any plus sign and any bracket that closes within it."""
    if _LOOSE_PLUS.match(text, start):
        return start - 2
    if text.endswith("+", 0, start) and not text[max(0, start - 2) : start - 1].isdigit():
        start -= 1
    if text.endswith("(", 0, start) and ")" in text[start : min(end, start + 8)]:
        start -= 1
    return start - 1 if text.startswith("+(", max(0, start - 1), start + 1) else start


def _closing(text: str, start: int, end: int) -> int:
    """The end of a run, without a last word that belongs to what follows."""
    if _JOINED_AFTER.match(text, end) and not phones.EXTENSION.match(text, end):
        return max(start, text.rfind(" ", start, end))
    return end


def _values(text: str, start: int, end: int, regions: tuple[str, ...]) -> Iterator[Span]:
    """Try each word of a run as the beginning of a value."""
    if end - start < _SHORTEST:
        return
    cues = cues_before(text, start)
    joined = _JOINED_BEFORE.match(text, start) and cues.label not in ("phone", "card", "ssn")
    span = None if joined else _value_at(text, start, end, cues, regions, leads=True)
    while True:
        if span:
            yield span
            cues = _NO_CUES
        word = _WORD_START.search(text, span.end if span else start + 1, end)
        if not word or end - (start := word.start()) < _SHORTEST:
            return
        span = _value_at(text, start, end, cues, regions, leads=span is not None)


def _value_at(
    text: str, start: int, end: int, cues: Cues, regions: tuple[str, ...], *, leads: bool
) -> Span | None:
    """Where other digits lead up to a value, only an unmistakable form of it counts."""
    if leads and text[start] in "+(0" and (stop := phones.international(text, start, end, cues)):
        return Span("PHONE", start, stop)
    within_groups = not leads and "card" not in cues.near and _AFTER_A_GROUP.match(text, start)
    if not within_groups and (stop := cards.match(text, start, end, cues)):
        return Span("CREDIT_CARD", start, stop)
    if stop := _ssn(text, start, end, cues, leads):
        return Span("US_SSN", start, stop)
    stop = phones.north_american(text, start, end, cues)
    if not stop and leads:
        stop = phones.national(text, start, end, cues, regions)
    return Span("PHONE", start, stop) if stop else None


def _ssn(text: str, start: int, end: int, cues: Cues, leads: bool) -> int | None:
    if "ssn" in cues.near and (found := _CALLED_AN_SSN.match(text, start, end)):
        return found.end()
    found = _SSN.match(text, start, end)
    if not found or cues.label == "reference":
        return None
    alone = leads and found.end() == end and "phone" not in cues.near
    return found.end() if found[1] == "-" or alone else None
