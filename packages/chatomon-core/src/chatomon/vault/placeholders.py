"""How a placeholder is spelt, and which one a value gets."""

import hmac
import re

# Consonants spell no word that another check could object to. Ten of them hold 43 bits.
_ALPHABET = "bcdfghjklmnpqrstvwxz"
_LENGTH = 10

TYPE = re.compile("[A-Z][A-Z0-9_]{0,39}")
_NAME = rf"{TYPE.pattern}_[{_ALPHABET}]{{{_LENGTH}}}"

PLACEHOLDER = re.compile(rf"\[{_NAME}\]|(?<![A-Za-z0-9_]){_NAME}(?![A-Za-z0-9_])")
"""Models sometimes drop the brackets, so it is known without them too."""

_BUILT_IN = "(?:EMAIL|PHONE|CREDIT_CARD|IBAN|IP|US_SSN)"
_GARBLED = rf"\\?_[{_ALPHABET}]{{6,14}}"
LOOK_ALIKE = re.compile(
    rf"{PLACEHOLDER.pattern}|\[{_BUILT_IN}(?:_\w{{1,20}})?\]"
    rf"|(?i:\[{TYPE.pattern}{_GARBLED}\])|\b{_BUILT_IN}{_GARBLED}\b"
)
"""Also a mask that was never reversible, and a placeholder that is misspelt or made up."""

_OPEN = re.compile(r"(?:\[|(?<![A-Za-z0-9_])(?=[A-Z]))(?:[A-Z][A-Z0-9_]*+[a-z]*+)?\Z")
_LONGEST = 54


def placeholder_for(salt: bytes, kind: str, value: str) -> str:
    """A keyed hash, so that workers agree on it unasked, and it tells nothing without the salt."""
    digest = hmac.digest(salt, f"{kind}:{value}".encode(errors="surrogatepass"), "sha256")
    number, base = int.from_bytes(digest), len(_ALPHABET)
    return f"[{kind}_{''.join(_ALPHABET[number // base**i % base] for i in range(_LENGTH))}]"


def bracketed(found: str) -> str:
    return found if found.startswith("[") else f"[{found}]"


def type_of(placeholder: str) -> str:
    return placeholder[1:].rpartition("_")[0]


def pending(text: str, start: int) -> int:
    """Where the tail of `text[start:]` begins that could still become a placeholder."""
    opened = _OPEN.search(text, max(start, len(text) - _LONGEST))
    return opened.start() if opened else len(text)
