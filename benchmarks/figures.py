"""Medians with their intervals, and Markdown tables of them."""

from collections.abc import Iterable, Sequence
from math import comb
from statistics import median
from typing import NamedTuple

US, MS = 1e6, 1e3
NOT_APPLICABLE = "n/a"


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    @classmethod
    def of(cls, samples: Iterable[float]) -> "Estimate":
        """The median, and its 95% interval by ranks. With under six samples, that is the range."""
        ordered = sorted(samples)
        size = len(ordered)
        rank, tail = 0, 1
        while (tail := tail + comb(size, rank + 1)) * 40 <= 2**size:
            rank += 1
        return cls(median(ordered), ordered[rank], ordered[-1 - rank])

    def over(self, other: "Estimate") -> "Estimate":
        """A ratio, with the widest interval that the two allow."""
        if other.low <= 0:
            return Estimate(self.value / other.value, float("-inf"), float("inf"))
        ends = [ours / theirs for ours in self[1:] for theirs in other[1:]]
        return Estimate(self.value / other.value, min(ends), max(ends))

    def show(self, scale: float = 1, digits: int = 0) -> str:
        value, low, high = (f"{figure * scale:,.{digits}f}" for figure in self)
        return value if low == high else f"{value} ({low} to {high})"

    def against(self, most: float) -> str:
        verdict = "met" if self.value <= most else "**missed**"
        return f"{verdict}, within noise" if self.low <= most < self.high else verdict


def bare(pairs: Sequence[Sequence[float]]) -> float:
    return median(first for first, _ in pairs)


def added(pairs: Sequence[Sequence[float]]) -> Estimate:
    return Estimate.of(guarded - unguarded for unguarded, guarded in pairs)


def judged(figure: Estimate, most: float, digits: int = 2) -> list[str]:
    """Three cells: the figure, its target and the result."""
    return [figure.show(digits=digits), f"≤ {most:g}", figure.against(most)]


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Short rows are filled with empty cells."""
    cells = ([*row, *[""] * (len(header) - len(row))] for row in (header, *rows))
    head, *body = (f"| {' | '.join(row)} |" for row in cells)
    return "\n".join([head, "|---" * len(header) + "|", *body])
