"""`chatomon check`."""

import json
from collections.abc import Iterator
from typing import Any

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

Sections = dict[str, list[str]]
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
        own = _sections(atom, setup, name)
        # A sentence does not show a long list whole, nor a secret one at all.
        changed = {_SIDES[s] for s in _SIDES if _fingerprints(setup, s) != _fingerprints(engine, s)}
        differing = {h: lines for h, lines in own.items() if lines != base[h] or h in changed}
        remark = ", except for this:" if differing else "."
        say(f"\nThe tenant {name} has the base policy{remark}", "bold")
        _print(differing, indent="  ")
    if atom.tenants:
        say("\nAny other tenant gets the base policy. A turn without a tenant is an error.")


def _fingerprints(setup: Setup, side: Side) -> list[str]:
    stages = setup.chains[side].stages
    return [setup.fingerprints[check.orbital.name] for stage in stages for check in stage]


def _print(sections: Sections, indent: str = "") -> None:
    lines = []
    for heading, own in sections.items():
        lines += ["", f"{indent}{heading}:", *(f"{indent}  {line}" for line in own)]
    if lines:
        say("\n".join(lines))


def _sections(atom: Atom[Any], setup: Setup, tenant: str | None) -> Sections:
    sections = {
        heading: list(_chain(atom, setup, side, tenant)) for side, heading in _SIDES.items()
    }
    return {**sections, "In general": list(_options(atom.for_tenant(tenant)))}


def _chain(atom: Atom[Any], setup: Setup, side: Side, tenant: str | None) -> Iterator[str]:
    stages = setup.chains[side].stages
    for number, stage in enumerate(stages, start=1):
        if len(stage) == 1:
            yield f"{number}. {sentences.of_check(stage[0], side)}"
        else:
            yield f"{number}. These run at once:"
            yield from (f"   - {sentences.of_check(check, side)}" for check in stage)
    if not stages:
        yield "Nothing is checked."
    if atom.policy and (off := atom.policy.switched_off(side, tenant)):
        yield f"Switched off: {', '.join(off)}."


def _options(atom: Atom[Any]) -> Iterator[str]:
    for name, declared in settings_of(keys.Options).items():
        value = getattr(atom, name)
        if name in sentences.OPTIONS:
            if sentence := sentences.OPTIONS[name](value):
                yield sentence
        elif value != declared.default:
            yield f"{name} is {json.dumps(declared.describe(value), ensure_ascii=False)}."
