"""Keeps credentials away from the page."""

import os
import re
from collections.abc import Iterable
from functools import cache
from typing import Any

from chatomon import orbitals
from chatomon._text.spans import Span, merge, replace
from chatomon.studio.web.credentials import KEY_LIKE, credentials_in, quoted_from_code

SECRET_NAME = re.compile(
    r"key(?!word)|token|secret|passw|credential|auth(?!or(?!i))|(?<![a-z])pin(?![a-z])", re.I
)

SHORTEST_SECRET = 8
_HIDDEN = "[hidden]"

_settings: set[str] = set()
"""Hidden in errors only. Most are ordinary words, which a conversation may hold too."""
_credentials: set[str] = set()
"""Hidden wherever a turn is shown."""


def register_secrets(texts: Iterable[str]) -> None:
    """Redact these texts from now on. An error may quote a setting that the page must not see."""
    _settings.update([text for text in texts if len(text) >= SHORTEST_SECRET])


def register_credentials(holder: object) -> None:
    """From now on, hide the credentials that an atom, an exception or the environment holds."""
    _credentials.update([*credentials_in(holder), *filter(KEY_LIKE.fullmatch, _variables())])


def register_error(error: BaseException) -> None:
    """Hide the credentials that an error quotes, also where a framework stores or sends it."""
    register_credentials(error)
    _credentials.update(quoted_from_code(error))
    text = str(error)
    _credentials.update([value for value in _variables() if value in text])
    found = (text[span.start : span.end] for span in find_secrets(text))
    _credentials.update([value for value in found if len(value) >= SHORTEST_SECRET])


def holds_credential(text: str) -> bool:
    return any(value in text for value in _variables()) or any(find_secrets(text))


def find_secrets(text: str) -> list[Span]:
    """What `SecretsOrbital` would mask in a text."""
    return merge(_finder().find(text))


def credentials_quoted(text: str) -> list[str]:
    """The registered credentials that a text holds."""
    return sorted(value for value in _credentials.copy() if value in text)


def without_credentials(shown: Any) -> Any:
    """A copy of a text or of JSON data, with each registered credential hidden."""
    values = sorted(_credentials.copy(), key=len, reverse=True)

    def copy(data: Any) -> Any:
        if isinstance(data, dict):
            return {key: copy(item) for key, item in data.items()}
        if isinstance(data, list | tuple):
            return list(map(copy, data))
        return _without(values, data) if isinstance(data, str) else data

    return copy(shown)


def redact(text: str, typed: Iterable[str] = ()) -> str:
    """An error's text without secrets, keys from the environment, or anything like a key.

    Args:
        typed: Values of hidden settings that came from the page, which may see them again.
    """
    known = _settings.difference(typed).union(_credentials, _variables())
    text = _without(sorted(known, key=len, reverse=True), text)
    return replace(text, find_secrets(text), lambda *_: _HIDDEN)


def _without(values: Iterable[str], text: str) -> str:
    for value in values:
        text = text.replace(value, _HIDDEN)
    return text


def _variables() -> list[str]:
    """The values of the environment variables that are named like credentials."""
    named = (value for name, value in os.environ.items() if SECRET_NAME.search(name))
    return [value for value in named if len(value) >= SHORTEST_SECRET]


@cache
def _finder() -> orbitals.MaskingOrbital:
    return orbitals.SecretsOrbital()
