"""Words that say whose they are and where they may go, and the audit that follows them."""

import re
from collections import Counter
from typing import Literal, NamedTuple

Place = Literal["request", "store", "event", "check", "tool"]

_MARKER = re.compile(r"(said|mail|guide|input|output|tool_call|tool_result)-c(\d+)t(\d+)x")
_SENT_IN_ITS_TURN = ("guide", "output", "tool_call")
"""The model reads guidance and its rejected drafts, but only in the turn that they belong to."""


class Marker(NamedTuple):
    kind: str
    """`said` is harmless, `mail` is personal, `guide` is guidance, and a side is stopped there."""
    conversation: int
    turn: int

    def __str__(self) -> str:
        return f"{self.kind}-c{self.conversation}t{self.turn}x"


def markers_in(text: str) -> set[Marker]:
    return {Marker(kind, int(c), int(t)) for kind, c, t in _MARKER.findall(text)}


class Audit:
    """What went wrong, by kind, each with its first example."""

    def __init__(self) -> None:
        self.faults: Counter[str] = Counter()
        self.examples: dict[str, str] = {}
        self.searched: Counter[Place] = Counter()
        """How many markers were seen in each place. None at all means that the search is blind."""

    def fault(self, kind: str, example: object) -> None:
        self.faults[kind] += 1
        self.examples.setdefault(kind, f"{example!s:.600}")

    def summary(self) -> list[str]:
        return [f"{count} × {kind}: {self.examples[kind]}" for kind, count in self.faults.items()]

    def search(self, place: Place, text: str, conversation: int, turn: int | None = None) -> None:
        for marker in markers_in(text):
            self.searched[place] += 1
            if marker.conversation != conversation:
                kind = f"crossed conversations in {place}"
            elif not _may_reach(marker, place, turn):
                kind = f"{marker.kind} leaked to {place}"
            else:
                continue
            at = text.find(str(marker))
            self.fault(
                kind, f"in conversation {conversation}: {text[max(0, at - 200) : at + 50]!r}"
            )


def _may_reach(marker: Marker, place: Place, turn: int | None) -> bool:
    if marker.kind == "mail":
        return place == "tool"
    if marker.kind in _SENT_IN_ITS_TURN:
        return place == "request" and marker.turn == turn
    return marker.kind == "said"
