"""Which key, column or heading labels each part of a text."""

from bisect import bisect_right
from operator import attrgetter

from chatomon._text.fields import Field, prefixed_field
from chatomon._text.inserts import Inserts, unfinished_header
from chatomon._text.pairs import Pairs
from chatomon._text.tables import LONGEST_LINE, IsLabel, Tables, header_of
from chatomon._text.view import View

_START = attrgetter("start")
_MOST_NESTED = 8


class Layout:
    """The fields of a view, in order. One field may hold others, as a string may hold JSON.

    Args:
        is_label: Whether the search knows this name of a column.
    """

    def __init__(self, view: View, is_label: IsLabel) -> None:
        text = view.text
        whole = prefixed_field(text)
        start = whole.start if whole else 0
        self.fields = [whole] if whole else []
        if "\n" in text:
            self.fields += Tables(text, start, len(text), is_label).fields
        self.fields += Inserts(text, start, len(text)).fields
        self.fields += Pairs(view, start, len(text)).fields
        self.fields.sort(key=_START)

    def at(self, position: int) -> Field | None:
        """The innermost field that holds this position, among those that surely are fields."""
        index = bisect_right(self.fields, position, key=_START)
        for field in reversed(self.fields[max(0, index - _MOST_NESTED) : index]):
            if position < field.end and field.form != "sentence":
                return field
        return None


def context_after(preceding: str, piece: str, reach: int, is_label: IsLabel) -> str:
    """What a stream must keep of `preceding + piece`, to find the layout of later pieces."""
    text = preceding + piece
    has_grown = len(text) // reach > len(preceding) // reach
    return _shortened(text, reach, is_label) if has_grown else text


def _shortened(raw: str, reach: int, is_label: IsLabel) -> str:
    """A short text after which later text has the same layout as it has after `raw`.

    It has the last `reach` characters, after the keys of the lists and objects that are open
    there, and the header of the table that is open there.
    """
    view = View(raw)
    text, cut = view.text, min(len(view.text) - reach, unfinished_header(view.text))
    if cut <= 0:
        return raw
    inserts = Inserts(text, 0, cut)
    if inserts.header:
        rows = raw[view.raw_start(inserts.last_row) :]
        return _open_keys(view, inserts.header[0]) + view.spelling(*inserts.header) + rows
    tables = Tables(text, 0, cut, is_label)
    header, row = tables.header, tables.last_row
    if header and cut - row < LONGEST_LINE:
        cut = row
    elif coming := header_of(text, row, f"{text}\n".index("\n", cut)):
        cut = min(cut, coming.start)
    kept = [_open_keys(view, cut)]
    if header:
        kept += ("\n", view.spelling(header.start, header.end), "\n" * (1 + header.is_after_gap))
    return "".join((*kept, raw[view.raw_start(cut) :]))


def _open_keys(view: View, end: int) -> str:
    return "".join(view.spelling(each.start, each.end) for each in Pairs(view, 0, end).open)
