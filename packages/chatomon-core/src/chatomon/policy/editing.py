"""Changes a file's text to hold other data, and touches only what differs.

A library that loads and dumps YAML would lay the whole file out anew. Here the wanted data is
compared with the tree, and each difference replaces a slice of the text.
"""

import re
from collections.abc import Iterable
from itertools import pairwise, zip_longest
from typing import Any, NamedTuple

from chatomon.policy import nodes
from chatomon.policy.errors import PolicyError
from chatomon.policy.nodes import ListNode, MapNode, Node, Scalar
from chatomon.policy.writing import Writer, indented, scalar_text

_LINE_END = re.compile(r"\r|\n|\Z")
_COMMENT = re.compile(r"\s+#.*")
_BEFORE_BLOCK_ITEM, _BEFORE_FLOW_ITEM = re.compile(r" *- +"), re.compile(" *")
_COMMA = re.compile(" *,")


class _Edit(NamedTuple):
    start: int
    end: int
    text: str


def rewrite(text: str, root: Node, wanted: Any) -> tuple[str, Node]:
    """The text that holds the `wanted` data, and its tree."""
    assert isinstance(root, MapNode)
    for blocks in (True, False):  # A block of text would swallow an indented comment beneath it.
        edited = _Editor(text, Writer(as_json=root.is_flow, blocks=blocks)).document(root, wanted)
        if _holds(tree := nodes.parse(edited), wanted):
            return edited, tree
    raise PolicyError(
        "This change would also change another place, which shares the value through an alias "
        "(& and *). Make the change in the file itself."
    )


def _holds(node: Node, wanted: Any) -> bool:
    if isinstance(node, MapNode):
        same_keys = isinstance(wanted, dict) and node.values.keys() == wanted.keys()
        return same_keys and all(_holds(each, wanted[key]) for key, each in node.values.items())
    if isinstance(node, ListNode):
        same_length = isinstance(wanted, list) and len(node.items) == len(wanted)
        return same_length and all(map(_holds, node.items, wanted))
    if wanted == {}:
        return nodes.is_blank(node)
    return not isinstance(wanted, dict | list) and nodes.plain(node) == scalar_text(wanted)


class _Editor:
    """A method that gives edits gives `None` if the node must be written anew as a whole."""

    def __init__(self, text: str, writer: Writer) -> None:
        self._text, self._writer = text, writer
        self._newline = "\r\n" if "\r\n" in text else "\r" if "\r" in text else "\n"

    def document(self, root: MapNode, wanted: Any) -> str:
        edits = self._within(root, wanted)
        return self._slice(
            0, len(self._text), [self._anew(root, wanted)] if edits is None else edits
        )

    def _within(self, node: Node, wanted: Any) -> list[_Edit] | None:
        if _holds(node, wanted):
            return []
        if node.is_alias or not wanted:
            return None
        if isinstance(node, MapNode) and isinstance(wanted, dict):
            if node.merged - wanted.keys():
                return None
            return self._flow_map(node, wanted) if node.is_flow else self._block_map(node, wanted)
        if isinstance(node, ListNode) and isinstance(wanted, list):
            return self._list(node, wanted)
        return None

    def _inline(self, node: Node, wanted: Any) -> list[_Edit]:
        edits = self._within(node, wanted)
        return [self._anew(node, wanted)] if edits is None else edits

    def _anew(self, node: Node, wanted: Any) -> _Edit:
        return _Edit(node.start, self._end(node), self._writer.inline(wanted))

    def _block_map(self, node: MapNode, wanted: dict[str, Any]) -> list[_Edit] | None:
        edits = []
        for key, value in _own_pairs(node):
            if key.text in wanted:
                within = self._within(value, wanted[key.text])
                edits += [self._value(key, value, wanted[key.text])] if within is None else within
            elif self._text[(start := self._line_start(key.start)) : key.start].strip():
                return None  # The key shares its line with the hyphen of a list.
            else:
                edits.append(_Edit(start, self._next_line(max(key.end, self._end(value))), ""))
        lines = [line for pair in _added(node, wanted) for line in self._writer.pair(*pair)]
        if lines:
            column = next(iter(node.keys.values())).column
            at = self._next_line(self._end(node))
            added = "".join(line + self._newline for line in indented(lines, column))
            has_break = self._text[at - 1] in "\r\n"
            edits.append(_Edit(at, at, added if has_break else self._newline + added))
        return edits

    def _value(self, key: Scalar, old: Node, wanted: Any) -> _Edit:
        """Replaces a value in a block. The comment on its line stays."""
        rest, lines = self._writer.after_key(wanted)
        colon, end = self._text.index(":", key.end) + 1, self._end(old)
        if old.start == old.end:
            end, comment = colon, self._text[colon : self._line_end(colon)]
        elif self._is_block(old):
            found = _COMMENT.search(self._text, colon, self._line_end(colon))
            comment = found[0] if found else ""
        elif not lines:
            return self._anew(old, wanted)
        else:
            comment = self._text[end : self._line_end(end)]
        written = self._newline.join([rest + comment, *indented(lines, key.column + 2)])
        return _Edit(colon, self._line_end(end), written)

    def _flow_map(self, node: MapNode, wanted: dict[str, Any]) -> list[_Edit] | None:
        pairs = _own_pairs(node)
        if not pairs or node.merged or not self._text.startswith("}", node.end - 1):
            return None
        spans = [(key.start, max(key.end, self._end(value))) for key, value in pairs]
        pieces = [
            self._writer.inline_pair((key.text, wanted[key.text]))
            if value.start == value.end and wanted[key.text] is not None
            else self._slice(*span, self._inline(value, wanted[key.text]))
            for (key, value), span in zip(pairs, spans, strict=True)
            if key.text in wanted
        ]
        return self._between_commas(
            spans, [*pieces, *map(self._writer.inline_pair, _added(node, wanted))]
        )

    def _list(self, node: ListNode, wanted: list[Any]) -> list[_Edit] | None:
        items = [item for item in node.items if item.start < item.end]
        if not items:
            return None
        matched = _matched(items, wanted)
        before = _BEFORE_FLOW_ITEM if node.is_flow else _BEFORE_BLOCK_ITEM
        on_own_lines = all(
            before.fullmatch(self._text, self._line_start(item.start), item.start) for item in items
        )
        if on_own_lines and not (node.is_flow and node.end <= self._line_end(items[-1].end)):
            return self._on_lines(items, matched, node.is_flow)
        if not node.is_flow:
            return None
        pieces = [
            self._slice(item.start, item.end, self._inline(item, value))
            if item
            else self._writer.inline(value)
            for item, value in matched
        ]
        return self._between_commas([(item.start, item.end) for item in items], pieces)

    def _between_commas(self, spans: list[tuple[int, int]], pieces: list[str]) -> list[_Edit]:
        """Puts the pieces in the place of the spans, with the commas and line breaks between."""
        commas = [self._text[one[1] : other[0]] for one, other in pairwise(spans)]
        while len(commas) >= len(pieces):
            commas.remove(min(commas, key=lambda comma: "#" in comma))
        commas += [", "] * (len(pieces) - 1 - len(commas))
        written = "".join(map("".join, zip(pieces, [*commas, ""], strict=True)))
        return [_Edit(spans[0][0], spans[-1][1], written)]

    def _on_lines(
        self, items: list[Node], matched: list[tuple[Node | None, Any]], is_flow: bool
    ) -> list[_Edit]:
        """Each item moves with the comments above and beside it. Empty lines stay in place."""
        spans = {
            id(item): (self._comments_above(item), self._line_end(self._end(item)))
            for item in items
        }
        prefix = self._text[self._line_start(items[0].start) : items[0].start]
        pieces = []
        for number, (item, value) in enumerate(matched, start=1):
            comma = "," if is_flow and number < len(matched) else ""
            if item is None:
                pieces.append(prefix + self._writer.inline(value) + comma)
                continue
            own_comma = _COMMA.match(self._text, item.end) if is_flow else None
            edits = self._inline(item, value)
            if is_flow:
                edits.append(_Edit(item.end, own_comma.end() if own_comma else item.end, comma))
            start, end = spans[id(item)]
            if any(edit.end > end for edit in edits):  # A key was added or removed at the end.
                end = self._next_line(end)
            pieces.append(self._slice(start, end, edits).rstrip("\r\n"))
        places = list(spans.values())
        gaps = [self._text[one[1] : other[0]] for one, other in pairwise(places)]
        while len(gaps) >= len(pieces):
            gaps.remove(min(gaps, key=lambda gap: ("#" in gap, len(gap))))
        joined = zip_longest(pieces[:-1], gaps, fillvalue=self._newline)
        return [_Edit(places[0][0], places[-1][1], "".join(map("".join, joined)) + pieces[-1])]

    def _slice(self, start: int, end: int, edits: Iterable[_Edit]) -> str:
        parts: list[str] = []
        for edit in sorted(edits, key=lambda edit: edit[:2]):
            parts += self._text[start : edit.start], edit.text
            start = edit.end
        return "".join(parts) + self._text[start:end]

    def _is_block(self, node: Node) -> bool:
        if isinstance(node, ListNode | MapNode):
            return not (node.is_flow or node.is_alias)
        return self._text[node.start] in "|>"

    def _end(self, node: Node) -> int:
        """A block of text ends after its line breaks, but its last line ends before them."""
        end = node.end
        while end > node.start and self._text[end - 1] in " \r\n":
            end -= 1
        return end

    def _comments_above(self, node: Node) -> int:
        start = self._line_start(node.start)
        while start:
            above = self._line_start(start - len(self._newline))
            if not self._text[above:start].lstrip(" ").startswith("#"):
                break
            start = above
        return start

    def _line_start(self, index: int) -> int:
        start = self._text.rfind(self._newline[-1], 0, index) + 1
        return start or int(self._text.startswith("\ufeff"))

    def _line_end(self, index: int) -> int:
        found = _LINE_END.search(self._text, index)
        assert found
        return found.start()

    def _next_line(self, index: int) -> int:
        end = self._line_end(index)
        return min(end + (2 if self._text.startswith("\r\n", end) else 1), len(self._text))


def _own_pairs(node: MapNode) -> list[tuple[Scalar, Node]]:
    return [(node.keys[key], each) for key, each in node.values.items() if key not in node.merged]


def _added(node: MapNode, wanted: dict[str, Any]) -> list[tuple[str, Any]]:
    """New keys, and those whose value from `<<` is to be overridden."""
    return [
        (key, value)
        for key, value in wanted.items()
        if key not in node.values or (key in node.merged and not _holds(node.values[key], value))
    ]


def _matched(items: list[Node], wanted: list[Any]) -> list[tuple[Node | None, Any]]:
    """Each wanted item, with the node that stands for the same word, orbital or group, if any."""
    by_name: dict[Any, list[Node]] = {}
    for item in items:
        by_name.setdefault(_name(nodes.plain(item)), []).append(item)
    found = (by_name.get(_name(value)) for value in wanted)
    return [(same.pop(0) if same else None, v) for same, v in zip(found, wanted, strict=True)]


def _name(item: Any) -> Any:
    """What an item is known by, whatever its switches, and in whatever order its members are."""
    if isinstance(item, list):
        return frozenset(map(_name, item))
    if not isinstance(item, dict):
        return scalar_text(item)
    members = next((value for value in item.values() if isinstance(value, list)), None)
    return next(iter(item), None) if members is None else _name(members)
