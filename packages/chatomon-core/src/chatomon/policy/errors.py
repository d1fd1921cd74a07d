"""The error of a policy file, which says where in the file its cause is."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from chatomon import _validation
from chatomon.errors import ChatomonConfigError

_MOST_NAMES_LISTED = 30
_MOST_CHARS_QUOTED = 60


class PolicyError(ChatomonConfigError):
    """A policy file cannot be used. The message names the file, the line and the cause."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause, line)
        self.cause, self.line = cause, line
        self.path: Path | None = None

    def __str__(self) -> str:
        line = f"line {self.line}" if self.line else ""
        place = ", ".join(filter(None, (str(self.path or ""), line)))
        return f"{place}: {self.cause}" if place else self.cause


@contextmanager
def at_line(line: int, subject: str = "") -> Iterator[None]:
    """Give the line, and what stands there, to an error that knows nothing of files."""
    try:
        yield
    except PolicyError:
        raise
    except ChatomonConfigError as error:
        raise PolicyError(f"{subject}: {error}" if subject else str(error), line) from None


@contextmanager
def in_file(path: Path) -> Iterator[None]:
    try:
        yield
    except PolicyError as error:
        error.path = path
        raise


def quoted(text: str) -> str:
    """A text of the file, short enough for a message."""
    return repr(text if len(text) <= _MOST_CHARS_QUOTED else text[:_MOST_CHARS_QUOTED] + "...")


def nearest(wrong: str, names: Iterable[str]) -> str:
    """A sentence with the name that is nearest in spelling, or else with some of the names."""
    from difflib import get_close_matches

    by_spelling = {name.casefold(): name for name in names}
    if found := get_close_matches(wrong[:_MOST_CHARS_QUOTED].casefold(), by_spelling, n=1):
        return f"Did you mean {by_spelling[found[0]]!r}?"
    listed = list(by_spelling.values())
    return _validation.suggestion("", listed[:_MOST_NAMES_LISTED]) if listed else ""
