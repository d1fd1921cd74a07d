"""What a replay compares between a turn and the earlier turn that it repeats."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from chatomon import TurnReport
from chatomon.schemas import Side
from chatomon.studio.web.word_diff import removed
from chatomon.testing.edits import is_masked, passed_texts

Change = Literal["same", "reworded", "changed"]

_MOST_ALIKE = 20  # Each value costs a search of all texts, and a line in a saved test.


def _shape(value: str) -> str:
    """The same for values that differ only in their words and numbers, as two addresses do."""
    return re.sub(r"\w+", lambda word: "9" if word[0].isdigit() else "a", value)


class Edits:
    """What the chains of some runs have made of their texts."""

    def __init__(self, reports: Sequence[TurnReport]) -> None:
        self.reports = reports
        self.texts = [text for report in reports for text in passed_texts(report)]

    @cached_property
    def masked(self) -> list[tuple[Side, str]]:
        """The values that a chain took out, with its side. Of many alike, only the first count."""
        edited = (text for text in self.texts if text.before != text.after)
        found = ((text.side, value) for text in edited for value in removed(*text[1:]))
        alike: dict[tuple[Side, str], list[str]] = defaultdict(list)
        for side, value in dict.fromkeys(found):
            alike[side, _shape(value)].append(value)
        return [
            (side, value)
            for (side, _), values in alike.items()
            for value in values[:_MOST_ALIKE]
            if is_masked(value, side, self.texts)
        ]

    def shown_in(self, other: "Edits") -> list[tuple[Side, str]]:
        """The values that were masked here, and that the other runs let through."""
        return [
            (side, value)
            for side, value in self.masked
            if any(text.side == side and value in text.after for text in other.texts)
        ]

    def differ_from(self, other: "Edits") -> bool:
        """Whether the same text came to the same side in both, and left it differently."""
        theirs = {(text.side, text.before): text.after for text in other.texts}
        return any(theirs.get((side, before), after) != after for side, before, after in self.texts)


@dataclass(frozen=True)
class Verdicts:
    """What the orbitals decided in a turn."""

    outcome: str
    decided_by: str | None
    acted: tuple[tuple[str, str, str, bool], ...]
    """Each orbital that did not allow, with its side, action, and whether it was a shadow."""
    rewrites: int


@dataclass(frozen=True)
class TurnSummary:
    verdicts: Verdicts
    reply: str
    edits: Edits
    has_vault: bool
    """If so, the placeholders differ in every conversation."""

    def change_since(self, was: "TurnSummary") -> Change:
        """`reworded` means that only the reply differs, as a real model's will."""
        now, then = self.edits, was.edits
        if self.verdicts != was.verdicts or now.shown_in(then) or then.shown_in(now):
            return "changed"
        if not (self.has_vault or was.has_vault) and now.differ_from(then):
            return "changed"
        return "same" if was.reply == self.reply else "reworded"
