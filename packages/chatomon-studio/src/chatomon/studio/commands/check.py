"""`chatomon check`."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from chatomon import Atom
from chatomon.engine.setup import Setup
from chatomon.policy import keys
from chatomon.schemas import Side
from chatomon.settings import settings_of
from chatomon.studio.commands import sentences
from chatomon.studio.commands.terminal import say
from chatomon.studio.target import require_tenant

_SIDES: dict[Side, str] = {
    "input": "Each message from the user",
    "tool_call": "Each call of a tool",
    "tool_result": "Each result of a tool",
    "output": "Each reply",
}


class _Line(NamedTuple):
    label: str
    """The number and name of an orbital, if the line is about one."""
    text: str
    fingerprint: str = ""
    """The text shows no long list whole and no secret one at all, so this tells tenants apart."""


_Sections = dict[str, list[_Line]]
"""Lines by their heading."""


def describe_policy(atom: Atom[Any], tenant: str | None) -> None:
    """Print the base policy and how each tenant differs, or else one tenant's whole policy."""
    require_tenant(atom, tenant)
    engine = atom.guard().engine
    source = f"{atom.policy.path} is valid. " if atom.policy else ""
    if tenant is not None:
        say(f"{source}This is the policy of {atom.name} for the tenant {tenant}.", "bold")
        _print(_sections(atom, engine.tenants[tenant], tenant))
        return
    say(f"{source}This is the {'base ' * bool(atom.tenants)}policy of {atom.name}.", "bold")
    _print(base := _sections(atom, engine, None))
    for name, setup in engine.tenants.items():
        differing = {
            heading: _shortened(lines, base[heading])
            for heading, lines in _sections(atom, setup, name).items()
            if lines != base[heading]
        }
        remark = ", except for this:" if differing else "."
        say(f"\nThe tenant {name} has the base policy{remark}", "bold")
        _print(differing, indent="  ")
    if atom.tenants:
        say("\nAny other tenant gets the base policy. A turn without a tenant is an error.")


def _shortened(lines: list[_Line], base: list[_Line]) -> list[_Line]:
    """A tenant's lines, in which only the orbitals that differ from the base's are spelt out."""
    known = {(line.text, line.fingerprint) for line in base if line.fingerprint}
    return [
        line._replace(text="As in the base policy.")
        if (line.text, line.fingerprint) in known
        else line
        for line in lines
    ]


def _print(sections: _Sections, indent: str = "") -> None:
    lines = []
    for heading, own in sections.items():
        lines += [
            "",
            f"{indent}{heading}:",
            *(f"{indent}  {each.label}{each.text}" for each in own),
        ]
    if lines:
        say("\n".join(lines))


def _sections(atom: Atom[Any], setup: Setup, tenant: str | None) -> _Sections:
    chains = {heading: list(_chain(atom, setup, side, tenant)) for side, heading in _SIDES.items()}
    return {**chains, "In general": [_Line("", text) for text in _options(atom.for_tenant(tenant))]}


def _chain(atom: Atom[Any], setup: Setup, side: Side, tenant: str | None) -> Iterator[_Line]:
    stages = setup.chains[side].stages
    for number, stage in enumerate(stages, start=1):
        if len(stage) > 1:
            yield _Line(f"{number}. ", "These run at once:")
        for check in stage:
            name, mark = check.orbital.name, "   -" if len(stage) > 1 else f"{number}."
            text = sentences.of_check(check, side)
            yield _Line(f"{mark} {name}: ", text, setup.fingerprints[name])
    if not stages:
        yield _Line("", "Nothing is checked.")
    if atom.policy and (off := atom.policy.switched_off(side, tenant)):
        yield _Line("", f"Switched off: {', '.join(off)}.")


def _options(atom: Atom[Any]) -> Iterator[str]:
    for name, declared in settings_of(keys.Options).items():
        value = getattr(atom, name)
        if name in sentences.OPTIONS:
            if sentence := sentences.OPTIONS[name](value):
                yield sentence
        elif value != declared.default:
            yield f"{name} is {json.dumps(declared.describe(value), ensure_ascii=False)}."
