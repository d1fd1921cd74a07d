"""Parses YAML into a tree whose nodes know their place in the text.

The tree is made from the parser's events. So no tag is ever resolved to a class, and the limits
hold while the text is read, not after it has been expanded.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from chatomon.policy.errors import PolicyError, quoted

MAX_BYTES = 2_000_000
MAX_DEPTH = 20
MAX_VALUES = 1_000_000
"""Of the whole file, with each alias counted as all that it stands for."""
_CHARS_IN_A_VALUE = 100
"""A long text counts as several values."""

_NULLS = ("null", "Null", "NULL", "~")
_MERGE_KEY = "<<"
_ODD_BLANK = re.compile(r"(^ *-?|:)[^\S ]")
_PLAIN_SPACES = "Write plain spaces here, not tabs or other blanks."
_QUOTE_IT = "Put a text in straight quotes if it holds one of : # , [ ] { } or begins with a sign."


@dataclass(slots=True, kw_only=True)
class Node:
    line: int
    column: int
    start: int
    end: int
    """With `start`, the node's slice of the text. It holds no comment that follows the node."""
    is_alias: bool = False
    """Whether the slice holds only `*name`. The node's children then stand elsewhere."""
    size: int = 1
    depth: int = 0


@dataclass(slots=True, kw_only=True)
class Scalar(Node):
    text: str
    is_plain: bool
    """Whether it is written with no quotes, and not as a block."""
    last_line: int

    @property
    def is_empty(self) -> bool:
        return self.is_plain and not self.text

    @property
    def is_null(self) -> bool:
        return self.is_plain and self.text in _NULLS


@dataclass(slots=True, kw_only=True)
class ListNode(Node):
    items: list[Node] = field(default_factory=list)
    is_flow: bool
    """Whether it is written in brackets."""


@dataclass(slots=True, kw_only=True)
class MapNode(Node):
    values: dict[str, Node] = field(default_factory=dict)
    keys: dict[str, Scalar] = field(default_factory=dict)
    merged: set[str] = field(default_factory=set)
    """The keys that come from `<<`, and so stand elsewhere."""
    is_flow: bool


class Unquoted(str):
    """A text that the file has without quotes, and that may therefore be a number or a switch."""


def is_blank(node: Node) -> bool:
    return isinstance(node, Scalar) and (node.is_empty or node.is_null)


def plain(node: Node) -> Any:
    """The node as dicts, lists, texts and `None`."""
    if isinstance(node, MapNode):
        return {key: plain(value) for key, value in node.values.items()}
    if isinstance(node, ListNode):
        return [plain(item) for item in node.items]
    assert isinstance(node, Scalar)
    if is_blank(node):
        return None
    return Unquoted(node.text) if node.is_plain else node.text


def parse(text: str) -> Node:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import MarkedYAMLError
    from ruamel.yaml.reader import ReaderError

    if len(text) > MAX_BYTES:
        raise too_large()
    try:
        return _Composer(YAML(typ="safe", pure=True).parse(text)).document()
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise PolicyError(f"Remove the control character U+{error.character:04X}.", line) from None
    except MarkedYAMLError as error:
        raise _syntax_error(error, text) from None
    except PolicyError:
        raise
    except (OverflowError, ValueError):
        raise PolicyError("An escape that begins with \\U stands for no character.") from None
    except AssertionError:  # This is how the library refuses a version that it does not know.
        raise PolicyError("Remove the %YAML line. A policy file is YAML 1.2.") from None


def too_large() -> PolicyError:
    return PolicyError(f"A policy file can have at most {MAX_BYTES / 1e6:g} MB.")


class _Composer:
    def __init__(self, events: Iterator[Any]) -> None:
        from ruamel.yaml import events as kinds

        self._events, self._kinds = events, kinds
        self._anchors: dict[str, Node | None] = {}
        """`None` while the anchor's own value is being read."""
        self._size = 0

    def document(self) -> Node:
        starts = (event for event in self._events if type(event) is self._kinds.DocumentStartEvent)
        found = None
        for start in starts:
            if is_blank(node := self._node(next(self._events), 0)):
                continue
            if found:
                raise PolicyError(
                    "A second document begins here. Remove the --- or begin the text above it "
                    "with #.",
                    start.start_mark.line + 1,
                )
            found = node
        if found is None:
            raise PolicyError("The file is empty. `chatomon init` writes one to start from.")
        return found

    def _node(self, event: Any, level: int) -> Node:
        mark, kind = event.start_mark, type(event)
        place = {"line": mark.line + 1, "column": mark.column, "start": mark.index}
        place["end"] = event.end_mark.index
        if kind is self._kinds.AliasEvent:
            return self._alias(event.anchor, level, place)
        if event.tag is not None:
            raise PolicyError(
                f"A policy file takes no tags, which begin with !. {_QUOTE_IT}", place["line"]
            )
        if event.anchor:
            self._anchors[event.anchor] = None
        size_before = self._size
        node: Node
        if kind is self._kinds.ScalarEvent:
            last_line = event.end_mark.line + 1
            node = Scalar(
                text=_text_of(event), is_plain=not event.style, last_line=last_line, **place
            )
            self._count(1 + len(node.text) // _CHARS_IN_A_VALUE, level, node.line)
        elif kind is self._kinds.SequenceStartEvent:
            node = ListNode(is_flow=bool(event.flow_style), **place)
            node.items.extend(self._children(node, level))
        else:
            node = MapNode(is_flow=bool(event.flow_style), **place)
            _fill(node, self._children(node, level))
        node.size = self._size - size_before
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _children(self, parent: ListNode | MapNode, level: int) -> Iterator[Node]:
        self._count(1, level, parent.line)
        while not isinstance(event := next(self._events), self._kinds.CollectionEndEvent):
            child = self._node(event, level + 1)
            parent.depth = max(parent.depth, child.depth + 1)
            if child.end > child.start:  # The parser may put an empty value after later comments.
                parent.end = child.end
            yield child
        if parent.is_flow:
            parent.end = max(parent.end, event.end_mark.index)

    def _alias(self, name: str, level: int, place: dict[str, Any]) -> Node:
        if name not in self._anchors:
            problem = f"*{name} refers to &{name}, which does not stand before it. {_QUOTE_IT}"
            raise PolicyError(problem, place["line"])
        if (node := self._anchors[name]) is None:
            raise PolicyError(
                f"*{name} stands inside &{name}, and so refers to itself.", place["line"]
            )
        self._count(node.size, level + node.depth, place["line"])
        if isinstance(node, Scalar):
            place["last_line"] = place["line"] + node.last_line - node.line
        return replace(node, is_alias=True, **place)

    def _count(self, size: int, level: int, line: int) -> None:
        self._size += size
        if level > MAX_DEPTH:
            raise PolicyError(f"Values are nested more than {MAX_DEPTH} deep.", line)
        if self._size > MAX_VALUES:
            raise PolicyError(
                f"With its aliases written out, the file has more than {MAX_VALUES:,} values.", line
            )


def _text_of(event: Any) -> str:
    """JSON writes an emoji as two escapes, which the parser leaves as two halves."""
    text: str = event.value
    try:
        return text.encode("utf-16", "surrogatepass").decode("utf-16") if event.style else text
    except UnicodeDecodeError:
        line = event.start_mark.line + 1
        raise PolicyError("An escape that begins with \\u is half a character.", line) from None


def _fill(node: MapNode, children: Iterator[Node]) -> None:
    sources: list[Node] = []
    for key, value in zip(children, children, strict=True):
        if not isinstance(key, Scalar) or not key.text.strip():
            raise PolicyError(f"A key must be a name. {_QUOTE_IT}", key.line)
        if key.is_plain and key.text != key.text.strip():  # As pasted from a web page.
            raise PolicyError(_PLAIN_SPACES, key.line)
        if key.is_plain and key.text == _MERGE_KEY:
            sources += value.items if isinstance(value, ListNode) else [value]
        elif earlier := node.keys.get(key.text):
            problem = f"{quoted(key.text)} is given twice. It is also on line {earlier.line}."
            raise PolicyError(problem, key.line)
        else:
            if value.start == value.end:
                value.line = key.line
            node.keys[key.text], node.values[key.text] = key, value
    for source in sources:
        if not isinstance(source, MapNode):
            raise PolicyError("<< takes the alias of some settings, such as *usual.", source.line)
        for name, value in source.values.items():
            if name not in node.keys:
                node.keys[name], node.values[name] = source.keys[name], value
                node.merged.add(name)


def _syntax_error(error: Any, text: str) -> PolicyError:
    """The parser's complaint, with its usual cause."""
    mark = error.problem_mark or error.context_mark
    lines = re.split(r"\r\n|\r|\n", text)
    line = min(mark.line + 1, len(lines))
    opened = min(error.context_mark.line + 1, line) if error.context_mark else line
    problem, context = error.problem or "", error.context or ""
    nearby = (opened, max(line - 1, 1), line)
    odd = [number for number in nearby if _ODD_BLANK.search(lines[number - 1])]
    if lines[line - 1].lstrip().startswith("```"):
        advice = "Remove the lines with ```, which are from Markdown."
    elif "'\\t'" in problem:
        advice = _PLAIN_SPACES
    elif odd:
        line, advice = odd[0], _PLAIN_SPACES
    elif "escape" in problem:
        advice = "Put a text with backslashes in 'single quotes'."
    elif "quoted scalar" in context:
        line, advice = opened, "The quote that opens here is not closed."
    elif "flow" in context:
        advice = f"Close the bracket that opens on line {opened}. {_QUOTE_IT}"
    elif "simple key" in context:
        line, advice = opened, "Write key: value, with a space, or begin a comment with #."
    else:
        advice = f"Check the indentation and the colons, here and in the line above. {_QUOTE_IT}"
        if line > 1 and (title := _title(lines[: line - 1])):
            line, advice = title, "Write key: value, with a space, or begin a comment with #."
    return PolicyError(f"This is not valid YAML ({problem}). {advice}", line)


def _title(lines: list[str]) -> int | None:
    """The number of a line of prose at the top, which the parser notices only further down."""
    for number, line in enumerate(lines, start=1):
        if line.strip("\ufeff -") and not line.lstrip("\ufeff ").startswith("#"):
            return None if re.search(r":(\s|$)|[{\[]", line) else number
    return None
