"""Payment card numbers, by ISO/IEC 7812."""

import re

from stdnum import luhn

from chatomon.orbitals.pii.cues import Cues

# The usual groupings. Where one begins another, the longer comes first.
_GROUPINGS = (
    *("4 4 4 4 1,3", "4 4 4 4", "4 4 4 5,7", "4 4 4 1,3", "4 4 4", "4 4 5,6", "4 6 4,5"),
    *("4 5 6", "4 3 3 3", "4 7 4", "6 10,13", "8 8", "4 4 8", "4 12"),
)
_END = r"(?![0-9]|[.-][0-9]{3})"
_PLAIN = re.compile(r"[0-9]{12,19}(?![0-9]|[.-][0-9])")
_GROUPED = [
    re.compile("(?:[ .-]| [ -] ?)".join(f"[0-9]{{{size}}}" for size in sizes.split()) + _END)
    for sizes in _GROUPINGS
]
_FIRST_GROUPS = re.compile(r"[0-9]{4,8}+[ .-]{1,3}[0-9]{3}")
_ANY_GROUPING = re.compile(r"(?:[0-9][ -]?){11,18}[0-9](?![ .-]?[0-9])")
_ANOTHER_GROUP = re.compile(r" [0-9]{4}")
_NOT_DIGITS = re.compile(r"[^0-9]+")

_ISSUED = re.compile(
    r"(?!35.{13}$)[3-6].*"  # Most networks. Fifteen digits from 35 are a phone's IMEI.
    r"|(?:2[2-7]|8[126]|9792|9860).{12,17}(?<=.{16})"  # Mastercard, Mir, RuPay, Troy and others.
    r"|(?:1800|2131).{11}|0604.*"  # The old ranges of JCB and Maestro.
)


def match(text: str, start: int, end: int, cues: Cues) -> int | None:
    """The end of the card number that begins at `start`, in a run of digits up to `end`."""
    if cues.label == "phone" and end - start < 16:
        return None
    called_a_card = "card" in cues.near
    if plain := _PLAIN.match(text, start, end):
        is_card = cues.label != "reference" and _is_card(plain[0], called_a_card)
        return plain.end() if is_card else None
    shapes = _GROUPED if _FIRST_GROUPS.match(text, start, end) else []
    for shape in [*shapes, _ANY_GROUPING] if called_a_card else shapes:
        if grouped := shape.match(text, start, end):
            digits = _NOT_DIGITS.sub("", grouped[0])
            doubtful = cues.label == "reference" or _ANOTHER_GROUP.match(text, grouped.end(), end)
            if (len(digits) in (15, 16) or not doubtful) and _is_card(digits, called_a_card):
                return grouped.end()
    return None


def _is_card(digits: str, called_a_card: bool) -> bool:
    return bool(called_a_card or _ISSUED.fullmatch(digits)) and luhn.checksum(digits) == 0
