"""Texts with their names and addresses marked."""

import calendar
import random
import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import NamedTuple

from faker import Faker
from faker.providers.geo import Provider as Places
from faker.providers.person.en_US import Provider as People

from training import libraries, line_patterns, public, written

UNSURE = "UNSURE"
"""A stretch that teaches nothing, such as a Twitter handle."""

_LOCALES = {
    "en": "en_US en_US en_US en_GB en_GB en_CA en_AU en_IN en_IE en_NZ",
    "de": "de_DE de_DE de_AT de_CH",
    "pt": "pt_BR pt_PT",
    "es": "es_ES es_MX es_CO",
    "fr": "fr_FR fr_CA",
    **{code[:2]: code for code in ("it_IT", "nl_NL", "pl_PL", "sv_SE", "tr_TR", "ru_RU", "ar_AA")},
    **{code[:2]: code for code in ("hi_IN", "zh_CN", "ja_JP", "ko_KR", "vi_VN", "id_ID")},
}
_LATIN = (
    "en_US en_GB en_IN en_NG en_KE en_PK de_DE pt_BR pt_PT es_ES es_MX fr_FR it_IT nl_NL pl_PL "
    "sv_SE tr_TR cs_CZ da_DK fi_FI hu_HU no_NO hr_HR ro_RO sl_SI et_EE id_ID is_IS"
)
_LOCALES["any"] = f"{_LOCALES['en']} {_LATIN}"
_LOCALES["lines"] = f"{_LOCALES['any']} yo_NG ig_NG ha_NG zu_ZA sw tw_GH vi_VN en_TH uz_UZ"
_LINES = 4500
_LAST_DAY = datetime(2027, 1, 1)
_FILLS = {"en": 36, "any": 26, "de": 22, "pt": 22}
_KINDS = dict.fromkeys(("name", "first", "last", "listed"), "PERSON") | {
    "address": "ADDRESS",
    "street": "ADDRESS",
}
_INTENTS_WITH_NAMES = re.compile(
    "name|text|call|share|meeting|music|song|playlist|calendar|remind|todo|transfer|oos|fact|made"
)


class Marked(NamedTuple):
    text: str
    spans: list[tuple[str, int, int]]
    source: str
    part: public.Part = "train"


def examples(data: Path, wordnet: Path) -> list[Marked]:
    rng = random.Random(0)
    Faker.seed(0)
    real = [*_public(data)]
    us_addresses = [
        row["text"]
        for row in public.read(data, "names/usaddress_train")
        if row["part"] != "held_out"
    ]
    filled = [
        _fill(template, language, us_addresses, rng)
        for language, templates in written.read("names").items()
        if language in _LOCALES
        for template in templates
        for _ in range(_FILLS.get(language, 12))
    ]
    named = [row for row in real if row.spans and row.part == "train"]
    renamed = [_renamed(row, rng) for row in rng.sample(named, 700)]
    bare = [Marked(text, [("ADDRESS", 0, len(text))], "usaddress") for text in us_addresses[::3]]
    lines = [
        _fill(line_patterns.pattern(rng), "lines", us_addresses, rng)._replace(source="lines")
        for _ in range(_LINES)
    ]
    return [*real, *filled, *renamed, *bare, *lines, *_without_names(data, wordnet)]


def _public(data: Path) -> Iterator[Marked]:
    for source in ("restaurant8k", "wnut17", "btc"):
        rows = [r for r in public.read(data, f"names/{source}_train") if r["part"] != "held_out"]
        if source == "restaurant8k":  # Its many rows without a name are much alike.
            rows = [row for number, row in enumerate(rows) if row["spans"] or number % 3 == 0]
        for row in rows:
            spans = [
                ("PERSON" if span["type"] == "PERSON" else UNSURE, span["start"], span["end"])
                for span in row["spans"]
            ]
            yield Marked(row["text"], spans, source, row["part"])


def _without_names(data: Path, wordnet: Path) -> Iterator[Marked]:
    for row in public.read(data, "clinc_train")[::3]:
        if not _INTENTS_WITH_NAMES.search(row["intent"]):
            yield Marked(row["text"], [], "clinc")
    harmless = written.read("harmless")
    for text in (
        *written.read("names")["without"] * 4,
        *harmless["support"],
        *harmless["languages"],
        *written.read("documents")["clean"],
        *libraries.docstrings(80),
        *libraries.code(30),
        *libraries.interface_messages(50),
        *filter(_has_no_name, libraries.wordnet(wordnet, 3000)),
    ):
        yield Marked(text, [], "without names")


def _has_no_name(sentence: str) -> bool:
    return sentence[1:].islower() and re.split(r"\W", sentence)[0] not in People.first_names


@cache
def _faker(locale: str) -> Faker:
    return Faker(locale)


def _fill(template: str, language: str, us_addresses: list[str], rng: random.Random) -> Marked:
    home = _faker(rng.choice(_LOCALES[language].split()))
    text, spans = "", []
    for index, part in enumerate(re.split(r"\{(\w+)\}", template)):
        if index % 2:
            travels = language in ("en", "de", "pt", "es", "fr") and rng.random() < 0.35
            fake = _faker(rng.choice(_LATIN.split())) if travels and part in _KINDS else home
            value = _value(part, fake, rng)
            if part in ("address", "street") and language == "en" and rng.random() < 0.2:
                value = rng.choice(us_addresses)
            if part in _KINDS:
                spans.append((_KINDS[part], len(text), len(text) + len(value)))
            part = value
        text += part
    # In a terse line of small letters, nothing tells a name from any other rare word.
    small = 4 if language == "lines" else 14
    recased = rng.choices([text, text.lower(), text.upper()], [97 - small, small, 3])[0]
    return Marked(recased if len(recased) == len(text) else text, spans, "templates")


def _value(slot: str, fake: Faker, rng: random.Random) -> str:
    return {
        "name": lambda: _name(fake, rng),
        "listed": lambda: _listed_name(fake, rng),
        "first": fake.first_name,
        "last": fake.last_name,
        "address": lambda: fake.address().replace("\n", rng.choice([", ", ", ", " ", "\n"])),
        "street": lambda: fake.street_address().replace("\n", ", "),
        # Faker's companies are mostly lists of surnames, which a reader would take for people.
        "company": lambda: f"{_brand(rng)} {fake.company_suffix()}",
        "product": lambda: rng.choice(written.read("names")["products"]),
        "number": lambda: fake.bothify(rng.choice(["#####", "??-######", "########"])).upper(),
        "money": lambda: rng.choice(["${}", "{} €", "£{}.50", "{} USD"]).format(rng.randrange(900)),
        "date": lambda: fake.date(rng.choice(["%d %B %Y", "%Y-%m-%d", "%d.%m.%Y"]), _LAST_DAY),
        "year": lambda: str(rng.randrange(1850, 2027)),
        "day": lambda: _calendar_word(fake, "DAY_NAMES", calendar.day_name, rng),
        "month": lambda: _calendar_word(fake, "MONTH_NAMES", calendar.month_name[1:], rng),
        "city": fake.city,
        # Many of Faker's cities are made of a person's name. These are real.
        "town": lambda: rng.choice(Places.land_coords)[2],
        "brand": lambda: _brand(rng),
        "country": fake.country,
        "job": fake.job,
        "email": fake.email,
        "phone": fake.phone_number,
    }[slot]().strip()


def _name(fake: Faker, rng: random.Random) -> str:
    first, last = fake.first_name(), fake.last_name()
    if fake.locales[0][:2] in ("zh", "ja", "ko"):
        return last + first
    middle = rng.choices(["", f"{fake.first_name()[0]}. ", f"{fake.first_name()} "], [8, 1, 1])[0]
    return f"{first} {middle}{last}"


def _listed_name(fake: Faker, rng: random.Random) -> str:
    """A name as lists shorten or sort it, or one from East Asia in Latin letters."""
    first, last = fake.first_name(), fake.last_name()
    romanized = _faker(rng.choice(["zh_CN", "ja_JP"])).romanized_name()
    forms = f"{first[0]}. {last}", f"{first} {last[0]}", f"{last.upper()} {first}", romanized
    return rng.choice(forms)


def _calendar_word(fake: Faker, table: str, english: Sequence[str], rng: random.Random) -> str:
    """Faker's own days and months depend on today's date, which no seed fixes."""
    words = getattr(fake.provider("faker.providers.date_time"), table, None)
    return rng.choice(list(words.values() if words else english))


def _brand(rng: random.Random) -> str:
    english = _faker("en_US")
    words = english.word().title(), english.word().title(), english.bs().split()[-1].title()
    return rng.choice([" ", ""]).join(rng.sample(words, 2))


def _renamed(row: Marked, rng: random.Random) -> Marked:
    """A public text with names from other countries in place of its own."""
    fake = _faker(rng.choice(_LATIN.split()))
    text, spans, position = "", [], 0
    for kind, start, end in sorted(row.spans, key=lambda span: span[1]):
        value = row.text[start:end]
        if kind == "PERSON":
            value = _name(fake, rng) if " " in value else fake.first_name()
        text += row.text[position:start]
        spans.append((kind, len(text), len(text) + len(value)))
        text, position = text + value, end
    return Marked(text + row.text[position:], spans, "renamed")
