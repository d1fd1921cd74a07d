"""Cuts a text into the short pieces that the encoder reads: sentences, lines, or windows."""

from collections.abc import Iterator
from itertools import pairwise

import regex

WINDOW = 280
"""The most characters in a piece. A longer sentence is read in windows that overlap."""
BREAK = "\N{PARAGRAPH SEPARATOR}"
"""One character that ends a piece for certain."""

_OVERLAP = 60
_SHORT_LINE = 48
_LONGEST_ADDRESS = 160

_ABBREVIATION = (
    r"\b(?:\p{Lu}\p{Ll}{1,3}|\p{L}|\d{1,2}"
    r"|(?i:mrs?|ms|dr|prof|sra?|st|ave?|rd|blvd|apt|ste|nr|ul|vs|ул|кв))|str"
)
# No text that follows can move one of these ends, so a stream may be cut at them.
_FIRM_END = regex.compile(
    rf"""(?:[!?…؟।]|(?<!{_ABBREVIATION})\.)["'”’»)*]{{0,3}}\s|[。！？{BREAK}]|\n[ \t\r]{{0,8}}\n"""
)
_OTHER_END = regex.compile(
    r"""(?<![^\n]{40})(?P<line>\n)
    | (?P<line>\n)(?![ \t]{0,16}\p{Ll})    # A small letter goes on with a long, wrapped line.
    | (?:\\n){1,8}                         # Line breaks in a printed string.
    | ['"][\]}]{0,3},\ (?=[\[{]{0,3}['"])  # The end of a value in a printed dict or list.
    | (?<=\p{Ll}{3})[.!?](?=\p{Lu}\p{Ll}{1,20}\ )  # A sentence with no space after it.
    """,
    regex.VERBOSE,
)
_LINE_OF_ADDRESS = regex.compile(r"(?m)[^\n]{0,32}\d|[ \t]*+(?:\S++[ \t\r]*+){1,3}$")
_DIGIT = regex.compile(r"\d")
_NOT_SPACE = regex.compile(r"\S")
_LAST_SPACE = regex.compile(r"(?r)\s")


def split(text: str) -> Iterator[tuple[int, int]]:
    """The start and end of each piece. Together the pieces cover all but white space."""
    for start, end in firm_parts(text):
        for line in pairwise([start, *_other_ends(text, start, end), end]):
            yield from _windows(text, *line)


def firm_parts(text: str) -> Iterator[tuple[int, int]]:
    """The start and end of each stretch that a stream is never cut in."""
    return pairwise([0, *(found.end() for found in _FIRM_END.finditer(text)), len(text)])


def unfinished(text: str) -> int:
    """Where the last sentence begins if more text could extend it, or else `len(text)`."""
    return max((found.end() for found in _FIRM_END.finditer(text)), default=0)


def _other_ends(text: str, start: int, end: int) -> Iterator[int]:
    for found in _OTHER_END.finditer(text, start, end):
        if not (found["line"] and _may_be_in_address(text, start, found.start())):
            start = found.end()
            yield start


def _may_be_in_address(text: str, start: int, line_break: int) -> bool:
    """Short lines after a number stay together, so that a postal address is read whole."""
    return (
        line_break - start < _LONGEST_ADDRESS
        and line_break - max(start, text.rfind("\n", start, line_break)) < _SHORT_LINE
        and _DIGIT.search(text, start, line_break) is not None
        and _LINE_OF_ADDRESS.match(text, line_break + 1, line_break + _LONGEST_ADDRESS) is not None
    )


def _windows(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    end = start + len(text[start:end].rstrip())
    while first := _NOT_SPACE.search(text, start, end):
        start = first.start()
        if end - start <= WINDOW:
            yield start, end
            return
        stop = _between_words(text, start + WINDOW)
        yield start, stop
        start = _between_words(text, stop - _OVERLAP)


def _between_words(text: str, position: int) -> int:
    """The nearest space before `position`, or `position` in a script without spaces."""
    space = _LAST_SPACE.search(text, position - _OVERLAP // 2, position)
    return space.start() if space else position
