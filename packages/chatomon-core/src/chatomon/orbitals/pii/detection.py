"""The built-in types that need no model, and a quick test of whether a text can hold one.

Most texts hold no value. For those, the searches are not run, and not even imported.
"""

import re
from collections.abc import Collection

from chatomon._text.spans import Span
from chatomon._text.view import View

DEFAULT_TYPES: tuple[str, ...] = ("EMAIL", "PHONE", "CREDIT_CARD", "IBAN", "IP", "US_SSN")
TYPES: tuple[str, ...] = (*DEFAULT_TYPES, "DATE_OF_BIRTH")
REACH: int = 256
"""No word further back than this bears on a value. A table's header or a list's key can."""

_SIGN = re.compile(
    r"[0-9@:\[({](?:(?<=@)|(?<=:)[0-9A-Fa-f]{0,4}:|(?<=[\[({])[Aa][Tt][\])}]"
    r"|(?<=[0-9])(?:(?:[^0-9A-Za-z]{0,3}[0-9]){3}|(?<=[A-Za-z]{2}.)[0-9]))"
)
_SPELT_OUT = re.compile(r"mail.{0,128} dot ", re.IGNORECASE)
_SPACED_DISGUISE = re.compile(r"[\[({](?:at|dot|[@.])[\])}]", re.IGNORECASE)
_PLAIN_WORDS = re.compile(r"(?:[a-zß-öø-ſа-я \n,.!?'’*-]|[A-ZА-Я](?![A-Z]))*+")


def is_plain_words(text: str) -> bool:
    """Whether the text can hold no part of a value of the default types, whatever surrounds it.

    The last word is an exception, since that word may go on. Two capitals may begin an IBAN, and
    "mail" an address that is spelt out.
    """
    return _PLAIN_WORDS.fullmatch(text) is not None and "mail" not in text.lower()


def find(view: View, types: Collection[str], regions: Collection[str]) -> list[Span]:
    """The values of these types, as spans of the raw text."""
    text = view.text
    has_sign = _SIGN.search(text) or (" dot " in text.lower() and _SPELT_OUT.search(text))
    if not has_sign and "DATE_OF_BIRTH" not in types:
        return []
    from chatomon.orbitals.pii.searches import search

    return view.to_raw(span for span in search(view, types, regions) if span.type in types)


def find_spaced_emails(raw: str) -> list[Span]:
    """Addresses such as `kim [at] example [dot] org`, which `find` leaves out.

    Any word could begin one, so a stream would have to hold every word back until the next came.
    """
    view = View(raw)
    if not _SPACED_DISGUISE.search(view.text):
        return []
    from chatomon.orbitals.pii.emails import find_spaced

    return view.to_raw(find_spaced(view.text))
