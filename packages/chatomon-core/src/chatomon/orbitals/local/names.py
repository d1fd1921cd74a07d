"""Finds names and postal addresses for `PIIOrbital`."""

from collections.abc import Collection

from chatomon._text.spans import Span
from chatomon._text.view import View
from chatomon.orbitals.local import model, sentences


class NameFinder:
    """Making one loads the model."""

    def __init__(self, types: Collection[str]) -> None:
        self._types = types
        self._model = model.load()

    def find(self, view: View) -> list[Span]:
        """Spans of the raw text. Those of two windows may overlap."""
        pieces = ((start, view.text[start:end]) for start, end in sentences.split(view.text))
        worded = {start: text for start, text in pieces if any(map(str.isalpha, text))}
        analyses = self._model.analyse_all(list(worded.values()))
        found = (
            Span(kind, start + a, start + b)
            for start, analysis in zip(worded, analyses, strict=True)
            for kind, a, b in analysis.personal_data
        )
        return view.to_raw(span for span in found if span.type in self._types)

    def pending(self, text: str) -> int:
        """Any word of a sentence can bear on a name, so a stream waits for the sentence's end."""
        return sentences.unfinished(text)
