"""What an edit has changed in a text, word by word."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import groupby, takewhile

_WORD = re.compile(r'\s+|[^\s"]*[^\s".,;:!?]|[.,;:!?]+|"')
_MOST_COMPARED_WORDS = 2_000  # difflib takes quadratic time.


def diff(before: str, after: str) -> Iterator[tuple[str, str]]:
    """Both texts in pairs of pieces, which are equal wherever the edit changed nothing."""
    old, new = _WORD.findall(before), _WORD.findall(after)
    if len(old) + len(new) > _MOST_COMPARED_WORDS:
        start = _shared(old, new)
        end = _shared(old[start:][::-1], new[start:][::-1])
        old_end, new_end = len(old) - end, len(new) - end
        parts = [(0, start, 0, start), (start, old_end, start, new_end)]
        parts.append((old_end, len(old), new_end, len(new)))
    else:
        matcher = SequenceMatcher(str.isspace, old, new, autojunk=False)
        parts = [opcode[1:] for opcode in matcher.get_opcodes()]
    pairs = (("".join(old[a:b]), "".join(new[c:d])) for a, b, c, d in parts)
    for _, run in groupby(pairs, key=lambda pair: pair[0] == pair[1]):
        olds, news = zip(*run, strict=True)
        yield "".join(olds), "".join(news)


def removed(before: str, after: str) -> Iterator[str]:
    """The values that an edit has taken out of a text."""
    kept = set(_WORD.findall(after))
    for old, new in diff(before, after):
        if len(new.split()) > 1:  # Several masks side by side: where each value ends is unknown.
            yield from (word for word in _WORD.findall(old) if word.strip() and word not in kept)
        elif old != new and old.strip():
            yield old.strip()


def _shared(one: list[str], other: list[str]) -> int:
    """How many words the two lists share at their start."""
    return sum(takewhile(bool, map(str.__eq__, one, other)))
