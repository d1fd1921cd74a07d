"""IP addresses. Those that mean "this machine" or "any machine", and netmasks, are not personal."""

import re
from collections.abc import Iterator
from ipaddress import IPv6Address

from chatomon._text.spans import Span
from chatomon.orbitals.pii.evidence import Context, Evidence
from chatomon.orbitals.pii.vocabulary import OTHER, VERSION

_OCTET = "(?:25[0-5]|2[0-4][0-9]|[01]?[0-9]?[0-9])"
_V4 = re.compile(
    rf"(?=[0-9])(?<![0-9])(?<![0-9]\.){_OCTET}(?:(?:\.|\[\.\]){_OCTET}){{3}}"
    r"(?![0-9A-Za-z]|\.[0-9]{1,3}(?![0-9]))"  # A port may follow a dot, as tcpdump writes it.
)
_AS_A_VERSION = re.compile(
    r"(?<=[A-Za-z])|(?<=[a-z]\.)[0-9]\.|(?<=[=<>~]=)|(?<=[a-z]/)[0-9]+\.0\."
    r"|[0-9.]+(?:-(?:alpha|beta|rc)|\.[a-z]{3}\b)"
)
_AFTER_A_NAME = re.compile(r"(?<=[A-Za-z]{3}[ /@_-])(?<!from )")
_HEADING = re.compile(r"(?:(?<![^\n])|(?<=# ))[0-9.]++ [A-Z][a-z]")
_RESOLVER = re.compile(r"([0-9])\.\1\.([0-9])\.\2")
_NOBODY = re.compile(r"127\.0\.0\.1|0\..*|255\..*|::1?")
_V6 = re.compile(
    r"(?<!\w)(?<![\w\])]\[)"  # Not the slice in `items[1::2]`.
    r"(?P<address>(?:[0-9a-f]{1,4}|(?=::))(?:::?[0-9a-f]{1,4}){0,7}(?:::)?(?:\.[0-9]{1,3}){0,3})"
    r"(?:%\w{1,16})?(?!\w)",
    re.ASCII | re.IGNORECASE,
)
# A key's fingerprint, `Face::add`, or a slice.
_NOT_V6 = re.compile(r"(?:..:){7}..|[^0-9:]*::[^0-9:]*|[0-9]{0,2}::[0-9]{0,2}")


def find_v4(text: str, evidence: Evidence) -> Iterator[Span]:
    """Versions and section numbers have the same shape, but their numbers are mostly small."""
    for found in _V4.finditer(text):
        address = found[0].replace("[.]", ".")  # Security reports write the dots so.
        octets = [int(octet) for octet in address.split(".")]
        context = evidence.context(*found.span())
        is_small = octets[0] < 10 and octets[1] < 40 and "IP" not in context.nearby
        is_version = (
            _AS_A_VERSION.match(text, found.start())
            or (context.label == VERSION and sum(octet > 99 for octet in octets) < 2)
            or (is_small and VERSION in context.nearby)
            or (is_small and max(octets) < 20 and _is_an_item(text, found, context))
            or (is_small and 0 in octets[1:3] and _AFTER_A_NAME.match(text, found.start()))
        )
        is_address = not _NOBODY.fullmatch(address) and (context.label == "IP" or not is_version)
        yield Span("IP" if is_address else "", *found.span())


def _is_an_item(text: str, found: re.Match[str], context: Context) -> bool:
    """Whether it numbers a heading, or has a label such as "item". Resolvers repeat a number."""
    is_numbering = context.label == OTHER or _HEADING.match(text, found.start())
    return bool(is_numbering) and not _RESOLVER.fullmatch(found[0])


def find_v6(text: str) -> Iterator[Span]:
    for found in _V6.finditer(text):
        address = found["address"]
        if address.count(":") < 2 or _NOT_V6.fullmatch(address) or _NOBODY.fullmatch(address):
            continue
        try:
            IPv6Address(address)
        except ValueError:
            continue
        yield Span("IP", *found.span())
