"""The encoder and its heads, which all local detectors of a process share."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from importlib.resources import files
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chatomon._text.spans import Span
from chatomon.orbitals.local import download, features, runtime, screen, sentences, tagging
from chatomon.orbitals.local.encoder import Encoder
from chatomon.orbitals.local.memo import Memo
from chatomon.orbitals.local.runtime import Vectors

Head = Literal["injection", "harm"]

_ROUND = 12 * runtime.THREADS
"""How many sentences of one text the pool takes at a time. Other turns get in between rounds."""
_SCREENED_ROUND = 200
"""How many sentences the screen takes at a time."""
_WIDER_CONTEXTS = (0.4, 1), (0.1, features.REACH)
"""Steps of a least score and a reach: a sentence that has scored so much is scored again, with so
many neighbours on each side."""


class Analysis(NamedTuple):
    """All that the heads need to know of a sentence. It takes 5 kB, and holds no text."""

    summary: NDArray[np.float16]
    personal_data: list[Span]


class Model:
    """Any number of threads may share it."""

    def __init__(self, source: str) -> None:
        self._encoder = Encoder(source)
        self._heads = {
            name: runtime.Session(files(__package__).joinpath(f"heads/{name}.onnx").read_bytes())
            for name in ("injection", "harm", "names", "topic", "screen")
        }
        self.analyse = Memo(self._analyse)
        """The one pass of the encoder over a sentence. Later checks get the same result."""
        self.doubts = Memo(self._screen)
        """What a sentence may hold, by the screen."""

    def __reduce__(self) -> tuple[Callable[[], "Model"], tuple[()]]:
        """A copy of an orbital shares the model of its process."""
        return load, ()

    def analyse_all(self, texts: Sequence[str]) -> Iterator[Analysis]:
        """Spreads the sentences over the pool and waits, so never call it from the pool."""
        return self.analyse.spread(texts, _ROUND)

    def screen_all(self, texts: Sequence[str]) -> Iterator[frozenset[str]]:
        """What each sentence may hold, by the screen. Never call it from the pool either."""
        return self.doubts.spread(texts, _SCREENED_ROUND)

    async def scores(
        self, head: Head, texts: Sequence[str], *, alone: bool = False
    ) -> list[list[float]]:
        """For each of a text's sentences, the head's outputs from 0 to 1.

        With `alone`, each sentence is judged without the sentences around it.
        The work is cut into short jobs, so that all threads share it and a timeout ends it.
        """
        scores: list[list[float]] = []
        for start in range(0, len(texts), _ROUND):
            before = min(start, features.REACH)
            with_context = texts[start - before : start + _ROUND + features.REACH]
            if len(with_context) > 1:
                await self.analyse.prepare(with_context)
            found = await runtime.run(self._score, head, with_context, alone)
            scores += found[before : before + _ROUND].tolist()
        return scores

    async def screened_score(self, texts: Sequence[str], threshold: float) -> float | None:
        """The worst injection score of the sentences in a tool's result that the screen doubts.

        To judge a sentence in its context, its neighbours must be encoded too. So each sentence
        is first judged alone, which seldom gives an injection a lower score, and gets more
        neighbours only while it looks suspicious.

        Returns:
            `None` if the whole text should be read: a score has reached the threshold, or the
            screen doubts most of the sentences.
        """
        doubtful = await self._doubtful(texts)
        if len(doubtful) > len(texts) / 2:
            return None
        worst = 0.0
        alone = await self.scores("injection", [texts[place] for place in doubtful], alone=True)
        for place, outputs in zip(doubtful, alone, strict=True):
            score = max(outputs)
            for least_score, reach in _WIDER_CONTEXTS:
                if score < least_score:
                    break
                before = min(place, reach)
                with_context = texts[place - before : place + reach + 1]
                score = max((await self.scores("injection", with_context))[before])
            if (worst := max(worst, score)) >= threshold:
                return None
        return worst

    def meaning(self, text: str) -> Vectors:
        """The embedding of a text of a few sentences, of unit length."""
        total = np.zeros((1, features.SUMMARY_WIDTH), dtype=np.float32)
        spans = list(sentences.split(text))
        length = sum(end - start for start, end in spans)
        for start, end in spans:
            total += self.analyse(text[start:end]).summary * np.float32((end - start) / length)
        return np.asarray(self._heads["topic"].run(summaries=total)[0])

    def _analyse(self, texts: list[str]) -> Iterator[Analysis]:
        batch = [self._encoder.tokens(text) for text in texts]
        for text, tokens, states in zip(texts, batch, self._encoder.states(batch), strict=True):
            inputs = features.token_features(text, tokens, states)[np.newaxis]
            found = tagging.spans(text, tokens, self._heads["names"].run(tokens=inputs)[0])
            yield Analysis(features.summary(states).astype(np.float16), found)

    def _screen(self, texts: list[str]) -> list[frozenset[str]]:
        return [screen.doubts(self._encoder, self._heads["screen"], text) for text in texts]

    async def _doubtful(self, texts: Sequence[str]) -> list[int]:
        """The places of the sentences that may be injections, by the screen."""
        doubts: list[frozenset[str]] = []
        for start in range(0, len(texts), _SCREENED_ROUND):
            await self.doubts.prepare(of_round := texts[start : start + _SCREENED_ROUND])
            doubts += self.doubts.of_each(of_round)
        return [place for place, kinds in enumerate(doubts) if screen.INJECTION in kinds]

    def _score(self, head: Head, texts: Sequence[str], alone: bool) -> Vectors:
        neighbours = features.neighbours(len(texts))
        logits = self._heads[head].run(
            summaries=np.array(
                [each.summary for each in self.analyse.of_each(texts)], dtype=np.float32
            ),
            ngrams=features.padded([features.ngrams(text) for text in texts]),
            neighbours=np.zeros_like(neighbours) if alone else neighbours,
        )
        return runtime.sigmoid(logits)


def load() -> Model:
    """The process's model. The first call loads it, and downloads it if this machine lacks it."""
    return _load(download.source())


@cache
def _load(source: str) -> Model:
    with runtime.loading(source, download.ADVICE):
        return Model(source)
