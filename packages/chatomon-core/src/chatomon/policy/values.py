"""Gives a node the type that a setting's JSON Schema asks for."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from chatomon.policy.errors import PolicyError, nearest, quoted
from chatomon.policy.nodes import ListNode, MapNode, Node, Scalar, is_blank

Schema = Mapping[str, Any]

_INTEGER = re.compile(r"[-+]?[0-9]{1,18}")
_NUMBER = re.compile(r"[-+]?([0-9]{1,18}(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")
_BOOLEANS = {"true": True, "false": False}
MEANT_AS = {True: ("true", "yes", "y", "on", "1"), False: ("false", "no", "n", "off", "0")}
"""What people write for true and for false."""
_CURLY_QUOTES = tuple("“”„‘’«»")
_OTHER_SEPARATOR = re.compile("[;；，、]")
_SEVERAL_IN_ONE = re.compile(r"[,;；，、\n]|^[-–•*]")


def convert(node: Node, schema: Schema, name: str) -> Any:
    """The node's value. Bounds are left to the setting. `name` is for messages."""
    schema = _branch(node, schema)
    if "enum" in schema and all(isinstance(each, str) for each in schema["enum"]):
        return choice(node, schema["enum"], name)
    match schema.get("type"):
        case "array":
            return [convert(item, schema.get("items", {}), name) for item in items(node, name)]
        case "object":
            return _dict(as_map(node, name), schema, name)
        case "string":
            return text(node, name)
        case "boolean":
            return _boolean(text(node, name), name, node.line)
        case "integer" | "number" as kind:
            return _number(text(node, name), kind, name, node.line)
    return _untyped(node, name)


def text(node: Node, name: str) -> str:
    if not isinstance(node, Scalar):
        raise PolicyError(
            f"{name} needs a single value here. Put a text in straight quotes if it has a colon "
            "or begins with a bracket.",
            node.line,
        )
    if node.is_empty:
        raise PolicyError(
            f"{name} has no value. A text that begins with # needs quotes.", node.line
        )
    if node.is_plain and node.text.startswith(_CURLY_QUOTES) and node.text.endswith(_CURLY_QUOTES):
        raise PolicyError(
            f'{name} is in curly quotes, which would be a part of the text. Use straight ones: ".',
            node.line,
        )
    return node.text


def items(node: Node, name: str) -> list[Node]:
    """A list's items, without empty rows. A single value stands for a list of one."""
    if isinstance(node, ListNode):
        found = [item for item in node.items if not (isinstance(item, Scalar) and item.is_empty)]
        for item in found:
            if isinstance(item, Scalar) and item.is_plain:
                if item.last_line > item.line and " -" in item.text:
                    raise PolicyError(f"Indent all the hyphens of {name} alike.", item.last_line)
                if node.is_flow and _OTHER_SEPARATOR.search(item.text):
                    problem = (
                        f"Put plain commas between the items of {name}, or the item in quotes."
                    )
                    raise PolicyError(problem, item.line)
        return found
    if isinstance(node, Scalar):
        if node.is_empty:
            raise PolicyError(f"{name} has no value. For an empty list, write [].", node.line)
        is_folded = node.last_line > node.line
        if is_folded or (node.is_plain and _SEVERAL_IN_ONE.search(node.text)):
            raise PolicyError(
                f"{name} is a list. Write [one, two], or begin each item's line with a hyphen and "
                "a space. If this is one item, put it in quotes on one line.",
                node.line,
            )
    return [node]


def as_map(node: Node, name: str) -> MapNode:
    """A key with nothing under it counts as having no settings."""
    if isinstance(node, MapNode):
        return node
    if is_blank(node):
        return MapNode(line=node.line, column=0, start=node.start, end=node.end, is_flow=True)
    raise PolicyError(
        f"{name} takes lines of `key: value`, with a space after the colon and no hyphen before "
        "the key.",
        node.line,
    )


def fields(node: MapNode, known: Collection[str], name: str) -> dict[str, Node]:
    """The values by their keys, each of which must be known. Letter case does not matter."""
    found: dict[str, Node] = {}
    for written, value in node.values.items():
        line = node.keys[written].line
        if (key := spelling(written, known)) is None:
            advice = nearest(written, known)
            if node.is_flow and isinstance(value, Scalar) and value.is_empty:
                advice = (
                    "Within { }, a comma ends a value: put a text with a comma in quotes, write "
                    "a number with a point, and put a space after each colon."
                )
            raise PolicyError(f"{name} has no key {quoted(written)}. {advice}", line)
        if key in found:
            raise PolicyError(f"{key!r} is given twice.", line)
        found[key] = value
    return found


def choice(node: Node, choices: Collection[str], name: str) -> str:
    written = text(node, name)
    if (found := spelling(written, choices)) is None:
        problem = f"{name} cannot be {quoted(written)}. {nearest(written, choices)}"
        raise PolicyError(problem, node.line)
    return found


def spelling(written: str, known: Collection[str]) -> str | None:
    """The known name that differs at most in case, or by a hyphen or space for an underscore."""
    if written in known:
        return written
    folded = re.sub("[- ]", "_", written.strip()).casefold()
    return next((name for name in known if name.casefold() == folded), None)


def _branch(node: Node, schema: Schema) -> Schema:
    """Of a union's members, the one that has the node's shape."""
    members = [each for each in schema.get("anyOf", ()) if each.get("type") != "null"]
    shape = {ListNode: "array", MapNode: "object"}.get(type(node))
    fitting = [each for each in members if each.get("type") == shape] or members
    if shape is None and len(members) > 1:
        return {}
    return fitting[0] if fitting else schema


def _dict(node: MapNode, schema: Schema, name: str) -> dict[str, Any]:
    known = schema.get("propertyNames", {}).get("enum")
    others = schema.get("additionalProperties")
    return {
        key: convert(
            value,
            schema.get("properties", {}).get(key, others if isinstance(others, dict) else {}),
            f"{name}.{key}",
        )
        for key, value in (fields(node, known, name) if known else node.values).items()
    }


def _boolean(written: str, name: str, line: int) -> bool:
    if (word := written.lower()) in _BOOLEANS:
        return _BOOLEANS[word]
    meant = next((words[0] for words in MEANT_AS.values() if word in words), None)
    advice = f" Did you mean {meant}?" if meant else ""
    raise PolicyError(f"{name} must be true or false, not {quoted(written)}.{advice}", line)


def _number(written: str, kind: str, name: str, line: int) -> float:
    if _INTEGER.fullmatch(written):
        return int(written)
    if kind == "number" and _NUMBER.fullmatch(written):
        return float(written)
    wanted = "a number such as 0.5" if kind == "number" else "a whole number such as 2000"
    raise PolicyError(f"{name} must be {wanted}, not {quoted(written)}.", line)


def _untyped(node: Node, name: str) -> Any:
    """For a setting whose schema names no one type, the types of YAML 1.2."""
    if isinstance(node, MapNode):
        return {key: _untyped(value, name) for key, value in node.values.items()}
    if isinstance(node, ListNode):
        return [_untyped(item, name) for item in node.items]
    assert isinstance(node, Scalar)
    if is_blank(node):
        return None
    if node.is_plain and _NUMBER.fullmatch(node.text):
        return _number(node.text, "number", name, node.line)
    return _BOOLEANS.get(node.text.lower(), node.text) if node.is_plain else node.text
