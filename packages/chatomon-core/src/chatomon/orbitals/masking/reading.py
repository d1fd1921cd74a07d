"""What a search found in a message, be it text or JSON, and how to write the message masked."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from chatomon import _payload
from chatomon._text.fields import key_prefix
from chatomon._text.json_values import json_values
from chatomon._text.spans import Mask, Span, merge

Search = Callable[[str, str], list[Span]]
"""Given the text before and the text itself, the merged spans of the text itself."""

# After a key of JSON that is a part of some text: a number, or a list of numbers.
_SPACE = r"(?:\s|\\++[nrt])"
_NUMBERS = re.compile(
    rf'(?P<quote>(?<!\\)\\*+"){_SPACE}*+:{_SPACE}*+(?:\[(?:{_SPACE}|[-0-9.,]|null)*+|-?[0-9.]++)'
)
_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")


class Passage(NamedTuple):
    """A part of the message that holds matches: all of a text, or one token of JSON."""

    start: int
    end: int
    content: "Reading"
    """The text without JSON's quotes and escapes."""
    is_key: bool


@dataclass(frozen=True, slots=True)
class TextReading:
    text: str
    spans: list[Span]
    quotes: dict[int, str]
    """By the start of a span that is a number of JSON, the quote that its mask needs."""
    has_keys = False

    def counts(self) -> dict[str, int]:
        return dict(Counter(span.type for span in self.spans))

    def matches(self) -> Iterator[str]:
        """The text of each match, as it is written."""
        return (self.text[start:end] for _, start, end in self.spans)

    def masked(self, mask: Mask) -> str:
        pieces: list[str] = []
        position = 0
        for kind, start, end in self.spans:
            quote = self.quotes.get(start, "")
            pieces += (self.text[position:start], quote, mask(kind, self.text[start:end]), quote)
            position = end
        return "".join((*pieces, self.text[position:]))


@dataclass(frozen=True, slots=True)
class JsonReading:
    text: str
    passages: list[Passage]
    keys: set[str]
    """The keys that hold no match."""

    @property
    def has_keys(self) -> bool:
        """Whether a key holds a match."""
        return any(passage.is_key for passage in self.passages)

    def counts(self) -> dict[str, int]:
        counts: Counter[str] = Counter()
        for passage in self.passages:
            counts.update(passage.content.counts())
        return dict(counts)

    def matches(self) -> Iterator[str]:
        return (match for passage in self.passages for match in passage.content.matches())

    def masked(self, mask: Mask) -> str:
        pieces: list[str] = []
        position = 0
        rename = _KeyNames(self.keys)
        for start, end, content, is_key in self.passages:
            edited = content.masked(mask)
            edited = rename(content.text, edited) if is_key else edited
            pieces += (self.text[position:start], _payload.storable(_payload.dumps(edited)))
            position = end
        return "".join((*pieces, self.text[position:]))


Reading = TextReading | JsonReading


class _KeyNames:
    """Numbers keys whose masks are equal, because a repeated key would lose a value."""

    def __init__(self, taken: set[str]) -> None:
        self._uses = Counter(taken)
        self._names: dict[str, str] = {}

    def __call__(self, key: str, masked: str) -> str:
        if key not in self._names:
            name = masked
            while self._uses[name]:
                self._uses[masked] += 1
                name = f"{masked} ({self._uses[masked]})"
            self._uses[name] = 1
            self._names[key] = name
        return self._names[key]


def read_text(text: str, search: Search, before: str, *, labels: bool) -> TextReading | None:
    """Search a text. If the text holds JSON, the masks leave that JSON valid.

    Args:
        labels: Whether `before` is sure to hold the key of any JSON that the text goes on with.
    """
    if not (spans := search(before, text)):
        return None
    if "\\" in text:
        spans = merge(_between_escapes(text, span) for span in spans)
    return TextReading(text, spans, dict(_quotes(before, text, spans)) if labels else {})


def read_json(
    text: str, search: Search, *, keys: bool, labels: bool, outer: tuple[str, ...] = ()
) -> JsonReading | None:
    """Search each string and number. The rest of the JSON keeps its very characters.

    Args:
        keys: Search the keys too.
        labels: Show the search each value after its keys, and read a string of JSON as JSON.
        outer: The keys above this JSON, if it is a string in other JSON.
    """
    passages, plain_keys = [], set()
    for value, start, end, is_key, path in json_values(text, outer):
        content: Reading | None = None
        if is_key:
            content = read_text(value, search, "", labels=False) if keys else None
            if not content:
                plain_keys.add(value)
        elif labels and value.startswith(("{", "[")) and _payload.render(value)[1] == "json":
            content = read_json(value, search, keys=keys, labels=labels, outer=path)
        else:
            before = key_prefix(path, quoted=text[start] == '"') if labels and path else ""
            content = read_text(value, search, before, labels=True)
        if content:
            passages.append(Passage(start, end, content, is_key))
    return JsonReading(text, passages, plain_keys) if passages else None


def _between_escapes(text: str, span: Span) -> Span:
    """The span, moved so that it leaves no escape of JSON in two parts."""
    kind, start, end = span
    if text.startswith('"', end):
        end = start + len(text[start:end].rstrip("\\") or text[start:end])
    if text.startswith((*"nrtbfu/",), start):
        backslashes = text[max(0, start - 16) : start]
        start -= len(backslashes) - len(backslashes.rstrip("\\"))
    return Span(kind, start, end)


def _quotes(before: str, text: str, spans: list[Span]) -> Iterator[tuple[int, str]]:
    """A mask in the place of a number needs quotes, escaped as those of the number's key are."""
    numbers = [span for span in spans if _NUMBER.fullmatch(text, span.start, span.end)]
    places = list(_NUMBERS.finditer(before + text)) if numbers else []
    for span in numbers:
        index = bisect_right(places, len(before) + span.start, key=lambda place: place.start()) - 1
        if index >= 0 and len(before) + span.end <= places[index].end():
            yield span.start, places[index]["quote"]
