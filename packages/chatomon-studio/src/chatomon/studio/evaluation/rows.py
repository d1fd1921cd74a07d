"""Cuts a case file into rows: CSV or JSON Lines, as people and spreadsheets save them."""

import csv
import io
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from chatomon import _payload

MAX_BYTES = 500_000_000
REQUIRED = ("text", "expected")

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50
"""The header must be within this many lines. Lines above the header are skipped."""

Row = tuple[int, tuple[str, ...], Sequence[Any]]
"""A line's number, the names of its fields as they are written, and their values."""


class BadLine(Exception):
    def __init__(self, line: int, fault: object) -> None:
        super().__init__(f"line {line}: {fault}")


class BadValue(Exception):
    """A fault in one row. Whoever catches it knows the line."""


def keyword(text: str) -> str:
    """One spelling for a field's name or a choice, so that "Tool results" is `tool_results`."""
    return "_".join(text.casefold().replace("-", " ").split())


def parse_json(source: str) -> Any:
    """The value, with texts that can be saved.

    Raises:
        ValueError: if the source is not JSON.
        BadValue: if a key is repeated, or the value is nested too deeply to read.
    """
    try:
        value = _DECODER.decode(source)
        if "\\ud" in source or "\\uD" in source:
            return json.loads(_payload.storable(_payload.dumps(value)))
    except RecursionError:
        raise BadValue("this JSON is nested too deeply") from None
    return value


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(unique := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise BadValue(f"there is more than one `{key}`")
    return unique


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)


def json_rows(text: str) -> Iterator[Row]:
    for line, source in enumerate(text.split("\n"), 1):
        if not source.strip():
            continue
        try:
            row = parse_json(source)
        except BadValue as fault:
            raise BadLine(line, fault) from None
        except ValueError:
            row = None
        if not isinstance(row, dict):
            raise BadLine(
                line, "this is not a JSON object; JSON Lines has a whole one on each line"
            )
        yield line, tuple(row), tuple(row.values())


def csv_rows(text: str) -> Iterator[Row]:
    csv.field_size_limit(MAX_BYTES)
    lines = io.StringIO(text)
    header_line, separator, names = _header(lines)
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = header_line + 1
    try:
        for cells in rows:
            if any(cell.strip() for cell in cells[len(names) :]):
                raise BadLine(line, f"more cells than columns; quote texts that hold {separator!r}")
            if any(cell.strip() for cell in cells):
                yield line, names, cells
            line = header_line + rows.line_num + 1
    except csv.Error as error:
        raise BadLine(line, f"a quotation mark is out of place ({error})") from None


def _header(lines: Iterator[str]) -> tuple[int, str, tuple[str, ...]]:
    """The first line that names both required columns, its separator, and its names."""
    nearest = 1, "`text` and `expected`"
    for line, source in enumerate(islice(lines, _HEADER_WITHIN), 1):
        for separator in _SEPARATORS:
            with suppress(csv.Error):
                names = next(csv.reader([source], delimiter=separator, skipinitialspace=True), [])
                while names and not names[-1].strip():
                    names.pop()
                missing = set(REQUIRED).difference(map(keyword, names))
                if not missing:
                    return line, separator, tuple(names)
                if len(missing) == 1:
                    nearest = line, f"`{missing.pop()}`"
    raise BadLine(nearest[0], f"the header lacks {nearest[1]}")
