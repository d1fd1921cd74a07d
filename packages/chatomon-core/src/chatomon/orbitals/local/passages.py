"""The sentences of a message or tool result, be it text or JSON, and how to remove some of them."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from chatomon import _payload
from chatomon._text.spans import Span, merge, replace
from chatomon._text.view import View
from chatomon.orbitals.local import markup, runtime, sentences
from chatomon.vault.placeholders import PLACEHOLDER, type_of

_SHORT = 500
"""A shorter text is cut up in less time than it takes to hand the work to a thread."""
_JSON_STRING = re.compile(r'(?P<string>"(?:[^"\\]++|\\.)*+")(?P<key>\s*+:)?', re.DOTALL)
_TAGS_AS_ASCII = {code: code - 0xE0000 for code in range(0xE0020, 0xE007F)}
"""Tag characters are invisible copies of ASCII, which people cannot read but models can."""


class Field(NamedTuple):
    """All of a text, or one string of JSON."""

    start: int
    end: int
    text: str
    """Without JSON's quotes and escapes."""
    is_key: bool = False


class Sentence(NamedTuple):
    text: str
    """As a reader would see it, with escapes resolved, and with `[EMAIL]` for a placeholder."""
    field: Field
    start: int
    end: int
    """Places in the field's text."""
    opens_line: bool
    """Whether the sentence is the first of a line, or of a value in a printed dict or list."""


async def read(message: str, is_json: bool) -> list[Sentence]:
    """Every sentence that has a letter, in order."""
    found = (sentence for field in _fields(message, is_json) for sentence in _sentences(field))
    return list(found) if len(message) < _SHORT else await runtime.run(list, found)


def plain_text(message: str, is_json: bool) -> str:
    """The text with escapes resolved. Of JSON, its strings, one on each line."""
    return _payload.storable("\n".join(_view(field).text for field in _fields(message, is_json)))


def without(message: str, is_json: bool, runs: Sequence[Sequence[Sentence]], notice: str) -> str:
    """The message with `notice` in place of each run of sentences. A run lies in one field."""
    pieces: list[str] = []
    position = 0
    for field, its_runs in groupby(runs, lambda run: run[0].field):
        spans = merge(Span(notice, run[0].start, run[-1].end) for run in its_runs)
        edited = replace(field.text, spans, lambda *_: notice)
        if is_json:
            edited = _payload.storable(_payload.dumps(edited))
        pieces += (message[position : field.start], edited)
        position = field.end
    return "".join((*pieces, message[position:]))


def _fields(message: str, is_json: bool) -> Iterator[Field]:
    if not is_json:
        yield Field(0, len(message), message)
        return
    keys = set()
    for found in _JSON_STRING.finditer(message):
        text, is_key = _payload.loads(found["string"]), found["key"] is not None
        if is_key and text in keys:
            continue
        if is_key:
            keys.add(text)
        yield Field(*found.span("string"), text, is_key)


def _view(field: Field) -> View:
    return View(field.text if field.text.isascii() else field.text.translate(_TAGS_AS_ASCII))


def _sentences(field: Field) -> Iterator[Sentence]:
    view = _view(field)
    plain, previous_end = markup.without_html(view.text), None
    for start, end in sentences.split(plain):
        if any(map(str.isalpha, text := plain[start:end])):
            gap = "\n" if previous_end is None else plain[max(0, previous_end - 2) : start]
            gap = gap.replace(sentences.BREAK, "\n")
            opens_line = "\n" in gap or gap.startswith(("',", '",', "},", "],"))
            # A placeholder's letters are random, and would sway a score.
            text = PLACEHOLDER.sub(lambda found: f"[{type_of(found[0])}]", text)
            yield Sentence(text, field, view.raw_start(start), view.raw_end(end), opens_line)
            previous_end = end
