"""The search for the built-in types.

The searches run in order, from the surest shape to the least sure. What one search finds is
blanked for the later searches, so a value is masked whole, and never a part of another value.
A span with the type `""` is a value that is not personal, such as a UUID or a date.
"""

import re
import string
from collections.abc import Callable, Collection, Iterable, Iterator

from chatomon._text.spans import Span, merge, replace, word_start
from chatomon._text.view import View
from chatomon.orbitals.pii import (
    births,
    cards,
    emails,
    floats,
    ibans,
    ips,
    lookalikes,
    phones,
    ssns,
)
from chatomon.orbitals.pii.evidence import BLANK, Evidence

Search = Callable[[str, Evidence], Iterable[Span]]

# A look at the shape of a text, in bytes, rules out most searches far sooner than a regex does.
_SHAPES = bytes.maketrans(
    (string.digits + string.ascii_letters).encode(), b"0" * 10 + b"a" * 26 + b"A" * 26
)
_IBAN_SHAPE = re.compile(rb"00(?:(?<=[aA]{2}00)|(?<=AA 00))")
_EMAIL_SIGN = re.compile(r"[\[({][Aa][Tt][\])}]")
_MASK = re.compile(r"\[[A-Z](?:[A-Z_]|[0-9](?![0-9])){1,40}[a-z]{0,10}\]")
"""With a number in it, a word in square brackets may be a value: an IBAN in a list, say."""
_MOST_ROUNDS = 3


def search(view: View, types: Collection[str], regions: Collection[str]) -> list[Span]:
    """The values in the plain text, of these types and of others.

    Masking one value can change the context of another. So the searches run again with their
    finds blanked, and a masked text has nothing left to find.
    """
    if not (searches := list(_searches(view.text, types, regions))):
        return []
    evidence = Evidence(view)
    evidence.text = _MASK.sub(lambda mask: _blank("", mask[0]), view.text)
    values: list[Span] = []
    for _ in range(_MOST_ROUNDS):
        text, count = evidence.text, len(values)
        for find in searches:
            if spans := merge(find(text, evidence)):
                text = replace(text, spans, _blank)
                personal = [span for span in spans if span.type]
                evidence.text = replace(evidence.text, personal, _blank)
                values += personal
        if len(values) == count or not any(_searches(evidence.text, types, regions)):
            break
    return values


def pending(text: str, types: Collection[str]) -> int:
    """Where the tail of a plain text begins in which a value may be unfinished."""
    tails = [
        word_start(text),
        *(kind.pending(text) for kind in (phones, ibans, emails)),
    ]
    return min(*tails, births.pending(text) if "DATE_OF_BIRTH" in types else len(text))


def _searches(text: str, types: Collection[str], regions: Collection[str]) -> Iterator[Search]:
    """The searches that could find something in this text.

    A type that was not asked for is searched too, so that its values are not taken for another's.
    """
    if "@" in text or _EMAIL_SIGN.search(text):
        yield lambda text, _: emails.find(text)
    if "mail" in text.lower():
        yield lambda text, _: emails.find_spoken(text)
    if "::" in text or text.count(":") >= 6:
        yield lambda text, _: ips.find_v6(text)
    shape = text.encode("ascii", "replace").translate(_SHAPES)
    if b"0" not in shape:
        return
    if "DATE_OF_BIRTH" in types:
        yield births.find
    if _IBAN_SHAPE.search(shape):
        yield ibans.find
    if shape.count(b"0.0") >= 2 or b"0[.]0" in shape:
        yield ips.find_v4
    digits = shape.translate(None, b" ()./+-_\t\r\n")
    if b"0" * 6 not in digits:
        return
    yield lambda text, _: lookalikes.identifiers(text)
    if ".0" in text:
        yield floats.find
    if "+" in text or "00" in text or "011" in text:
        yield phones.find_international
    if b"0" * 12 in digits:
        yield cards.find
    yield ssns.find
    yield phones.find_north_american
    yield lambda text, _: lookalikes.measures(text)
    yield lambda text, evidence: phones.find_national(text, evidence, regions)


def _blank(kind: str, value: str) -> str:
    return BLANK * len(value)
