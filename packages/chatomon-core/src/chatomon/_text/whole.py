"""Tells whether a value stands whole in a text, and not as a part of another value."""

import re

from chatomon._text.spans import UNSPACED

_LETTER = rf"[^\W{UNSPACED}]"
_JOINER = r"[-.@/+:%=?&#'~]"
"""Between two letters, any of these makes one value of them: an address, a link, an amount."""
_GROUPED_FROM = 7
"""A value with this many digits may be written in groups, as phones and accounts are."""

_AFTER_COMMA = r"(?:\d{3}(?!\d)|\d\d(?!\d|,\S))"
"""Digits that belong to the number before a comma: thousands, or cents as in `5,50`."""

_STARTS = re.compile(rf"(?<!{_LETTER})(?<!{_LETTER}[-.@/+%'~])(?!(?<=\d,){_AFTER_COMMA})")
"""A label may stand right before a value, as in `to=kim@example.org` or `iban:DE89`."""
_ENDS = re.compile(rf"(?!{_LETTER}|{_JOINER}{_LETTER}|(?<=\d),{_AFTER_COMMA})|(?=['’]s\b)")
_NEXT_SENTENCE = re.compile(r"(?<=[a-z])\.[A-Z][a-z]{2,}\s")
"""People forget the space after a full stop, as in "See example.org.Then call"."""
_GROUP_BEFORE = re.compile(r"(?<=\d[ )])|(?<=\d\) )")
_GROUP_AFTER = re.compile(r" \d")
_LONG_NUMBER = re.compile(r"\+?[A-Za-z\d ()-]+")
_BETWEEN_GROUPS = re.compile(r"[ ()-]{0,2}")
_AMOUNT = re.compile(r"(?P<whole>[1-9]\d{0,17}|0)(?P<fraction>\.\d+)?", re.ASCII)
_PATH = re.compile(r"(?<=\w)\.[A-Za-z]{2,63}(?::\d+)?(?=[/?])")
"""The path of a link begins where this ends. Another case there is another page."""


def stands_whole(value: str, text: str) -> bool:
    """Case is ignored, and so are the grouping of a number and zeros after a decimal point."""
    groups = sum(map(str.isdecimal, value)) >= _GROUPED_FROM and _LONG_NUMBER.fullmatch(value)
    if groups:
        pattern = _BETWEEN_GROUPS.pattern.join(map(_any_case, _BETWEEN_GROUPS.sub("", value)))
    else:
        pattern = r"\s+".join(map(_word, value.split()))
    if amount := _AMOUNT.fullmatch(value):
        thousands = re.escape(f"{int(amount['whole']):,}{amount['fraction'] or ''}")
        pattern = f"(?:{pattern}|{thousands})" + ("0*" if amount["fraction"] else r"(?:\.0+)?")
    for found in re.finditer(f"(?=({pattern}))", text):
        start, end = found.span(1)
        goes_on = _GROUP_BEFORE.match(text, start) or _GROUP_AFTER.match(text, end)
        is_part = groups and " " in found[1] and goes_on
        ends = _ENDS.match(text, end) or ("." in value and _NEXT_SENTENCE.match(text, end))
        if _STARTS.match(text, start) and ends and not is_part:
            return True
    return False


def _word(word: str) -> str:
    path = _PATH.search(word)
    cut = path.end() if path else len(word)
    return "".join(map(_any_case, word[:cut])) + re.escape(word[cut:])


def _any_case(character: str) -> str:
    """Not `re.IGNORECASE`, which takes the dotless i of another domain for an i."""
    lower, upper = character.lower(), character.upper()
    cases = {character, *(case for case in (lower, upper) if case.lower() == lower)}
    return f"[{re.escape(''.join(sorted(case for case in cases if len(case) == 1)))}]"
