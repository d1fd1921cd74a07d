"""The user's own types of personal data."""

from collections.abc import Iterator

import regex

from chatomon.errors import ChatomonConfigError
from chatomon.orbitals.masking import Span

_LOOKS_AROUND = regex.compile(r"\(\?(?:<=|[=!])|\\[BGKZz]|(?<!\\)\$")
_SECONDS_ON_THE_LOOP = 0.02


class OwnType:
    def __init__(self, kind: str, pattern: str) -> None:
        try:
            self._pattern = regex.compile(pattern)
            # This never matches, so a partial search says from where the pattern reads to the end.
            newline = "\n" if self._pattern.flags & regex.VERBOSE else ""
            self._unfinished = regex.compile(f"(?:{pattern}{newline})[^\\s\\S]")
        except regex.error as error:
            raise ChatomonConfigError(f"The pattern for {kind} is not valid: {error}.") from error
        self._kind = kind
        self.streams = not _LOOKS_AROUND.search(pattern)

    def find(self, text: str, timeout: float) -> Iterator[Span]:
        return (Span(self._kind, *m.span()) for m in self._pattern.finditer(text, timeout=timeout))

    def pending(self, text: str) -> int:
        try:
            found = self._unfinished.search(text, partial=True, timeout=_SECONDS_ON_THE_LOOP)
        except TimeoutError:
            return 0
        return found.start() if found else len(text)
