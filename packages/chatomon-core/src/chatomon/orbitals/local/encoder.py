"""The multilingual encoder: from one sentence to a vector for each of its tokens."""

import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import regex
from safetensors import safe_open

from chatomon.orbitals.local import bert, download, runtime
from chatomon.orbitals.local.runtime import Vectors

_FIRST_TOKEN, _LAST_TOKEN = 0, 2
_WORD_MARK = "▁"
_WORD = regex.compile(r"\S+")
_KEY_OF_DATA = regex.compile(r"""\w["']: """)
_WORD_OF_DATA = regex.compile(r"""(?!['\[])[^\s"{}]*[^\s"'{}\[\],:]""")
"""In printed JSON, the punctuation around the words would be a third of the tokens."""
_CAPITALS = regex.compile(r"\p{Lu}{4,}")
"""The model saw few words in capitals, and breaks them into meaningless tokens."""
_LETTER_THEN_DIGIT = regex.compile(r"[A-Za-z]\d")
_OPAQUE = regex.compile(r"(?:(?![a-z]{6}|[A-Z]{6})[A-Za-z0-9+/=-]){24,}")

_REMEMBERED_VECTORS = 4096

ENTRY_WIDTH = bert.WIDTH + 4
"""A token's vector in the vocabulary, and four facts about its spelling."""


class Token(NamedTuple):
    id: int
    start: int
    end: int


class Encoder:
    """Any number of threads may share it."""

    def __init__(self, model: str) -> None:
        self._tokenizer = runtime.Tokenizer(download.verified(model, download.TOKENIZER))
        checkpoint: Any = safe_open(download.verified(model, download.WEIGHTS), "numpy")
        weights: bert.Weights = checkpoint.get_tensor
        self._session = runtime.Session(bert.build(weights))
        # This table is four fifths of the file. It stays on disk, and only rows in use are read.
        self._words = checkpoint.get_slice("embeddings.word_embeddings.weight")
        self._positions = weights("embeddings.position_embeddings.weight")
        self._positions += weights("embeddings.token_type_embeddings.weight")[0]
        self._entry = lru_cache(_REMEMBERED_VECTORS)(self._look_up)

    def tokens(self, sentence: str) -> list[Token]:
        """The tokens with their places in the sentence, between two empty ones."""
        tokens = [Token(_FIRST_TOKEN, 0, 0)]
        shouted = sentence.isupper()
        words = _WORD_OF_DATA if _KEY_OF_DATA.search(sentence) else _WORD
        for word in words.finditer(sentence):
            tokens += self._tokens_of_word(word[0], word.start(), shouted)
        return [*tokens, Token(_LAST_TOKEN, len(sentence), len(sentence))]

    def states(self, sentences: Sequence[list[Token]]) -> list[Vectors]:
        """For each sentence, a row for each token, with the vectors of `bert.LAYERS` side by side.

        Several sentences in one call take less time than a call for each.
        """
        lengths = np.array([len(tokens) for tokens in sentences], dtype=np.int64)
        words = self.entries([token.id for tokens in sentences for token in tokens])
        positions = np.concatenate([self._positions[:length] for length in lengths])
        embeddings = words[:, : bert.WIDTH] + positions
        states = self._session.run(embeddings=embeddings[np.newaxis], lengths=lengths)[0]
        return np.split(states, lengths.cumsum()[:-1])

    def token_ids(self, sentence: str) -> list[int]:
        """Much faster than `tokens`, for a sentence without odd or invisible characters."""
        return self._tokenizer.ids(_CAPITALS.sub(lambda word: word[0].lower(), sentence))

    def entries(self, token_ids: list[int]) -> Vectors:
        """A row of `ENTRY_WIDTH` for each token. No layer of the encoder runs."""
        return np.array([self._entry(token_id) for token_id in token_ids])

    def _look_up(self, token_id: int) -> Vectors:
        token = self._tokenizer.token(token_id)
        piece = token.lstrip(_WORD_MARK)
        spelling = piece != token, piece[:1].isupper(), piece.isdigit(), piece.isalpha()
        return np.concatenate([self._words[token_id : token_id + 1][0], spelling], dtype=np.float32)

    def _tokens_of_word(self, word: str, offset: int, shouted: bool) -> Iterator[Token]:
        lower = shouted or _CAPITALS.search(word) is not None
        skipped = _unreadable(word)
        kept = [
            (offset + index, plain)
            for index, character in enumerate(word)
            if index not in skipped
            for plain in plain_form(character.lower()[0] if lower else character)
        ]
        spelling = "".join(plain for _, plain in kept)
        position = 0
        # `tokenizers` 1.x gives no offsets, so each token is looked up in the word.
        for token_id in self._tokenizer.ids(spelling, special_tokens=False)[: len(kept) + 1]:
            piece = self._tokenizer.token(token_id).lstrip(_WORD_MARK)
            found = spelling.find(piece, position)
            first = min(position if found < 0 else found, len(kept) - 1)
            position = min(first + (1 if found < 0 else len(piece)), len(kept))
            start = kept[first][0]
            yield Token(token_id, start, kept[position - 1][0] + 1 if piece else start)


@lru_cache(maxsize=8192)
def plain_form(character: str) -> str:
    """The character as a language model would take it. An invisible one gives no text."""
    if unicodedata.category(character) in ("Cf", "Cs"):
        return ""
    plain = unicodedata.normalize("NFKC", character)
    return plain if len(plain) == 1 else character


def _unreadable(word: str) -> set[int]:
    """All but the start of a hash, UUID or base64 value: many tokens that mean nothing."""
    return {
        index
        for found in _OPAQUE.finditer(word)
        if len(_LETTER_THEN_DIGIT.findall(found[0])) * 12 >= len(found[0])
        for index in range(found.start() + 8, found.end())
    }
