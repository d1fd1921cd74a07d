"""IP addresses."""

import re
from collections.abc import Iterator
from ipaddress import IPv6Address

from chatomon.orbitals.masking import Span
from chatomon.orbitals.pii.cues import cues_before

_OCTET = "(?:25[0-5]|2[0-4][0-9]|[01]?[0-9]?[0-9])"
_V4 = re.compile(rf"(?<![0-9])(?<![0-9]\.){_OCTET}(?:\.{_OCTET}){{3}}(?!\.?[0-9]|[A-Za-z])")
_AS_A_VERSION = re.compile(r"(?<=[A-Za-z])|(?<===)|(?<=[A-Z][a-z]{5}/)|[0-9.]+-(?:alpha|beta|rc)")
_V6 = re.compile(
    r"(?<!\w)(?<![\w\])]\[)"  # Not the slice in `items[1::2]`.
    r"(?P<address>(?:[0-9a-f]{1,4}|(?=::))(?:::?[0-9a-f]{1,4}){0,7}(?:::)?(?:\.[0-9]{1,3}){0,3})"
    r"(?:%\w{1,16})?(?!\w)",
    re.ASCII | re.IGNORECASE,
)
_NOT_V6 = re.compile(r"(?:..:){7}..|[^0-9:]*::[^0-9:]*")  # A key's fingerprint, or `Face::add`.


def find_v4(text: str, start: int, end: int) -> Iterator[Span]:
    """The addresses in a run of digits and separators. Versions look the same but for context."""
    for found in _V4.finditer(text, start, end + 1):
        cues = cues_before(text, found.start())
        a_version = _AS_A_VERSION.match(text, found.start()) or cues.label == "version"
        if not a_version and "version" in cues.near and "ip" not in cues.near:
            a_version = max(map(int, found[0].split(".")[:2])) < 10
        if cues.label == "ip" or not a_version:
            yield Span("IP", *found.span())


def find_v6(text: str) -> Iterator[Span]:
    for found in _V6.finditer(text):
        address = found["address"]
        if address.count(":") < 2 or _NOT_V6.fullmatch(address):
            continue
        try:
            IPv6Address(address)
        except ValueError:
            continue
        yield Span("IP", *found.span())
