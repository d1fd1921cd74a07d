"""Banned words and phrases.

Text and phrases are cut into the same tokens: a word, or else one character, so that each sign of
a script without spaces is one. Phrases are paths in a tree of tokens. The cost of a search
therefore follows the text's length and not the list's, and a match is always of whole words.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from unicodedata import normalize

import regex

from chatomon._sharing import shared
from chatomon._text.view import View
from chatomon.errors import ChatomonConfigError
from chatomon.orbitals.masking import UNSPACED, MaskAction, MaskingOrbital, Span
from chatomon.orbitals.masking.reading import Reading
from chatomon.settings import (
    Texts,
    has_settings,
    setting,
)

_ATTACHED = r"\p{M}\p{DI}\uff9e\uff9f"
_LETTER = rf"[[\p{{Alphabetic}}\p{{Nd}}]--[{UNSPACED}{_ATTACHED}]]"
_TOKEN = regex.compile(
    rf"(?V1)(?P<word>(?:{_LETTER}++[{_ATTACHED}]*+)++)|[^\s{_ATTACHED}][{_ATTACHED}]*+"
)
# Hidden characters, and marks past the thirtieth of a run, which would take quadratic time to sort.
_IGNORED = regex.compile(rf"\p{{DI}}++|(?<=[{_ATTACHED}]{{30}})[{_ATTACHED}]++")
# Arabic and Hebrew are written with or without vowel marks, and the tatweel stretches a word.
_OPTIONAL_MARKS = regex.compile(
    r"[\u0640\u064b-\u065f\u0670\u06d6-\u06ed\u0591-\u05bd\u05c1\u05c2]"
)
_PLAIN_FORMS = str.maketrans("‘’‐یکى", "''-يكي")
_LOOK_LIKE_LATIN = str.maketrans("авекмнорстухіјѕαβεικνορτυχ", "abekmhopctyxijsabeikvoptux")
_LATIN = re.compile("[a-z]")
_STRETCHED = re.compile(r"([^\W\d])\1{2,}")
# Arabic joins its article to a word, and Korean its particles.
_AFFIX = re.compile(
    r"^(?:[وبف]?ال|لل)(?=...)|(?<=[가-힣])(?:에서|에게|으로|입니다|[은는이가을를의도와과에로])$"
)
_JOINERS = ("-", "_")
"""These may stand for the space in a phrase."""

_LONGEST_WORD = 100

_Tree = dict[str, "_Tree"]
_END = ""
"""The key that marks the end of a phrase. The one key below it is the phrase as it is listed."""


class _Phrases:
    """A list of phrases, ready to be searched for."""

    def __init__(self, phrases: tuple[str, ...]) -> None:
        self.tree: _Tree = {}
        self.longest = 0
        self.marked: set[str] = set()
        """The characters that a phrase has with a mark on them, which may be yet to come."""
        for phrase in phrases:
            self._add(phrase, phrase)
            if "I" in phrase:
                self._add(phrase.replace("I", "ı"), phrase)

    def _add(self, phrase: str, listed: str) -> None:
        tokens = list(_TOKEN.finditer(phrase))
        if not tokens:
            raise ChatomonConfigError(f"{phrase!a} in words has no visible character.")
        node = self.tree
        for token in tokens:
            node = node.setdefault(folded := _fold(token[0]), {})
            if len(folded) > 1 and not token["word"]:
                self.marked.add(folded[0])
        node.setdefault(_END, {listed: {}})
        self.longest = max(self.longest, 2 * len(tokens))  # With a joiner after each.


@has_settings
class WordsOrbital(MaskingOrbital):
    """Blocks or masks whole words and phrases, whatever their case, spacing or Unicode form.

    The annotation `words` names the entries of the list that matched.
    """

    subject = "a word or phrase that is not allowed"
    lookbehind = 0

    words: Texts = setting("The words and phrases. A masked one becomes [WORD].", kw_only=False)
    action: MaskAction = setting(default="block")

    def __post_settings__(self) -> None:
        super().__post_settings__()
        if not self.words:
            raise ChatomonConfigError("words must hold at least one word or phrase.")
        self._phrases = shared(_Phrases, tuple(self.words))

    def find(self, text: str) -> Iterator[Span]:
        return (span for span, _ in self._matches(text))

    def _annotations(self, reading: Reading) -> dict[str, object]:
        texts = {text for match in set(reading.matches()) for text in (match, View(match).text)}
        listed = {phrase for text in texts for _, phrase in self._matches(text)}
        return {**super()._annotations(reading), "words": sorted(listed)}

    def _matches(self, text: str) -> Iterator[tuple[Span, str]]:
        """Each match, with its phrase as it is listed."""
        begun: list[tuple[int, _Tree]] = []
        first_words = self._phrases.tree.keys()
        for token in _TOKEN.finditer(text):
            word = token[0]
            if begun or len(word) >= _LONGEST_WORD or not first_words.isdisjoint(_spellings(word)):
                begun, ended = self._advance(begun, token)
                for start, phrase in ended:
                    yield Span("WORD", start, token.end()), phrase

    def _advance(
        self, begun: list[tuple[int, _Tree]], token: regex.Match[str]
    ) -> tuple[list[tuple[int, _Tree]], list[tuple[int, str]]]:
        """The phrases that have begun after this token, and those that it ends, with starts."""
        paths = (*begun, (token.start(), self._phrases.tree))
        reached = [(start, to) for start, node in paths for to in _step(node, token[0])]
        ended = [(start, phrase) for start, node in reached for phrase in node.get(_END, ())]
        around = token.string[max(0, token.start() - 1) : token.end() + 1]
        if token[0] in _JOINERS and around[0].isalnum() and not around[-1].isspace():
            reached += begun
        return reached, ended

    def pending(self, text: str) -> int:
        tokens = self._last_tokens(text)
        if not tokens:
            return len(text)
        last = tokens[-1]
        may_grow = last.end() == len(text)
        if may_grow and (last["word"] or _fold(last[0])[0] in self._phrases.marked):
            return last.start()
        begun: list[tuple[int, _Tree]] = []
        for token in tokens:
            begun, _ = self._advance(begun, token)
        starts = (start for start, node in begun if may_grow or node.keys() != {_END})
        return min(starts, default=len(text))

    def _last_tokens(self, text: str) -> list[regex.Match[str]]:
        """As many as the longest phrase has, without reading more of the text than that takes."""
        reach = 16 * self._phrases.longest
        while True:
            tokens = list(_TOKEN.finditer(text, max(0, len(text) - reach)))
            if len(tokens) > self._phrases.longest or reach >= len(text):  # The first may be cut.
                return tokens[-self._phrases.longest :]
            reach *= 16


def _fold(token: str) -> str:
    """One spelling for all the cases and Unicode forms of a token."""
    if token.isascii():
        return token.lower()
    folded = normalize("NFKD", _IGNORED.sub("", token)).casefold()
    folded = folded.replace("i\u0307", "i")  # What folding makes of the Turkish İ.
    return _OPTIONAL_MARKS.sub("", normalize("NFKD", folded)).translate(_PLAIN_FORMS) or token


@lru_cache(maxsize=4096)
def _spellings(token: str) -> frozenset[str]:
    """The folded words that a token of a text can stand for."""
    folded = _fold(token)
    spellings = {folded}
    if "I" in token:  # In Turkish, this is the capital of the dotless i.
        spellings.add(_fold(token.replace("I", "ı")))
    if not token.isascii():
        spellings.add(_fold(_AFFIX.sub("", _OPTIONAL_MARKS.sub("", token))))
    if not folded.isascii() and _LATIN.search(folded):
        spellings.add(folded.translate(_LOOK_LIKE_LATIN))
    if len(set(folded)) > 1 and _STRETCHED.search(folded):
        spellings.update(_STRETCHED.sub(letters, folded) for letters in (r"\1", r"\1\1"))
    return frozenset(spellings)


def _step(node: _Tree, token: str) -> list[_Tree]:
    """Where this token leads from this place in the tree."""
    spellings = _spellings(token) if len(token) < _LONGEST_WORD else (_fold(token),)
    return [node[spelling] for spelling in spellings if spelling in node]
