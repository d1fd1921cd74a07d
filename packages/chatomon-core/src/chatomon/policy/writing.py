"""Writes data as YAML that any reader takes the same way."""

import json
import re
from typing import Any

from chatomon.policy.nodes import Unquoted

_WIDTH = 72
"""The longest list or dict that is written on one line."""
_PLAIN = re.compile(r"[^\W\d][\w.'!?@/()+ -]*(?<! )")
_NUMBER_OR_SWITCH = re.compile(r"-?[0-9.]+|true|false")
_WORDS_OF_YAML = {"true", "false", "null", "yes", "no", "on", "off", "y", "n"}
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")


def scalar_text(value: Any) -> str | None:
    """The text that a scalar with this value has once it is parsed."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, str | None) else json.dumps(value)


class Writer:
    """With `as_json`, all that is written is JSON too. `blocks` lets a text take several lines."""

    def __init__(self, *, as_json: bool, blocks: bool) -> None:
        self._as_json, self._blocks = as_json, blocks

    def inline(self, value: Any) -> str:
        if isinstance(value, dict):
            return "{" + ", ".join(map(self.inline_pair, value.items())) + "}"
        if isinstance(value, list):
            return "[" + ", ".join(map(self.inline, value)) + "]"
        if not isinstance(value, str):
            return scalar_text(value) or "null"
        if isinstance(value, Unquoted) and _NUMBER_OR_SWITCH.fullmatch(value):
            return value
        if _PLAIN.fullmatch(value) and value.lower() not in _WORDS_OF_YAML and not self._as_json:
            return value
        in_quotes = json.dumps(value, ensure_ascii=False)
        return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", in_quotes)

    def inline_pair(self, pair: tuple[str, Any]) -> str:
        return ": ".join(map(self.inline, pair))

    def after_key(self, value: Any) -> tuple[str, list[str]]:
        """What follows a key's colon on its line, and the lines to indent beneath the key."""
        if isinstance(value, str) and self._blocks and _fits_a_block(value):
            return " |" if value.endswith("\n") else " |-", value.splitlines()
        line = self.inline(value)
        if isinstance(value, dict) and (len(line) > _WIDTH or dict in map(type, value.values())):
            return "", [each for pair in value.items() for each in self.pair(*pair)]
        if isinstance(value, list) and len(line) > _WIDTH:
            return "", [f"- {self.inline(item)}" for item in value]
        return f" {line}", []

    def pair(self, key: str, value: Any) -> list[str]:
        rest, lines = self.after_key(value)
        return [f"{self.inline(key)}:{rest}", *indented(lines, 2)]


def indented(lines: list[str], by: int) -> list[str]:
    return [line and " " * by + line for line in lines]


def _fits_a_block(text: str) -> bool:
    is_printable = text.replace("\n", "").isprintable()
    return "\n" in text and is_printable and text.removesuffix("\n") == text.strip()
