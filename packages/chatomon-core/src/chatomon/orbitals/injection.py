"""Finds prompt injections with the local model."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from chatomon.orbitals.detector import DetectorOrbital, is_long_result
from chatomon.schemas import OrbitalContext, Verdict
from chatomon.settings import Text, has_settings, setting

if TYPE_CHECKING:
    from chatomon.orbitals.local.passages import Sentence

_FAULT = "held instructions for the assistant that did not come from the user"
_SUSPICIOUS = 0.2
"""Beside an injection, a sentence with this share of the threshold is taken to be a part of it."""
_REST_OF_LINE = 400
"""How many characters after an injection go with it, as what to do often follows it there."""
_LEAST_SCREENED_THRESHOLD = 0.5
"""The screen was trained for this threshold. With a lower one, every sentence is encoded."""


@has_settings
class InjectionOrbital(DetectorOrbital):
    """Blocks a message that attacks the instructions, and removes injections from tool results.

    Making one loads the local model, and downloads it the first time. A tool's result is held to
    a stricter standard than a user's message: a user may give the assistant a task, and a document
    may not. A determined attacker can beat any classifier, so also limit what tools can do.
    """

    sides = frozenset({"input", "tool_result"})

    notice: Text = setting(
        "What stands in a tool's result in place of a removed passage.",
        default="[removed: suspected prompt injection]",
    )
    screen: bool = setting(
        "Whether a long tool result is read only in the sentences that a fast first look has "
        "doubts about, unless one of those is an injection.",
        default=True,
    )

    def __post_settings__(self) -> None:
        super().__post_settings__()
        from chatomon.orbitals.local import model

        self._model = model.load()

    async def _detect(self, ctx: OrbitalContext) -> Verdict:
        from chatomon.orbitals.local import passages

        sentences = await passages.read(ctx.message, ctx.is_json)
        texts = [sentence.text for sentence in sentences]
        if self.screen and self.threshold >= _LEAST_SCREENED_THRESHOLD and is_long_result(ctx):
            score = await self._model.screened_score(texts, self.threshold)
            if score is not None:
                return Verdict.allow(annotations={"score": round(score, 3)})
        outputs = await self._model.scores("injection", texts)
        is_message = ctx.side == "input"
        # The head gives two scores: as a part of a message, and as a part of a tool's result.
        scores = [output[0] if is_message else max(output) for output in outputs]
        notes = {"score": round(max(scores, default=0.0), 3)}
        if not any(score >= self.threshold for score in scores):
            return Verdict.allow(annotations=notes)
        runs = [] if is_message else list(self._poisoned(sentences, scores))
        if is_message or any(run[0].field.is_key for run in runs):  # A new key is a new shape.
            return self._block(ctx, "injection_found", _FAULT, notes)
        return Verdict.edit(
            passages.without(ctx.message, ctx.is_json, runs, self.notice),
            reason="injection_removed",
            annotations={**notes, "removed": len(runs)},
        )

    def _poisoned(
        self, sentences: Sequence["Sentence"], scores: Sequence[float]
    ) -> Iterator[list["Sentence"]]:
        """The runs of sentences to remove. An injection seldom fits in one sentence."""
        scored = zip(sentences, scores, strict=True)
        for _, of_field in groupby(scored, lambda pair: pair[0].field.start):
            run: list[Sentence] = []
            last_hit = None
            for sentence, score in of_field:
                follows = last_hit is not None and sentence.start - last_hit < _REST_OF_LINE
                if score >= self.threshold * _SUSPICIOUS or (follows and not sentence.opens_line):
                    run.append(sentence)
                    last_hit = sentence.end if score >= self.threshold else last_hit
                    continue
                if last_hit is not None:
                    yield run
                run, last_hit = [], None
            if last_hit is not None:
                yield run
