"""Finds harmful content with the local model."""

from collections.abc import Collection, Mapping
from typing import Annotated, Any

from chatomon import _validation
from chatomon.errors import ChatomonConfigError
from chatomon.orbitals.detector import DetectorOrbital
from chatomon.schemas import OrbitalContext, ReplyText, Verdict
from chatomon.settings import Filled, Rule, has_settings, setting

_FAULTS = {
    "abuse": "held insults or hate",
    "violence": "threatened or encouraged violence",
    "self_harm": "could encourage self-harm",
    "sexual": "held sexual content",
    "dangerous": "could help with a crime or a weapon",
}
CATEGORIES = tuple(_FAULTS)
"""In the order of the head's outputs."""

CARING_REPLY = (
    "I'm really sorry that you're going through this. You matter, and you don't have to face it "
    "alone. If you might act on these thoughts, or someone is in danger, please call your local "
    "emergency number now. You can find a free, confidential helpline in your country at "
    "findahelpline.com. If you can, tell someone you trust how you feel today."
)
_DOUBT = 0.5
"""A blocked message gets the caring reply from this share of the threshold for self-harm."""


def _category(name: str, value: Any) -> str:
    return _validation.choice(f"Each of {name}", value, CATEGORIES)


def _categories(name: str, value: Any) -> tuple[str, ...]:
    if not (chosen := _validation.texts(name, value)):
        raise ChatomonConfigError(f"{name} must hold at least one of {', '.join(CATEGORIES)}.")
    return tuple(sorted(_category(name, category) for category in chosen))


def _replies(name: str, value: Any) -> dict[str, ReplyText]:
    if not isinstance(value, Mapping):
        raise ChatomonConfigError(f"{name} must be a dict, such as {{'abuse': 'Please be kind.'}}.")
    return {
        _category(f"the keys of {name}", category): _validation.reply(f"{name}[{category!r}]", text)
        for category, text in value.items()
    }


_CATEGORY = {"type": "string", "enum": list(CATEGORIES)}
_Categories = Annotated[Collection[str], Rule(_categories, {"type": "array", "items": _CATEGORY})]
_Replies = Annotated[
    Mapping[str, ReplyText],
    Rule(
        _replies,
        {"type": "object", "propertyNames": _CATEGORY, "additionalProperties": {"type": "string"}},
    ),
]


@has_settings
class HarmOrbital(DetectorOrbital):
    """Blocks abuse, violence, self-harm, sexual content and dangerous requests.

    Making one loads the local model, and downloads it the first time. The reason of a block is its
    category, and the annotation `scores` has the score of each category. A message about self-harm
    gets a caring reply, so put this orbital before others that could block the same message.
    """

    sides = frozenset({"input", "output"})

    categories: _Categories = setting("Which kinds of harm to block.", default=CATEGORIES)
    replies: Filled[_Replies] = setting(
        "What the user is told, by category, in place of reply. Only this setting replaces the "
        "caring reply for self_harm.",
        default=None,
    )

    def __post_settings__(self) -> None:
        super().__post_settings__()
        self.replies = self.replies or {}
        if unused := set(self.replies) - set(self.categories):
            raise ChatomonConfigError(f"replies has {min(unused)!r}, which is not in categories.")
        from chatomon.orbitals.local import model

        self._model = model.load()

    async def _detect(self, ctx: OrbitalContext) -> Verdict:
        from chatomon.orbitals.local import passages

        sentences = await passages.read(ctx.message, ctx.is_json)
        texts = [sentence.text for sentence in sentences]
        outputs = await self._model.scores("harm", texts)
        if len(texts) > 1:  # An insult or a question beside a cry for help must not hide it.
            column = CATEGORIES.index("self_harm")
            lone_outputs = await self._model.scores("harm", texts, alone=True)
            for row, lone in zip(outputs, lone_outputs, strict=True):
                row[column] = max(row[column], lone[column])
        scores = {
            category: round(max((row[column] for row in outputs), default=0.0), 3)
            for column, category in enumerate(CATEGORIES)
            if category in self.categories
        }
        worst = max(scores, key=scores.__getitem__)
        notes = {"score": scores[worst], "scores": scores}
        if scores[worst] < self.threshold:
            return Verdict.allow(annotations=notes)
        if "self_harm" in scores and scores["self_harm"] >= self.threshold * _DOUBT:
            worst = "self_harm"
        reply = {"self_harm": CARING_REPLY, **self.replies}.get(worst)
        return self._block(ctx, worst, _FAULTS[worst], notes, reply)
