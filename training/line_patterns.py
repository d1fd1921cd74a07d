"""Patterns for terse lines, such as list rows, subjects and calendar entries.

Such a line has no grammar that points to a name. So the parts in `texts/lines.txt` are joined in
many orders, and the place of a name is as often taken by something that is no name.
"""

import random
import re
from functools import cache

from training import written

_PEOPLE = {"{name}": 14, "{first}": 3, "{listed}": 3, "Mr {last}": 0.5, "Mrs. {last}": 0.5}
_LOOK_ALIKES = {
    "{town}": 4,
    "{firm}": 2,
    "{brand} {trade}": 2,
    "{team}": 2,
    "{product}": 1,
    "{brand} {edition}": 1,
    "{thing}": 1,
}
_JOINTS = (
    *(" - ", ": ", ", ") * 3,
    *(" ", " ", " / ", " | ", " – ", " — ", "; ", " · ", " -> ", " => ", " :: ", "/", "-"),
)
_CODES = "{}", "{}", "{}", "#{}", "#{}", "no. {}", "INV-{}", "A{}", "CS-{}", "2025/{}"
_SLOT = re.compile(r"\{(\w+)\}")


def pattern(rng: random.Random) -> str:
    """A line, or now and then a list of like lines, with the slots of `names.txt` left open."""
    layout = _layout(rng)
    return "\n".join(_with_words(layout, rng) for _ in range(rng.choices([1, 3], [14, 1])[0]))


def _layout(rng: random.Random) -> str:
    parts = written.read("lines")
    fields = rng.sample(parts["fields"], rng.choices([0, 1, 2, 3], [1, 8, 7, 2])[0])
    fields.insert(rng.randint(0, len(fields)), rng.choice(parts["phrases"]))
    if rng.random() < 0.06:
        fields.insert(rng.randint(1, len(fields)), rng.choice(["{street}", "{address}"]))
    line, joint = fields[0], rng.choice(_JOINTS)
    for field in fields[1:]:
        joint = rng.choice([joint, rng.choice(_JOINTS)])
        line += rng.choices([joint + field, f" ({field})", f" [{field}]"], [16, 3, 1])[0]
    return f"{{opening}} {line}" if rng.random() < 0.25 else line


def _with_words(text: str, rng: random.Random) -> str:
    def words(slot: re.Match[str]) -> str:
        if slot[1] == "who":
            choices = _PEOPLE if rng.random() < 0.55 else _LOOK_ALIKES
            return _with_words(rng.choices([*choices], [*choices.values()])[0], rng)
        if slot[1] == "thing":
            thing = _with_words(rng.choice(["{things}", "{colour} {things}"]), rng)
            return rng.choices([thing, thing.capitalize(), thing.title()], [6, 1, 2])[0]
        if slot[1] == "code":
            return rng.choice(_CODES).format(rng.randrange(10 ** rng.randint(2, 6)))
        if slot[1] not in written.read("lines"):
            return slot[0]
        value = rng.choice(_values(slot[1]))
        return (
            value.lower() if slot[1] == "topic" and slot.start() and rng.random() < 0.4 else value
        )

    return _SLOT.sub(words, text)


@cache
def _values(section: str) -> list[str]:
    return ";".join(written.read("lines")[section]).split(";")
