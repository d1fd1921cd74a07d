"""Finds values that are already known, wherever they come back in a text.

A text is read as tokens: runs of letters, runs of digits, and single characters of scripts that
have no spaces. A value's key is its tokens, joined and in lower case. A match is a row of whole
tokens with the same key, so `Al` is not found in `Also`, nor `192.168.1.1` in `192.168.1.15`. What
else a match needs depends on the value's shape:

| Shape | Also found as |
|---|---|
| Email address | Any case. An address that contains it is masked whole, as another value. |
| Long code, such as a card | Any case and grouping. A phone with or without its country code. |
| Short code, IP address | Any case. |
| Words | Any case, but see `_is_common_word`. |
"""

import re
import threading
from collections.abc import Iterator
from functools import cache
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Literal, NamedTuple

from chatomon._text.spans import UNSPACED, Span
from chatomon._text.view import View
from chatomon.vault.placeholders import PLACEHOLDER

if TYPE_CHECKING:
    import regex

_DISTINCTIVE = 7
"""A key of this length does not occur by chance."""
_SHORTEST_CODE = 4
_LONGEST_KEY = 64
_WIDEST_GAP = 3
"""Between two tokens of a match. A value past either limit is found only exactly as it is."""

_NO_WORD_BREAKS = rf"{UNSPACED}\uac00-\ud7af"  # Korean adds endings to a name without a space.
_EMAIL = re.compile(r"[^@\s]+@[^@\s]+")
_ADDRESS_CHARACTER = rf"(?:[^\W{_NO_WORD_BREAKS}]|[+-])"
_REST_OF_ADDRESS = re.compile(rf"(?:\.?{_ADDRESS_CHARACTER})*+")
_BETWEEN_WORDS = re.compile(r"\s*|[_.+'’-]")
_CALLING_CODE = re.compile(r"(?:(?<![\d+])(?:\+|00)[1-9]\d{0,2}[ .-]?(?:\(0\) ?)?\(?|\+)\Z")
_DIGITS_BEFORE_A_PHONE = re.compile(r"0|1|00[1-9]\d{0,2}")
_LONGEST_PHONE_PREFIX = 5


class _Value(NamedTuple):
    type: str
    text: str
    shape: Literal["email", "long code", "short code", "words"]
    tokens: tuple[str, ...]
    before: str
    """The punctuation before the first token."""
    after: str


class KnownValues:
    """A growing set of values. Adding a value is cheap, and a search is linear in the text."""

    def __init__(self) -> None:
        self._adding = threading.Lock()
        self._seen: set[str] = set()
        self._too_short: set[str] = set()
        self._by_key: dict[str, dict[object, _Value]] = {}
        self._key_lengths: dict[str, frozenset[int]] = {}
        """By the keys' first character."""
        self._verbatim: list[tuple[str, str]] = []
        self._has_phones = False

    def __bool__(self) -> bool:
        return bool(self._by_key or self._verbatim)

    def add(self, kind: str, value: str, *, however_short: bool = False) -> None:
        """Look for this value from now on.

        Args:
            however_short: Even if it is a number such as 12 or one letter, which most texts hold
                by chance.
        """
        with self._adding:
            if value not in self._seen:
                self._add(kind, value, however_short)
                self._seen.add(value)

    def leaves_out(self, value: str) -> bool:
        """Whether this value is not looked for: it is too short, or was never added."""
        return value in self._too_short or value not in self._seen

    def _add(self, kind: str, value: str, however_short: bool) -> None:
        text = View(value).text
        found = list(_token().finditer(text))
        tokens = tuple(_folded(token[0]) for token in found)
        key, has_digit = "".join(tokens), any(map(str.isdecimal, tokens))
        if len(key) < (1 if however_short else _SHORTEST_CODE if has_digit else 2):
            self._too_short.add(value)
            return
        gaps = (b.start() - a.end() for a, b in pairwise(found))
        if len(key) > _LONGEST_KEY or max(gaps, default=0) > _WIDEST_GAP:
            self._verbatim.append((kind, text))
            return
        start, end = found[0].start(), found[-1].end()
        known = _Value(kind, text[start:end], "words", tokens, text[:start], text[end:])
        if _EMAIL.fullmatch(known.text):
            known = known._replace(shape="email")
        elif has_digit or kind == "IP":
            is_long = len(key) >= _DISTINCTIVE and kind != "IP"
            known = known._replace(shape="long code" if is_long else "short code")
        self._index(key, known)
        if kind == "PHONE" and len(national := _national_number(text, key)) >= _DISTINCTIVE:
            self._has_phones = True
            self._index(national, known)

    def find(self, raw: str) -> list[Span]:
        """The known values in a text, however escaped, in any order. They may overlap."""
        if not self:
            return []
        view = View(raw)
        text = PLACEHOLDER.sub(lambda found: "\0" * len(found[0]), view.text)
        return view.to_raw([*self._find_by_key(text), *self._find_verbatim(text)])

    def _index(self, key: str, value: _Value) -> None:
        # The collections are replaced, not changed, because another thread may be searching.
        self._key_lengths[key[0]] = self._key_lengths.get(key[0], frozenset()) | {len(key)}
        spelling = None if value.shape == "long code" else value.text  # One stands for all.
        self._by_key[key] = {spelling: value, **self._by_key.get(key, {})}

    def _find_by_key(self, text: str) -> Iterator[Span]:
        tokens = _folded("\0".join(_token().findall(text))).split("\0")
        places: list[tuple[int, int]] = []
        for key, first, last, skipped in self._rows_with_a_key(tokens):
            places = places or [token.span() for token in _token().finditer(text)]
            start, end = places[first][0], places[last][1]
            if any(b[0] - a[1] > _WIDEST_GAP for a, b in pairwise(places[first : last + 1])):
                continue
            if skipped and not _is_dialling_prefix(tokens[first][:skipped], text, start):
                continue
            for value in self._by_key[key].values():
                if (not skipped or value.type == "PHONE") and _fits(value, text, start, end):
                    yield _whole(value, text, start, end)
                    break

    def _rows_with_a_key(self, tokens: list[str]) -> Iterator[tuple[str, int, int, int]]:
        """Each row of tokens that spells a key: the key, and the indexes of the first and last.

        The fourth number counts the digits that were skipped: they may be dialled before a phone.
        """
        joined, offsets = "".join(tokens), [0, *accumulate(map(len, tokens))]
        token_ending_at = {end: index for index, end in enumerate(offsets[1:])}
        for first, token in enumerate(tokens):
            may_skip = _LONGEST_PHONE_PREFIX if self._has_phones and token.isdecimal() else 0
            for skipped, character in enumerate(token[: may_skip + 1]):
                start = offsets[first] + skipped
                for length in self._key_lengths.get(character, ()):
                    end = start + length
                    if end in token_ending_at and (key := joined[start:end]) in self._by_key:
                        yield key, first, token_ending_at[end], skipped

    def _find_verbatim(self, text: str) -> Iterator[Span]:
        for kind, value in self._verbatim:
            end = 0
            while (start := text.find(value, end)) >= 0:
                end = start + len(value)
                yield Span(kind, start, end)


def _fits(value: _Value, text: str, start: int, end: int) -> bool:
    """Whether `text[start:end]`, which has the key of the value, is that value."""
    found = text[start:end]
    is_same = _folded(found) == _folded(value.text)
    if value.shape == "email":
        return is_same
    if value.shape == "short code":
        return is_same and not _is_part_of_a_code(text, start, end)
    if value.shape == "long code":
        return True
    tokens = tuple(map(_folded, _token().findall(found)))
    if tokens != value.tokens or _is_common_word(value, text, start, end):
        return False
    return is_same or all(map(_BETWEEN_WORDS.fullmatch, _token().split(found)))


def _is_dialling_prefix(digits: str, text: str, start: int) -> bool:
    is_country_code = text.endswith("+", 0, start) and len(digits) <= 3
    return is_country_code or bool(_DIGITS_BEFORE_A_PHONE.fullmatch(digits))


def _is_part_of_a_code(text: str, start: int, end: int) -> bool:
    """As 4711 is in `a4711f` and in `4711.50`."""
    joiners = ".:" if ":" in text[start:end] else "."
    outwards = text[max(0, start - 2) : start][::-1], text[end : end + 2]
    for near, far in ((side[:1], side[1:]) for side in outwards if side):
        if (near.isascii() and near.isalnum()) or (near in joiners and far.isdecimal()):
            return True
    return False


def _is_common_word(value: _Value, text: str, start: int, end: int) -> bool:
    """Whether a short name, such as Will, stands in lower case within a sentence."""
    found = text[start:end]
    if len(value.tokens) > 1 or len(found) >= _DISTINCTIVE or found == value.text:
        return False
    before, after = text[max(0, start - 2) : start], text[end : end + 2]
    follows_a_word = before[:1].isalpha() and before[1:] == " "
    precedes_a_word = after[:1] == " " and after[1:].isalpha()
    return found.islower() and (follows_a_word or precedes_a_word)


def _whole(value: _Value, text: str, start: int, end: int) -> Span:
    """The match, with all that belongs to it on either side."""
    code = value.type == "PHONE" and _CALLING_CODE.search(text, max(0, start - 12), start)
    if text.endswith(value.before, 0, start):
        start -= len(value.before)
    if code:
        start = min(start, code.start())
    end += len(value.after) * text.startswith(value.after, end)
    found = text[start:end]
    if value.shape == "email":
        start -= _address_length(text[max(0, start - _LONGEST_KEY) : start][::-1])
        end += _address_length(text[end : end + _LONGEST_KEY])
    elif found.count(")") > found.count("(") and text.endswith("(", 0, start):
        start -= 1
    return Span(value.type, start, end)


def _address_length(text: str) -> int:
    rest = _REST_OF_ADDRESS.match(text)
    assert rest
    return rest.end()


def _national_number(text: str, digits: str) -> str:
    """A phone's digits without a country code, and without the 0 or 1 that is dialled first."""
    if "+" not in text and not digits.startswith("00"):
        return digits[1:] if len(digits) == 11 and digits[0] == "1" else digits.lstrip("0")
    from phonenumbers import COUNTRY_CODE_TO_REGION_CODE

    digits = digits.lstrip("0")
    codes = (digits[:n] for n in (1, 2, 3) if digits[:n].isdecimal())
    code = next((code for code in codes if int(code) in COUNTRY_CODE_TO_REGION_CODE), "")
    return digits.removeprefix(code).lstrip("0")


def _folded(text: str) -> str:
    return text.replace("İ", "i").casefold()


@cache
def _token() -> "regex.Pattern[str]":
    import regex

    letter = r"[\p{L}\p{M}]"
    return regex.compile(
        rf"(?V1)\d++|[{letter}--[{_NO_WORD_BREAKS}]]++|[{letter}&&[{_NO_WORD_BREAKS}]]"
    )
