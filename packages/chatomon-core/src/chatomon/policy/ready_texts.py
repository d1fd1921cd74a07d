"""Lets a file name a judge's ready instructions, which code would import."""

import re
from typing import Any

from chatomon.orbitals import policies
from chatomon.settings import Setting

_SCOPE = re.compile(r"scope\((.+)\)", re.DOTALL)


def filled_in(declared: Setting, value: Any) -> Any:
    """The value of a setting. For a judge's, each name of ready instructions becomes their text."""
    from chatomon.orbitals.judge import JudgeOrbital

    if declared.owner is not JudgeOrbital or declared.name not in ("instructions", "policies"):
        return value
    return _text(value) if isinstance(value, str) else {k: _text(v) for k, v in value.items()}


def _text(written: str) -> str:
    name = written.strip()
    if found := _SCOPE.fullmatch(name):
        return policies.scope(found[1].strip("\"'"))
    ready: dict[str, str] = {key: text for key, text in vars(policies).items() if key.isupper()}
    return ready.get(name.upper(), written)
