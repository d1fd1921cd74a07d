"""Writes Python source. Every value becomes a literal, so that no text can become code."""

import math
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from keyword import iskeyword
from typing import Any

from chatomon.studio.target import Target

_WIDTH = 88
_INDENT = "    "


@dataclass(frozen=True)
class Code:
    """An expression. Its `items` stand between brackets, and can be spread over lines."""

    opening: str
    items: "tuple[tuple[str, Code], ...]" = ()
    closing: str = ""

    def flat(self) -> str:
        items = ", ".join(label + item.flat() for label, item in self.items)
        return self.opening + items + self.closing

    def lines(self, label: str = "", depth: int = 0, end: str = "") -> list[str]:
        """The expression on one line if it fits, and otherwise with one item on each line."""
        margin = _INDENT * depth
        line = margin + label + self.flat() + end
        if len(line) <= _WIDTH or not self.items:
            return [line]
        inner = [text for name, item in self.items for text in item.lines(name, depth + 1, ",")]
        return [margin + label + self.opening, *inner, margin + self.closing + end]


def literal(value: Any) -> Code:
    """The source of a plain value."""
    match value:
        case Code():
            return value
        case str():
            spelled = repr(str(value))
            return Code(spelled if '"' in value else f'"{spelled[1:-1]}"')
        case float() if not math.isfinite(value):
            return Code(f'float("{value}")')
        case None | int() | float():
            return Code(repr(value))
        case Mapping():
            pairs = ((f"{literal(key).flat()}: ", literal(item)) for key, item in value.items())
            return Code("{", tuple(pairs), "}")
        case set() | frozenset():
            return Code("{", _unlabelled(sorted(value, key=repr)), "}") if value else Code("set()")
        case tuple() if len(value) > 1:
            return Code("(", _unlabelled(value), ")")
        case _:
            return Code("[", _unlabelled(value), "]")


def call(function: str, /, *args: Any, **keywords: Any) -> Code:
    """The source of a call with these arguments."""
    named = tuple((f"{name}=", literal(value)) for name, value in keywords.items())
    return Code(f"{function}(", _unlabelled(args) + named, ")")


def _unlabelled(values: Iterable[Any]) -> tuple[tuple[str, Code], ...]:
    return tuple(("", literal(value)) for value in values)


def is_name(name: str) -> bool:
    return all(part.isidentifier() and not iskeyword(part) for part in name.split("."))


def variables_of(module: str) -> Mapping[str, Any]:
    """The globals of a module, if it has been imported."""
    return getattr(sys.modules.get(module), "__dict__", {})


class Names:
    """The imports and variables of a file, each under a name of its own.

    Args:
        home: The module that the source is to be pasted into. No name of its own is taken.
    """

    def __init__(self, *reserved: str, home: str | None = None) -> None:
        self._home, self._at_home = home, variables_of(home or "")
        self._taken = {*reserved, *self._at_home}
        self._imported: dict[tuple[str, str], str] = {}

    def fresh(self, wanted: str) -> str:
        """Reserve an unused identifier that is as close to `wanted` as possible."""
        name = "".join(c if c.isascii() and c.isalnum() else "_" for c in wanted)
        name = name if is_name(name) else f"_{name}"
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def of(self, module: str, name: str) -> str:
        """An expression for a module's attribute."""
        if module == self._home:
            return name
        if not is_name(module):
            return f"{call(self.of('importlib', 'import_module'), module).flat()}.{name}"
        first, dot, rest = name.partition(".")
        if (module, first) not in self._imported:
            is_there = first in self._at_home and (
                self._at_home[first] is getattr(sys.modules.get(module), first, None)
            )
            self._imported[module, first] = first if is_there else self.fresh(first)
        return self._imported[module, first] + dot + rest

    def atom(self, target: Target) -> str:
        return self.of(target.module, target.attribute) + "()" * target.is_function

    def imports(self) -> list[list[str]]:
        """Three blocks of lines: the standard library's, chatomon's and the user's."""
        by_module = defaultdict(list)
        for (module, name), alias in sorted(self._imported.items()):
            by_module[module].append(name if alias == name else f"{name} as {alias}")
        blocks: list[list[str]] = [[], [], []]
        for module, names in by_module.items():
            block = 0 if module in sys.stdlib_module_names else 2
            block = 1 if module.split(".")[0] == "chatomon" else block
            blocks[block].append(f"from {module} import {', '.join(names)}")
        return blocks


def join(*blocks: list[str]) -> str:
    return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"
