"""The texts that a turn's chains let through, before and after their edits."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from chatomon.schemas import OrbitalResult, Side, TurnReport


class PassedText(NamedTuple):
    side: Side
    before: str
    after: str


def passed_texts(report: TurnReport) -> list[PassedText]:
    """One for each run of a chain that nothing stopped. The report must have full content."""
    chains: dict[int, list[OrbitalResult]] = defaultdict(list)
    for result in report.results:
        if not result.shadow:
            chains[result.chain].append(result)
    passed = []
    for results in chains.values():
        if all(result.action in ("allow", "edit") for result in results):
            before = results[0].message or ""
            edits = [result.text for result in results if result.text is not None]
            passed.append(PassedText(results[0].side, before, edits[-1] if edits else before))
    return passed


def is_masked(value: str, side: Side, texts: Iterable[PassedText]) -> bool:
    """Whether the value came to this side's chain, and stands in no text that left the chain."""
    on_side = [text for text in texts if text.side == side]
    return any(value in t.before for t in on_side) and not any(value in t.after for t in on_side)
