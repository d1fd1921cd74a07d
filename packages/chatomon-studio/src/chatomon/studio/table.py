"""A table as data, for the terminal and for the HTML report."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    """A name that begins with ">" is aligned to the right."""
    rows: Sequence[Sequence[str | int]]
    note: str = ""

    def shown(self, rows: int, chars: int, rest: str = "") -> tuple[list[list[str]], str]:
        """The first rows as text, with each cell cut to `chars`, and the note to go under them.

        Args:
            rest: A sentence that says where to find whatever was cut.
        """
        cells = [[cell_text(value) for value in row] for row in self.rows[:rows]]
        cut = [[c if len(c) <= chars else f"{c[: chars - 1]}…" for c in row] for row in cells]
        more = f"And {len(self.rows) - rows:,} more. " if len(self.rows) > rows else ""
        return cut, f"{more}{rest if more or cut != cells else ''}\n{self.note}".strip()


def cell_text(value: str | int) -> str:
    return f"{value:,}" if isinstance(value, int) else value
