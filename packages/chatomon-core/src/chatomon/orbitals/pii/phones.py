"""Phone numbers. The less a number's form shows, the more the words round it must."""

import re
from collections.abc import Iterator
from functools import cache

from chatomon.orbitals.pii.cues import Cues

_EXTENSION_MARK = r",? ?(?:x|ext\.?:?|extn\.?|extension|poste|ramal|#) ?"
EXTENSION = re.compile(rf"{_EXTENSION_MARK}[0-9]{{1,6}}(?![0-9A-Za-z])", re.IGNORECASE)
OPEN_ENDING = rf"(?i:{_EXTENSION_MARK}|, |is (?:my )?)"
"""What can follow a number and leave it undecided."""

_EXIT_CODE = re.compile(r"\(?(?:\+|00[ -]?(?=[1-9])|011[ -](?=[1-9]))")
_NORTH_AMERICAN = re.compile(
    r"(?:1[ .-]?)?(?:\([0-9]{3}\)[ .-]?[0-9]{3}[ .-]?"
    r"|[0-9]{3}(?:[ /-][0-9]{3}-|\.[0-9]{3}\.| - [0-9]{3} - ))[0-9]{4}(?![.-]?[0-9])"
)
_TRUNK = r"0[1-9][0-9]{0,3}(?:\D{1,3}[0-9]{2,8}){1,5}|0[1-9][0-9]{8,9}|06 [0-9 ]+"
# Forms that little but a phone number takes, with the fewest and most digits of each.
_DISTINCT = [
    (re.compile(form), range(fewest, most + 1))
    for form, fewest, most in (
        (rf"(?!.{{5}}[ -].{{4}}$)(?!.{{3}}-..-.{{4}}$)(?:{_TRUNK})", 9, 11),  # No ZIP+4, no SSN.
        (r"0[1-9][0-9]{1,3}[ /]{1,3}[0-9 -]+", 12, 12),  # Germany, Austria, China
        (r"(?:[0-9]{1,2} ?)?\((?!19..|20..)[0-9]{1,5}\)[ /-]?[0-9][0-9 .-]+", 8, 12),  # Area code
        (r"(?:1 )?[2-9][0-9]{2} [0-9]{3} [0-9]{4}", 10, 11),  # North America, Italy
        (r"[2-9][0-9]{2}-[2-9][0-9]{6}", 10, 10),  # North America
        (r"0 [1-9][0-9 ]{1,5}/ ?[0-9][0-9 -]+", 9, 12),  # Germany, in pairs
        (r"08[1-9][0-9]-[0-9]{4}-[0-9]{4,5}", 12, 13),  # Indonesia
        (r"(?:[78][ -])?[0-9]{3}[ -][0-9]{3}([ -])[0-9]{2}\1[0-9]{2}", 10, 11),  # Russia, Turkey
        (r"1[3-9][0-9]([ -])[0-9]{4}\1[0-9]{4}", 11, 11),  # China
        (r"0?[6-9][0-9]{4}[ -][0-9]{5}", 10, 11),  # India
        (r"[1-9]{2} 9?[0-9]{4}[ -][0-9]{4}", 10, 11),  # Brazil, Mexico
        (r"(?:[6-9][0-9]{2} [0-9]{2}|9[1-8] [0-9]{3})(?: [0-9]{2}){2}", 9, 9),  # Spain
        (r"1[38]00 [0-9]{3} [0-9]{3}", 10, 10),  # Australia
    )
]
_YEAR, _DAY = "(?:19|20)[0-9]{2}", "[0-3]?[0-9]"
_SOMETHING_ELSE = re.compile(
    rf"(?:{_DAY}([./-]){_DAY}\1(?:{_YEAR}|[0-9]{{2}})|{_YEAR}([./-]){_DAY}\2{_DAY})(?:$| |-.*\1)"
    rf"|(?:{_DAY} {_DAY} {_YEAR}|{_YEAR} ?[01][0-9] ?[0-3][0-9]|{_YEAR} ?[-/] ?{_YEAR})$"
    r"|[1-9][0-9]*\.[0-9]{1,2}$|[0-9]\.[0-9]+$"  # Amounts
    r"|[1-9][0-9]?(?:[ .][0-9]{3})*[ .]000$|[1-9][0-9]*00 ?- ?[1-9][0-9]*00$"
    r"|[0-9]{1,2}\.[0-9]{2} ?- ?[0-9]{1,2}\.[0-9]{2}$|[0-9]+\.[0-9]\.[0-9.]+$"  # Hours, versions
)
_LABEL_AFTER = re.compile(
    r"(?:[ -]?\(?(?:office|fax|mobile|cell|home|work|phone|tel|landline)"
    r"| is my (?:fax|mobile|cell|phone|landline|number|whatsapp))(?![a-z])",
    re.IGNORECASE,
)
_UNIT_AFTER = re.compile(
    r",[0-9]{1,2}(?![0-9])| ?(?:[%$€£¥₹₽元円원]|"
    r"(?:usd|eur|gbp|chf|jpy|inr|kr|zł|dollars|euros?|pounds|yen|km|kg|bytes|points)(?![a-z]))",
    re.IGNORECASE,
)
_WORD_END = re.compile(r"[0-9](?=[ /])")
_NOT_DIGITS = re.compile(r"[^0-9]+")
_LONGEST = 32


def international(text: str, start: int, end: int, cues: Cues) -> int | None:
    """The end of a number with a country code that begins at `start`, in a run up to `end`."""
    exit_code = _EXIT_CODE.match(text, start, end)
    if not exit_code:
        return None
    plus = exit_code[0].endswith("+")
    ungrouped = text[start : min(end, start + _LONGEST)].isdigit()
    if not plus and "phone" not in cues.near and (cues.label or ungrouped):
        return None
    for stop in _stops(text, start, end):
        number = text[exit_code.end() : stop]
        digits = _NOT_DIGITS.sub("", number.replace("(0)", ""))
        # A number that is mistyped is as personal as one that is right.
        mistyped = plus and stop == end and 10 <= len(digits) <= 13 and " " not in number[-3:]
        if len(digits) >= 8 and (mistyped or _is_possible(digits)):
            amount = _UNIT_AFTER.match(text, stop) or re.fullmatch(r"\d+\.\d\d?", number)
            return None if amount and (len(digits) < 11 or not plus) else _extended(text, stop)
    return None


def north_american(text: str, start: int, end: int, cues: Cues) -> int | None:
    found = _NORTH_AMERICAN.match(text, start, end)
    if (
        not found
        or (cues.label == "reference" and "(" not in found[0])
        or _is_version(found[0], cues)
    ):
        return None
    return _extended(text, found.end())


def national(text: str, start: int, end: int, cues: Cues, regions: tuple[str, ...]) -> int | None:
    """The end of a number without a country code, which must begin the run or follow a value."""
    if cues.label in ("reference", "other", "ssn") or _is_version(text[start : start + 7], cues):
        return None
    for stop in _stops(text, start, end):
        number = text[start:stop]
        count = len(_NOT_DIGITS.sub("", number))
        if count < 7:
            break
        # What follows in the run must be a small number, as in "24 hours", or another phone.
        rest = text[stop : min(end, stop + 6)]
        if rest and (count < 9 or (len(rest) > 3 and "/" not in rest and rest[1] not in "0(")):
            continue
        if (
            (count <= 13 and _is_called_a_phone(text, number, stop, cues))
            or any(form.fullmatch(number) for form, counts in _DISTINCT if count in counts)
            or (regions and any(_is_valid(number, region) for region in regions))
        ):
            something_else = _SOMETHING_ELSE.match(number) or _UNIT_AFTER.match(text, stop)
            return None if something_else else _extended(text, stop)
    return None


def known_regions() -> set[str]:
    from phonenumbers import SUPPORTED_REGIONS

    return SUPPORTED_REGIONS


def _stops(text: str, start: int, end: int) -> Iterator[int]:
    """The places where a number that begins at `start` could end, the furthest first."""
    if end - start <= _LONGEST:
        yield end
    ends = [found.end() for found in _WORD_END.finditer(text, start, min(end, start + _LONGEST))]
    yield from reversed(ends)


def _is_version(number: str, cues: Cues) -> bool:
    """After "update" or "app", only a number with dots, or with no grouping, is one."""
    return cues.label == "version" and ("." in number or number.isdigit())


def _is_called_a_phone(text: str, number: str, stop: int, cues: Cues) -> bool:
    if "phone" in cues.near:
        return True
    extended = _extended(text, stop)
    return bool((extended > stop and len(number) > 9) or _LABEL_AFTER.match(text, extended))


def _extended(text: str, stop: int) -> int:
    extension = EXTENSION.match(text, stop)
    return extension.end() if extension else stop


def _is_possible(digits: str) -> bool:
    """Whether a country has this code, and numbers of this length."""
    for size in (1, 2, 3):
        if lengths := _lengths(int(digits[:size])):
            national = digits[size:]
            return len(national) in lengths or len(national.removeprefix("0")) in lengths
    return False


@cache
def _lengths(country_code: int) -> frozenset[int]:
    from phonenumbers import PhoneMetadata, region_code_for_country_code

    region = region_code_for_country_code(country_code)
    plan = PhoneMetadata.metadata_for_region_or_calling_code(country_code, region)
    lengths = plan.general_desc.possible_length if plan and plan.general_desc else ()
    return frozenset(length for length in lengths if length > 7 or country_code != 1)


def _is_valid(number: str, region: str) -> bool:
    import phonenumbers

    try:
        return phonenumbers.is_valid_number(phonenumbers.parse(number, region))
    except phonenumbers.NumberParseException:
        return False
