"""Writes to the terminal. Users' and models' text is never read as markup or control codes."""

import re

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from chatomon.studio.table import Table

console = Console(markup=False, highlight=False, emoji=False)
errors = Console(markup=False, highlight=False, emoji=False, stderr=True)

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_MOST_CHARS = 200


def printable(text: str) -> str:
    return _CONTROL.sub("\ufffd", text)


def say(text: str, style: str = "", end: str = "\n") -> None:
    console.print(Text(printable(text), style), end=end, soft_wrap=True)


def print_error(text: str) -> None:
    """Print the text as one line on standard error."""
    errors.print(Text(printable(" ".join(text.split())), "red"), soft_wrap=True)


def show(table: Table, most_rows: int = 200, rest: str = "", most_chars: int = _MOST_CHARS) -> None:
    """Print a table. `rest` says where to find the rows and the text that are cut."""
    rows, note = table.shown(most_rows, most_chars, rest)
    say(f"\n{table.title}", "bold")
    if rows:
        grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, header_style="dim", pad_edge=False)
        for column in table.columns:
            name = column.lstrip(">")
            grid.add_column(name, justify="left" if name == column else "right", overflow="fold")
        for row in rows:
            grid.add_row(*(Text(printable(cell)) for cell in row))
        console.print(grid)
    if note:
        say(note, "dim")
