"""Whether the values that a case wants masked are gone, whole, from an edited text."""

import re
from collections import Counter
from collections.abc import Sequence

from chatomon._text.view import View

_WORD = re.compile(r"[^\W_]+")
_IN_BRACKETS = re.compile(r"\[[^\[\]]*+\]")


def absent(values: Sequence[str], text: str) -> list[str]:
    """The values that the text does not hold, even with its escapes decoded."""
    plain = View(text).text
    return [value for value in values if value not in text and View(value).text not in plain]


def left_in(edited: str, original: str, values: Sequence[str]) -> dict[str, str]:
    """Each value that is not gone from the edited text, with what is left of the value.

    A piece of a value is left if the edited text has that piece more often than the rest of the
    original has. So "[PERSON] Silva" leaves "Silva" of "Ana Silva".
    """
    if edited == original:
        return {value: value for value in values}
    original = rest = View(original).text
    edited = _without_masks(View(edited).text, original)
    left: dict[str, str] = {}
    plain = {value: View(value).text for value in sorted(values, key=len, reverse=True)}
    for value, spelled in plain.items():
        # Where the original has "Ana" as a word, the "Ana" in "Anatomy" is not the value.
        as_word = bool(_places(original, spelled, as_word=True))
        if places := _places(edited, spelled, as_word):
            left[value], edited = value, _blanked(edited, places, len(spelled))
        rest = _blanked(rest, _places(rest, spelled, as_word), len(spelled))
    surplus = Counter(_WORD.findall(edited)) - Counter(_WORD.findall(rest))
    for value, spelled in plain.items():
        if value not in left and (pieces := [word for word in surplus if word in spelled]):
            left[value] = " … ".join(pieces)
    return {value: left[value] for value in values if value in left}


def _without_masks(edited: str, original: str) -> str:
    """Masks and notices stand in square brackets. Their words are no pieces of a value."""
    known = set(_IN_BRACKETS.findall(original))
    return _IN_BRACKETS.sub(lambda found: found[0] if found[0] in known else " ", edited)


def _places(text: str, value: str, as_word: bool) -> list[int]:
    """Where the value begins in the text. A pattern for each value would be slow to compile."""
    places, start = [], text.find(value) if value else -1
    while start >= 0:
        end = start + len(value)
        if not (as_word and (text[start - 1 : start].isalnum() or text[end : end + 1].isalnum())):
            places.append(start)
        start = text.find(value, end)
    return places


def _blanked(text: str, places: list[int], length: int) -> str:
    starts, ends = [0, *(place + length for place in places)], [*places, len(text)]
    return " ".join(text[start:end] for start, end in zip(starts, ends, strict=True))
