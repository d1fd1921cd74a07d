"""What the heads are given, in training and in use."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from chatomon.orbitals.local.bert import LAYERS, WIDTH
from chatomon.orbitals.local.encoder import Token, plain_form
from chatomon.orbitals.local.runtime import Vectors

SUMMARY_WIDTH = (len(LAYERS) + 2) * WIDTH
MEANING = slice((len(LAYERS) - 1) * WIDTH, len(LAYERS) * WIDTH)
"""In a summary, the mean of the last layer: the sentence embedding, alike in all languages."""
NGRAM_BUCKETS = 2**15
REACH = 4
"""How many sentences on each side are the context of a sentence."""
TOKEN_FLAGS = 8
TOKEN_WIDTH = len(LAYERS) * WIDTH + TOKEN_FLAGS

_NGRAM_LENGTHS = (3, 4, 6)
_DIGITS_AS_LETTERS = str.maketrans("013457@$", "oieastas")


def summary(states: Vectors) -> Vectors:
    """One vector for a sentence: the mean of each layer, and the maximum of the middle two."""
    return np.concatenate([states.mean(axis=0), states[:, WIDTH : 3 * WIDTH].max(axis=0)])


def ngrams(sentence: str) -> NDArray[np.int64]:
    """The hashed runs of characters, from 1 up. They see through odd spellings."""
    plain = " ".join("".join(map(plain_form, sentence)).lower().split())
    codes = np.array([ord(c) for c in f" {plain.translate(_DIGITS_AS_LETTERS)} "], dtype=np.uint32)
    hashes, found = codes, []
    for length in range(2, max(_NGRAM_LENGTHS) + 1):
        hashes = hashes[:-1] * np.uint32(16_777_619) + codes[length - 1 :]
        if length in _NGRAM_LENGTHS:
            found.append(hashes % (NGRAM_BUCKETS - 1) + 1)
    return np.array(sorted(set(np.concatenate(found).tolist())), dtype=np.int64)


def padded(rows: Sequence[NDArray[np.int64]]) -> NDArray[np.int64]:
    """The n-grams of several sentences as one table, filled up with 0."""
    table = np.zeros((len(rows), max(1, *map(len, rows))), dtype=np.int64)
    for line, row in zip(table, rows, strict=True):
        line[: len(row)] = row
    return table


def neighbours(count: int) -> Vectors:
    """For each of `count` sentences in a row, 1 for the other sentences that are its context."""
    distance = np.abs(np.arange(count) - np.arange(count)[:, np.newaxis])
    return np.asarray((distance > 0) & (distance <= REACH), dtype=np.float32)


def token_features(sentence: str, tokens: list[Token], states: Vectors) -> Vectors:
    """For each token its states, and the facts about case and layout that the encoder loses."""
    small, capitals = sentence.islower(), sentence.isupper()
    flags, previous_end = [], 0
    for _, start, end in tokens:
        piece, gap = sentence[start:end], sentence[previous_end:start]
        shape = piece[:1].isupper(), piece.isupper(), piece.isdigit(), piece.isalpha()
        flags.append((*shape, bool(gap), "\n" in gap, small, capitals))
        previous_end = end
    return np.hstack([states, np.array(flags, dtype=np.float32)])
