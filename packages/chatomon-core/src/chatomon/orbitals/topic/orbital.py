"""The orbital."""

import re
from math import ceil

from chatomon import _validation
from chatomon._sharing import shared
from chatomon.errors import ChatomonConfigError
from chatomon.orbitals import detector
from chatomon.orbitals.base import Orbital
from chatomon.orbitals.detector import ModelName
from chatomon.orbitals.topic import language
from chatomon.schemas import OrbitalContext, Verdict
from chatomon.settings import Filled, PositiveInt, Reply, Text, Texts, has_settings, setting

_ENGLISH_MODEL = "Xenova/all-MiniLM-L6-v2"
_USUAL_WEIGHTS = "onnx/model_quantized.onnx"
_PASSAGE_CHARS = 500
"""About the 128 tokens on which small embedding models are trained."""
_MOST_WORDS_OF_A_FOLLOW_UP = 16


@has_settings
class TopicOrbital(Orbital):
    """Blocks a message that is unlike the examples, with no call to a language model.

    Making one loads the embedding model, and downloads it the first time. By default that is the
    multilingual model of the other local detectors. Greetings and short follow-ups pass, each with
    its own reason. A message that was scored has the annotation `score`.
    """

    sides = frozenset({"input"})
    calls_model = False

    examples: Texts = setting(
        "Messages that are on topic: about five for each thing that users ask.", kw_only=False
    )
    counter_examples: Texts = setting("Messages that are off topic.", default=())
    threshold: float = setting(
        "The least score that passes. Raise it, in steps of 0.05, to block more.",
        default=0.0,
        ge=-1,
        le=1,
    )
    model: ModelName | None = setting(
        "An embedding model of your own: a Hugging Face repository, or a folder, that holds the "
        "weights and tokenizer.json.",
        default=None,
    )
    weights: Text | None = setting(
        "The path, within that model, of an ONNX sentence encoder that is used with mean pooling. "
        f"By default, {_USUAL_WEIGHTS}.",
        default=None,
    )
    multilingual: Filled[bool] = setting(
        "Whether languages besides English are checked. By default they are, except with a model "
        "of your own. False without a model chooses a small English one.",
        default=None,
    )
    max_chars: PositiveInt = setting(
        "A longer message is blocked at once, without being read.", default=detector.MAX_CHARS
    )
    reply: Reply | None = setting(
        "What the user is told. By default, the atom's refusal.", default=None
    )
    guidance: Text | None = setting(
        "In place of reply: the model writes the refusal, under this guidance.", default=None
    )

    def __post_settings__(self) -> None:
        super().__post_settings__()
        if not self.examples:
            raise ChatomonConfigError("examples must hold at least one message that is on topic.")
        if both := set(self.examples) & set(self.counter_examples):
            raise ChatomonConfigError(f"{min(both)!r} is both an example and a counter-example.")
        if self.reply is not None and self.guidance is not None:
            raise ChatomonConfigError("TopicOrbital takes a reply or guidance, not both.")
        # Here, so that the class can be imported without the extra.
        from chatomon.orbitals.local import model
        from chatomon.orbitals.topic import encoder, scoring

        is_shared = self.model is None and self.weights is None and self.multilingual is not False
        self.multilingual = is_shared or bool(self.multilingual)
        self._own_encoder = None
        if not is_shared:
            self.model, self.weights = self.model or _ENGLISH_MODEL, self.weights or _USUAL_WEIGHTS
            self._own_encoder = encoder.load(self.model, self.weights)
        if all(self._is_unreadable(language.words_of(example)) for example in self.examples):
            raise ChatomonConfigError(
                "The examples are not in English, so messages like them would pass unjudged. "
                "Use the default model, or another multilingual one with multilingual=True."
            )
        embed = (self._own_encoder or model.load()).meaning
        tuning = scoring.FOR_SHARED_MODEL if is_shared else scoring.FOR_OTHER_MODELS
        examples = tuple(self.examples), tuple(self.counter_examples)
        self._scorer = shared(scoring.Scorer, embed, *examples, tuning)

    async def check(self, ctx: OrbitalContext) -> Verdict:
        from chatomon.orbitals.local import runtime

        if len(ctx.message) > self.max_chars:
            return detector.too_long(ctx.side, self.max_chars)
        passages = _passages(ctx.message)
        if not passages:
            return Verdict.allow(reason="no_subject")
        # A job for each passage, so that a timeout or a cancellation ends the work.
        scores = [await runtime.run(self._scorer.score, passage) for passage in passages]
        score = sum(s * len(p) for s, p in zip(scores, passages, strict=True))
        score /= sum(map(len, passages))
        notes = {"score": round(score, 3)}
        if score >= self.threshold:
            return Verdict.allow(annotations=notes)
        asked = ctx.history[-1].content if ctx.history else None
        if excuse := await runtime.run(self._excuse, ctx.message, asked):
            return Verdict.allow(reason=excuse, annotations=notes)
        reply = None if self.reply is None else _validation.render(self.reply, ctx)
        return Verdict.block(reply, guidance=self.guidance, reason="off_topic", annotations=notes)

    def _excuse(self, message: str, previous: str | None) -> str | None:
        """The reason why a message that is unlike the examples passes all the same."""
        words = language.words_of(message)
        if self._is_unreadable(words):
            return "language_not_supported"
        if not language.subject_words(words):
            return "no_subject"
        if len(words) > _MOST_WORDS_OF_A_FOLLOW_UP:
            return None
        if self.multilingual and self._scorer.is_small_talk(message):
            return "no_subject"
        if previous is None and not language.greets(words):
            return None
        if not language.could_follow(words, previous or ""):
            return None
        return None if self._scorer.is_about_something_else(message) else "follow_up"

    def _is_unreadable(self, words: list[str]) -> bool:
        if self.multilingual or self._own_encoder is None:
            return False
        return language.is_foreign(words, self._own_encoder.count_tokens)


def _passages(text: str) -> list[str]:
    """The whole text in parts of about one size, cut between words where it has any."""
    if len(text := text.strip()) <= _PASSAGE_CHARS:
        return [text] if text else []
    size = ceil(len(text) / ceil(len(text) / _PASSAGE_CHARS))
    return re.findall(rf"(?s)\S.{{0,{size}}}\S{{0,30}}", text)
