"""Numbers that a program wrote as floats, as pandas does with a column that has an empty cell."""

import re
from collections.abc import Iterator

from chatomon._text.spans import Span
from chatomon.orbitals.pii.evidence import Evidence

_WHOLE_FLOAT = re.compile(r"(?<![0-9.])(?P<digits>[0-9]{7,19})\.0(?!\.?[0-9])")
_LENGTHS = {"PHONE": range(7, 16), "US_SSN": range(7, 10), "CREDIT_CARD": range(12, 20)}
"""In digits. A float has lost its leading zeros."""


def find(text: str, evidence: Evidence) -> Iterator[Span]:
    """Only a label tells such a number from an amount."""
    for number in _WHOLE_FLOAT.finditer(text):
        label = evidence.context(*number.span()).label
        if label in _LENGTHS and len(number["digits"]) in _LENGTHS[label]:
            yield Span(label, *number.span())
