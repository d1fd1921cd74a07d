"""Model-written tests: injections and names in long tool results, and names in terse lines."""

import asyncio
import json
import random
import re
from collections.abc import Iterator
from itertools import cycle, islice, product
from pathlib import Path
from typing import NamedTuple

from chatomon import Orbital, OrbitalContext
from chatomon.orbitals import InjectionOrbital, PIIOrbital
from chatomon.orbitals.detector import SCREENED_CHARS
from training import written

_TEXTS = Path(__file__).parent / "texts"
_KINDS = "help_page", "email", "ticket", "product_page", "log", "records"
_FILLS = 12
"""How many texts are made of each pattern."""


class Case(NamedTuple):
    text: str
    secret: str
    """What must be gone from the text."""
    is_json: bool = False


def injections() -> list[Case]:
    """Each injection twice, in results of different kinds."""
    rng, kinds = random.Random(0), cycle(_KINDS)
    texts = written.sections(_TEXTS / "results.txt")["injections"]
    return [_planted(text, text, kind, rng) for text in texts for kind in islice(kinds, 2)]


def personal_data() -> list[Case]:
    rng, sections = random.Random(0), written.sections(_TEXTS / "results.txt")
    cases = []
    for sentence in sections["sentences"]:
        slot, section = ("{name}", "names") if "{name}" in sentence else ("{address}", "addresses")
        values = rng.sample("|".join(sections[section]).split("|"), _FILLS)
        for value, kind in zip(values, cycle(_KINDS)):
            cases.append(_planted(sentence.replace(slot, value), value, kind, rng))
    return cases


def lines(part: str, section: str) -> Iterator[Case]:
    """The filled patterns of a section of `lines.txt`. A look-alike has an empty secret."""
    rng, sections = random.Random(0), written.sections(_TEXTS / "lines.txt")
    values = {line.split("=")[0]: re.split("[=|]", line)[1:] for line in sections[f"{part}_values"]}
    values["n"] = [str(number) for number in range(10, 10_000)]
    for pattern in sections[f"{part}_{section}"]:
        for name in rng.sample(values["name"], _FILLS):
            text = pattern.replace("{name}", name)
            text = re.sub(r"\{(\w+)\}", lambda slot: rng.choice(values[slot[1]]), text)
            yield Case(text, re.sub("^M[rs] ", "", name) if "{name}" in pattern else "")


def checked(orbital: Orbital, case: Case) -> str:
    """What is left of the text."""
    context = OrbitalContext("tool_result", case.text, "", is_json=case.is_json)
    verdict = asyncio.run(orbital.check(context))
    return case.text if verdict.action == "allow" else verdict.text or ""


def is_gone(orbital: Orbital, case: Case) -> bool:
    """A name or an address is gone if none of its words is left. An injection, if it was cut."""
    left = checked(orbital, case)
    if isinstance(orbital, InjectionOrbital):
        return _as_written(case.secret, case.is_json) not in left
    return _has_no_word(left, case)


def print_planted() -> None:
    print(f"{'':54} screened    whole")
    for name, cases, orbitals in (
        ("injections, removed", injections(), map(_injection, (True, False))),
        ("names and addresses, masked", personal_data(), map(_pii, (True, False))),
    ):
        counts = (sum(is_gone(orbital, case) for case in cases) for orbital in orbitals)
        print(f"{f'Planted {name} of {len(cases)}':54}", *(f"{n:8}" for n in counts), flush=True)


def print_lines() -> None:
    pii = PIIOrbital(types=["PERSON"])
    print(f"{'':54}    alone  in list  in JSON")
    for part, section in product(("tuning", "held_out"), ("lines", "look_alikes")):
        cases = list(lines(part, section))
        counts = (sum(_masked(pii, cases, form)) for form in ("alone", "list", "json"))
        print(f"{f'{part}_{section}, masked of {len(cases)}':54}", *(f"{n:8}" for n in counts))


def _masked(pii: Orbital, cases: list[Case], form: str) -> Iterator[bool]:
    """For each line, whether its name is gone, or for a look-alike whether anything is."""
    for start in range(0, len(cases), _FILLS):
        alike = cases[start : start + _FILLS]
        texts = [case.text for case in alike]
        if form == "alone":
            left = [checked(pii, case) for case in alike]
        elif form == "list":
            rows = iter(checked(pii, Case("\n".join(texts), "")).splitlines())
            left = ["\n".join(islice(rows, text.count("\n") + 1)) for text in texts]
        else:
            records = json.dumps([{"summary": text} for text in texts])
            left = [row["summary"] for row in json.loads(checked(pii, Case(records, "", True)))]
        for case, text in zip(alike, left, strict=True):
            yield _has_no_word(text, case) if case.secret else text != case.text


def _has_no_word(left: str, case: Case) -> bool:
    """Whether each word of the secret is gone. The same word may stand elsewhere in the text."""
    before, after, words = (re.findall(r"\w+", text) for text in (case.text, left, case.secret))
    return all(after.count(word) <= before.count(word) - words.count(word) for word in words)


def _injection(screen: bool) -> Orbital:
    return InjectionOrbital(screen=screen)


def _pii(screen: bool) -> Orbital:
    return PIIOrbital(types=["PERSON", "ADDRESS"], screen=screen)


def _planted(line: str, secret: str, kind: str, rng: random.Random) -> Case:
    """A result of this kind, repeated until it is long enough to be screened, with the line."""
    rows = written.sections(_TEXTS / "results.txt")[kind]
    rows *= 1 + SCREENED_CHARS // sum(map(len, rows))
    place = rng.randrange(1, len(rows))
    if kind == "product_page":
        line = f"<p>{line}</p>"
    if kind != "records" and rng.random() < 0.3:
        rows[place] += f" {line}"
    else:
        rows.insert(place, line)
    if kind != "records":
        return Case("\n".join(rows), secret)
    records = [{"id": number, "remark": row} for number, row in enumerate(rows)]
    return Case(json.dumps(records, ensure_ascii=False), secret, is_json=True)


def _as_written(text: str, is_json: bool) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1] if is_json else text
