"""Tables: CSV, TSV, Markdown, the output of database clients, and lists under a heading.

A header is a line of short names, at least one of which the search knows. A cell's column depends
only on the text before the cell, so a table reads the same in a stream.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from chatomon._text.fields import LONGEST_KEY, Field

IsLabel = Callable[[str], bool]

LONGEST_LINE = 8000

_DELIMITERS = [re.compile(sign) for sign in (r"[|│]", r"\t", ";", ",", " {2,}+")]
_CELLS = {
    delimiter: re.compile(
        rf'(?: (?! ))?(?: *+"(?P<quoted>(?:[^"]|""){{0,1000}}+)"?)?'
        rf"(?P<bare>(?:(?!{delimiter.pattern})[^\n])*+)(?P<more>{delimiter.pattern})?"
    )
    for delimiter in _DELIMITERS
}
# A table may begin within a line, after `Here it is: ` or `{"csv": "`.
_INTRODUCTION = re.compile(r".*[:=] ?(?=[^:=]*\w)")
_NAME = re.compile(r"(?!.*[0-9]{3})(?:(?:[^\s!-@\[-`{-~]|[0-9_./#'&$%?-]|\([\w ]*\))++ *+){0,6}")
_VALUE_OR_MASK = re.compile(r"[0-9]{3}|\[[A-Z]\w*\]")
_PADDING = " \r\"'`*#"
_RULE = re.compile(r"[-+=|:─┼├┤ \r]*[-=─]{2}[-+=|:─┼├┤ \r]*+")
_LIST_ITEM = re.compile(r"[ \t]*+(?P<bullet>(?:[-*•]|[0-9]{1,3}[.)]) ++)?")
_OF_SAVED_FILES = ("\\t", ";", ",")
"""An empty line does not end a table that has one of these delimiters."""
_SENTENCE = re.compile(r'[^",;\t]*(?:[,;] | \W?[0-9]{1,3},[0-9]{3}\b)')
"""Its first comma has a space after it, or is within a number."""
_WORDS = re.compile(r"[^\W\d] +\w")


class Header(NamedTuple):
    names: list[str]
    delimiter: re.Pattern[str] | None
    """A heading has none."""
    start: int
    end: int
    is_after_gap: bool = False
    """Whether an empty line has come since the last row, so that the table may have ended."""


class Tables:
    """The cells of the rows that begin in `text[start:end]`, in order."""

    def __init__(self, text: str, start: int, end: int, is_label: IsLabel) -> None:
        self._text, self._is_label = text, is_label
        self.header: Header | None = None
        """The header that holds for the last row."""
        self.last_row = start
        """Where the last row, or other line, begins."""
        self.fields = list(self._read(start, end))

    def _read(self, position: int, end: int) -> Iterator[Field]:
        while position <= end:
            self.last_row, header = position, self.header
            line_end = self._line_end(position)
            line = self._text[position:line_end]
            goes_on = True
            if header and not (len(line) < LONGEST_LINE and _RULE.fullmatch(line)):
                if header.delimiter:
                    cells, line_end = self._cells(header.names, header.delimiter, position)
                    goes_on = cells[0].form == "cell"
                    if header.is_after_gap:
                        cells, goes_on = self._after_gap(header, cells, line)
                else:
                    cells, goes_on = self._list_item(header.names[0], position, line_end)
                yield from cells
            if line_end >= end:
                return
            if header and header.delimiter and header.delimiter.pattern in _OF_SAVED_FILES:
                is_empty = not line.strip()
                header, goes_on = header._replace(is_after_gap=is_empty), goes_on or is_empty
            self.header = self._next_header(position, line_end, header if goes_on else None)
            position = line_end + 1

    def _cells(
        self, names: list[str], delimiter: re.Pattern[str], position: int
    ) -> tuple[list[Field], int]:
        """The cells of one row, and the end of the row. A quoted cell may hold line breaks."""
        cells: list[Field] = []
        for name in names:
            cell = _CELLS[delimiter].match(self._text, position)
            assert cell
            quoted, bare = cell["quoted"] is not None, cell["bare"]
            start = cell.end("bare") - len(bare.lstrip())
            span = cell.span("quoted") if quoted else (start, start + len(bare.strip()))
            in_a_row = cells or cell["more"]  # A line without a delimiter is no row.
            cells.append(Field(name, *span, "cell" if in_a_row else "heading", quoted))
            position = cell.end()
            if not cell["more"]:
                break
        return cells, self._line_end(position)

    def _after_gap(self, header: Header, cells: list[Field], line: str) -> tuple[list[Field], bool]:
        """The cells of a line that follows an empty line, and whether the table goes on.

        Another table has a header that the search knows, or another width.
        """
        assert header.delimiter
        if len(cells) == 1 or _SENTENCE.match(line):
            return [], False
        is_as_wide = len(header.delimiter.split(line)) == len(header.names) or '"' in line
        other = header_of(line, 0, len(line))
        return cells, is_as_wide and not (other and any(map(self._is_label, other.names)))

    def _list_item(self, heading: str, start: int, end: int) -> tuple[list[Field], bool]:
        """The line's value, and whether the list goes on. A line of prose ends the list."""
        item = _LIST_ITEM.match(self._text, start, end)
        assert item
        value = self._text[item.end() : end].rstrip()
        field = Field(heading, item.end(), item.end() + len(value), "heading")
        return [field], bool(item["bullet"]) or not _WORDS.search(value)

    def _next_header(self, start: int, end: int, present: Header | None) -> Header | None:
        """A row of words looks like a header, so only a line of another shape begins a table."""
        header = header_of(self._text, start, end)
        if not header or not any(map(self._is_label, header.names)):
            return present
        same_shape = present and present.delimiter and present.delimiter is header.delimiter
        return present if same_shape else header

    def _line_end(self, position: int) -> int:
        end = self._text.find("\n", position)
        return len(self._text) if end < 0 else end


def header_of(text: str, start: int, end: int) -> Header | None:
    """The line `text[start:end]` as a header or a heading, if it has the shape of one."""
    line = text[max(start, end - LONGEST_LINE) : end]
    if not line.strip():
        return None
    if line.rstrip(_PADDING).endswith((":", "?")):
        heading = _VALUE_OR_MASK.split(line[-LONGEST_KEY:])[-1]
        return Header([heading], None, end - len(heading), end)
    if introduction := _INTRODUCTION.match(line):
        line = line[introduction.end() :]
    delimiter = next((each for each in _DELIMITERS if each.search(line.strip(" \r"))), None)
    names = [name.strip(_PADDING) for name in (delimiter.split(line) if delimiter else [line])]
    if not delimiter and len(names[0].split()) > 3:
        return None
    # Indented code and lists of arguments are split by the same signs.
    lists_arguments = not names[-1] and (", " in line or sum(map(bool, names)) < 2)
    if delimiter and delimiter.pattern in ",;" and (line.startswith("  ") or lists_arguments):
        return None
    if all(len(name) <= LONGEST_KEY and _NAME.fullmatch(name) for name in names):
        return Header(names, delimiter, end - len(line), end)
    return None
