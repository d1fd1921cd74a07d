"""Errors as the page shows them: short, without credentials, and with their place in the code."""

import html
import re
import traceback
from dataclasses import dataclass
from pathlib import Path

from chatomon.errors import ChatomonError
from chatomon.studio.web import redaction
from chatomon.studio.web.credentials import is_users_code

_MOST_CHARS = 300
_MOST_OWN_CHARS = 4_000
_HTML_PAGE = re.compile(r"<(?:!doctype html|html|head|body)\b.*", re.I | re.S)
_HTML_TITLE = re.compile(r"<(?:title|h1)\b[^<>]*>([^<]+)", re.I)


@dataclass(frozen=True)
class Failure:
    cause: str
    place: str | None
    """The last line of the user's own code that the exception passed, if it passed any."""

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        while (inner := _wrapped_in(error)) is not None:
            error = inner
        frames = traceback.extract_tb(error.__traceback__)
        last = next((frame for frame in frames[::-1] if is_users_code(frame.filename)), None)
        place = last and f"{Path(last.filename).name}, line {last.lineno}, in {last.name}"
        return cls(describe_error(error), place or None)


def _wrapped_in(error: BaseException) -> BaseException | None:
    """The exception that this one only passes on, as a group does, or a framework's wrapper."""
    if isinstance(error, BaseExceptionGroup):
        return error.exceptions[0]
    return next((each for each in error.args if isinstance(each, BaseException)), None)


def describe_error(error: BaseException) -> str:
    """The error's redacted message. Unless the error is chatomon's own, its type comes first."""
    redaction.register_error(error)
    if isinstance(error, ChatomonError):
        return redaction.redact(str(error))[:_MOST_OWN_CHARS]
    status = getattr(error, "status_code", None) or getattr(error, "code", None)
    said = _providers_message(error) or str(error)
    if isinstance(status, int) and str(status) not in _HTML_PAGE.sub("", said):
        said = f"HTTP {status}: {said}"
    return short_cause(type(error).__name__, said)


def _providers_message(error: BaseException) -> str | None:
    """The message in an error's JSON body. A client puts that whole body into the error's text."""
    match getattr(error, "body", None) or getattr(error, "details", None):
        case {"error": {"message": str(message)}} | {"message": str(message)}:
            return message
    return None


def short_cause(error_type: str, message: str) -> str:
    """One redacted line. A proxy's or a gateway's error page is named by its title."""
    line = _HTML_PAGE.sub(_name_page, f"{error_type}: {message}" if message else error_type)
    line = " ".join(redaction.redact(line).split())
    return line if len(line) <= _MOST_CHARS else f"{line[:_MOST_CHARS]}…"


def _name_page(page: re.Match[str]) -> str:
    title = _HTML_TITLE.search(page[0])
    return "an HTML page" + (f', "{html.unescape(title[1]).strip()}"' if title else "")
