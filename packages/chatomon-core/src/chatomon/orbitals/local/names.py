"""Finds names and postal addresses for `PIIOrbital`."""

from collections.abc import Collection, Iterator, Sequence
from itertools import compress

from chatomon._text.fields import prefixed_field
from chatomon._text.spans import Span
from chatomon._text.view import View
from chatomon.orbitals.local import markup, model, sentences

_SPACES_OF_PROSE = 8
"""The screen reads so long a value of JSON without its key, which looks like a speaker's name.
Of a shorter value, the key may be all that shows it to be a name."""


class NameFinder:
    """Making one loads the model."""

    def __init__(self, types: Collection[str]) -> None:
        self._types = types
        self._model = model.load()

    def find(self, view: View) -> list[Span]:
        """Spans of the raw text. Those of two windows may overlap."""
        return self.find_in_each([view])[0]

    def find_in_each(self, views: Sequence[View], *, screened: bool = False) -> list[list[Span]]:
        """As `find`, but faster for many short texts, such as the values of JSON.

        With `screened`, the encoder reads only the sentences that the screen has doubts about.
        """
        pieces = [
            (number, start, text)
            for number, view in enumerate(views)
            for start, text in _worded_sentences(view)
        ]
        if screened:
            doubts = self._model.screen_all([_without_key(text) for _, _, text in pieces])
            pieces = list(compress(pieces, (not kinds.isdisjoint(self._types) for kinds in doubts)))
        analyses = self._model.analyse_all([text for _, _, text in pieces])
        found: list[list[Span]] = [[] for _ in views]
        for (number, start, _), analysis in zip(pieces, analyses, strict=True):
            for kind, a, b in analysis.personal_data:
                if kind in self._types:
                    span = Span(kind, start + a, start + b)
                    found[number] += markup.apart_from_key(span, views[number].text)
        return [view.to_raw(spans) for view, spans in zip(views, found, strict=True)]

    def pending(self, text: str) -> int:
        """Any word of a sentence can bear on a name, so a stream waits for the sentence's end."""
        return sentences.unfinished(text)


def _without_key(sentence: str) -> str:
    field = prefixed_field(sentence)
    if field and (value := sentence[field.start :]).count(" ") >= _SPACES_OF_PROSE:
        return value
    return sentence


def _worded_sentences(view: View) -> Iterator[tuple[int, str]]:
    """The start and the text of each sentence that has a letter."""
    plain = markup.with_values_apart(view.text)
    pieces = ((start, plain[start:end]) for start, end in sentences.split(plain))
    return ((start, text) for start, text in pieces if any(map(str.isalpha, text)))
