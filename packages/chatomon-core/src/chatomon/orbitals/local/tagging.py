"""From the names head's score for each token to whole names and addresses."""

from collections.abc import Iterator

import numpy as np
import regex

from chatomon._text.spans import UNSPACED, Span
from chatomon.orbitals.local import runtime
from chatomon.orbitals.local.encoder import Token
from chatomon.orbitals.local.runtime import Vectors

TAGS = (None, "PERSON", "ADDRESS")
"""The head's outputs."""

_LEAST_CHANCE = 0.5
_WORD = regex.compile(
    rf"""(?P<other> \[[A-Z][A-Z0-9_]++[a-z]*+\]      # A mask or a placeholder
                  | [\w.+-]++@[\w.-]++ | \w++://[!-~]++  # An email address or a link
                  | (?<=\w)['’]s\b )
    | (?=\w)[{UNSPACED}] | (?:(?![{UNSPACED}])[^\W_])++""",
    regex.VERBOSE,
)
_GAPS = {
    "PERSON": regex.compile(r"[ '’·・-]?|\. ?"),
    "ADDRESS": regex.compile(r"(?:['’]s)?[^\w\[\]{}<>|\"]{0,8}"),
}


def spans(sentence: str, tokens: list[Token], logits: Vectors) -> list[Span]:
    found: list[Span] = []
    for word in _tagged_words(sentence, tokens, logits):
        last = found[-1] if found else None
        if last and last.type == word.type and _joins(sentence, last, word):
            found[-1] = last._replace(end=word.end)
        else:
            found.append(word)
    return [span for span in found if _is_plausible(span.type, sentence[span.start : span.end])]


def _tagged_words(sentence: str, tokens: list[Token], logits: Vectors) -> Iterator[Span]:
    """A word is tagged whole or not at all, by the mean over its characters."""
    by_token = runtime.softmax(logits)[:, 1:]
    if by_token.sum(axis=1).max() < _LEAST_CHANCE:
        return
    by_character = np.zeros((len(sentence), by_token.shape[1]), dtype=np.float32)
    for token, chances in zip(tokens, by_token, strict=True):
        by_character[token.start : token.end] = chances
    for word in _WORD.finditer(sentence):
        chances = by_character[word.start() : word.end()].mean(axis=0)
        if not word["other"] and chances.sum() >= _LEAST_CHANCE:
            yield Span(str(TAGS[1 + chances.argmax()]), *word.span())


def _joins(sentence: str, last: Span, word: Span) -> bool:
    return _GAPS[word.type].fullmatch(sentence[last.end : word.start]) is not None


def _is_plausible(kind: str, value: str) -> bool:
    """A number or a letter alone is neither, and one plain word is no address."""
    letters = sum(map(str.isalpha, value))
    if kind == "PERSON":
        return letters > 1 or not value.isascii()
    return letters > 1 and not (value.isascii() and value.isalnum())
