"""Email addresses, in any script."""

import re
from collections.abc import Iterator

import regex

from chatomon._text.domains import is_top_level
from chatomon._text.spans import UNSPACED, Span

UNSPACED_NAME = 6
"""Nothing shows where a name begins in a script without spaces, so it is taken to be this long."""

_LETTER = rf"[[\p{{L}}\p{{M}}]--[{UNSPACED}]]"
_UNSPACED_LETTER = rf"[[\p{{L}}\p{{M}}]&&[{UNSPACED}]]"
_QUOTED_WORDS = r'"[A-Za-z0-9][A-Za-z0-9 .,]{0,30}'
_QUOTED = rf'(?:"[!#-?A-~]{{1,62}}"|{_QUOTED_WORDS}")'
_APOSTROPHE = r"(?<=\w)(?<!\b[bfru])'"  # As in o'neil, and not as in Python's b'...'.
_EQUALS = r"(?<=\+[\w.-]{1,64})="  # As in bounce+kim=example.org, and not as in email=kim.
_NAME = (
    rf"(?:(?:[{_LETTER}0-9._%+&\-]|{_APOSTROPHE}|{_EQUALS})++|{_QUOTED}"
    rf"|{_UNSPACED_LETTER}{{1,{UNSPACED_NAME}}}+)"
)
_LABEL = rf"(?:[{_LETTER}0-9\-]{{1,63}}+|{_UNSPACED_LETTER}{{1,20}}+)"
_TOP_LEVEL = rf"(?:xn--[a-z0-9\-]+|[A-Za-z]{{2,}}|{_LETTER}{{2,}}|{_UNSPACED_LETTER}{{2,6}})"
_BRACKETED_DOT = r"[\[({](?i:dot|\.)[\])}]"
_DOT = rf"(?:\.|{_BRACKETED_DOT})"

_AT = re.compile(r"@|[\[({](?i:at|@)[\])}]")
_NAME_BEFORE = regex.compile(rf"(?rV1){_NAME}")
_DOMAIN = regex.compile(
    rf"(?V1)(?:(?P<label>{_LABEL}){_DOT}){{1,16}}(?P<label>{_TOP_LEVEL})|\[[0-9.]{{7,15}}\]"
)
_OPEN_DOMAIN = regex.compile(rf"(?V1)(?:{_LABEL}\.){{0,16}}+{_LABEL}?\Z")
_OPEN_QUOTED = regex.compile(rf"(?r){_QUOTED_WORDS}")
_OPEN_NAME = regex.compile(rf"(?rV1){_UNSPACED_LETTER}{{0,{UNSPACED_NAME}}}+")

_PRIVATE_ENDINGS = ("example", "test", "invalid", "local", "internal", "corp", "lan", "localdomain")
_MISTYPED_ENDING = re.compile(r"c[a-z]m|co[a-z]|[cmo]{2,4}|n[a-z]{2}|o[gr]{2}", re.IGNORECASE)
# A login on a server has the same shape: in a URL, after a command, or before a path.
_LOGIN_BEFORE = regex.compile(
    r"(?r)://[^\s/@?#,;|\"'<>()]{0,99}|://[\w.%+-]{0,64}:(?![0-9]+\b)[^\s/@?#\"]{0,99}"
    r"|\b(?:ssh|scp|sftp)(?: -\w(?: [\w~./-]{1,60})?){0,3} "
    r"|(?i:message-id|in-reply-to): <"
)
_MATRIX = re.compile(r"[A-Z]\.(?!com|net|org)[a-z]\w*|[a-z]\.[a-z][A-Z]|self\.\w+\.\w+")  # A@B.data
_CODE_AFTER = re.compile(r":(?:[~/]|[\w.-]{1,60}(?:/|\.git))|\(\)")

# An address that is spelt out, which only a word such as "email" shows: kim at example dot org.
_SPOKEN = (
    r"\be-?mail(?: (?:address|is|me|us|at|to)){0,3}:? "
    r"(?P<address>[\w.+-]{1,64}(?: dot \w{1,32}){0,3}(?: at | ?[\[(]at[\])] ?| @ )"
    r"(?:[\w-]{1,63}(?:\.| dot | ?[\[(]dot[\])] ?)){1,4}(?P<top>[a-z]{2,9}))"
)
_WHOLE_SPOKEN = regex.compile(rf"{_SPOKEN}\b", regex.IGNORECASE)
_OPEN_SPOKEN = regex.compile(rf"{_SPOKEN}\ud800", regex.IGNORECASE)
_LONGEST_SPOKEN = 160

_SPACED_AT = re.compile(r"@| ?[\[({](?i:at|@)[\])}] ?")
_SPACED_DOMAIN = regex.compile(
    rf"(?V1)(?:{_LABEL}(?:\.| ?{_BRACKETED_DOT} ?)){{1,16}}({_TOP_LEVEL})"
)


def find(text: str) -> Iterator[Span]:
    reach = 0
    for at in _AT.finditer(text):
        if not (domain := _DOMAIN.match(text, at.end())) or not (end := _domain_end(domain)):
            continue
        start, reach = _name_start(text, at.start(), reach), at.end()
        if text.startswith("_", start) and text.startswith("_", end):  # Markdown
            start += 2 if text.startswith("__", start) else 1
        is_login = _LOGIN_BEFORE.match(text, 0, start) or _CODE_AFTER.match(text, end)
        is_revision = text.endswith(".git", 0, at.start()) and text.endswith("/", 0, start)
        if start < at.start() and not (is_login or is_revision):
            yield Span("EMAIL", start, end)


def find_spoken(text: str) -> Iterator[Span]:
    for found in _WHOLE_SPOKEN.finditer(text):
        # In "email us at example.com", only the site is named.
        names_a_site = found["address"].count(" ") == 2 and " at " in found["address"]
        if is_top_level(found["top"]) and not names_a_site:
            yield Span("EMAIL", *found.span("address"))


def find_spaced(text: str) -> Iterator[Span]:
    """Addresses that are disguised with brackets and spaces: kim [at] example [dot] org."""
    reach = 0
    for at in _SPACED_AT.finditer(text):
        domain = _SPACED_DOMAIN.match(text, at.end())
        if domain and " " in at[0] + domain[0] and is_top_level(domain[1]):
            start, reach = _name_start(text, at.start(), reach), domain.end()
            if start < at.start():
                yield Span("EMAIL", start, domain.end())


def pending(text: str) -> int:
    """The start of an address that is unfinished."""
    at = text.rfind("@")
    cut = _name_start(text, at) if at >= 0 and _OPEN_DOMAIN.match(text, at + 1) else len(text)
    if quoted := _OPEN_QUOTED.match(text):
        cut = min(cut, quoted.start())
    tail = max(0, len(text) - _LONGEST_SPOKEN)
    if "mail" in text[tail:].lower() and (spoken := _OPEN_SPOKEN.search(text, tail, partial=True)):
        return min(cut, spoken.start())
    return cut


def _domain_end(domain: regex.Match[str]) -> int | None:
    """The end of the last label that can end a domain: `logo@2x.png` has none."""
    if not (labels := domain.captures("label")):
        return domain.end()
    if _MATRIX.fullmatch(domain[0]):
        return None
    for label, end in reversed(list(zip(labels, domain.ends("label"), strict=True))[1:]):
        is_known = is_top_level(label) or label.lower() in _PRIVATE_ENDINGS
        if is_known or not label.isascii() or _MISTYPED_ENDING.fullmatch(label):
            return end
    # A missing space joins the next word to the ending: kim@example.comThanks.
    glued = re.match("com|org|net", labels[-1])
    return domain.end() if glued else None


def unspaced_name_start(text: str) -> int:
    """Where an address would begin if the text, ending in a script without spaces, went on "@"."""
    name = _OPEN_NAME.match(text)
    assert name
    return name.start()


def _name_start(text: str, at: int, earliest: int = 0) -> int:
    name = _NAME_BEFORE.match(text, earliest, at)
    return at - len(name[0].lstrip(".&")) if name else at
