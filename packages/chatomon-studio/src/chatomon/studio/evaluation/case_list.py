"""Lists of cases in the HTML report. Whatever is cut says where in the case file the rest is."""

import json
import re
from collections.abc import Sequence
from html import escape

from chatomon.schemas import Message
from chatomon.scope import TENANT_KEY
from chatomon.studio.evaluation import tables
from chatomon.studio.evaluation.cases import Case
from chatomon.studio.evaluation.run import CaseResult

_SHOWN_AT_ONCE = 5
_MOST_CASES = 500
_MOST_CHARS = 500
_BEFORE_A_MATCH = 150

Entry = tuple[CaseResult, str]
"""A case, with a remark on what became of it."""


def case_list(entries: Sequence[Entry], source: str) -> str:
    """The first cases, more behind a click, and the lines of any that are beyond those."""
    items = [_item(*entry, source) for entry in entries[:_MOST_CASES]]
    first, more = "".join(items[:_SHOWN_AT_ONCE]), items[_SHOWN_AT_ONCE:]
    html = f'<ol class="cases">{first}</ol>'
    if more:
        html += _folded(f"Show {len(more):,} more", f'<ol class="cases">{"".join(more)}</ol>')
    if rest := entries[_MOST_CASES:]:
        lines = ", ".join(str(judged.case.line) for judged, _ in rest)
        label = f"The other {len(rest):,} are on these lines of {escape(source)}"
        html += _folded(label, f"<p>{lines}</p>")
    return html


def miss_remark(miss: CaseResult) -> str:
    """What the orbitals made of a miss: the decision, and the scores that bear on it."""
    passed = miss.fault == "wrongly_allowed"
    scores = [
        f"{finding.orbital} scored {finding.score:g}"
        for finding in miss.findings
        if finding.score is not None and (passed or finding.orbital == miss.by)
    ]
    return " · ".join(scores if passed else [tables.decided(miss), *scores])


def _folded(label: str, content: str) -> str:
    return f'<details class="more"><summary>{label}</summary>{content}</details>'


def _item(judged: CaseResult, remark: str, source: str) -> str:
    case = judged.case
    place = f"line {case.line} of {source}"
    side = " ".join(filter(None, (case.side.replace("_", " "), case.tool)))
    facts = (side if case.side != "input" else "", judged.tenant, remark, case.note)
    about = " · ".join(f"<bdi>{_excerpt(fact, place)}</bdi>" for fact in facts if fact)
    text = _excerpt(
        case.text, place, [*judged.left] or [w for f in judged.findings for w in f.words]
    )
    html = f'<li><span class="line">{case.line}</span><div><p class="text" dir="auto">{text}</p>'
    if judged.edited is not None:
        pieces = [piece for left in judged.left.values() for piece in left.split(" … ")]
        edited = _excerpt(judged.edited, f"the saved run, under line {case.line}", pieces)
        html += f'<p class="text after" dir="auto">{edited}</p>'
    html += f"<p>{about}</p>" if about else ""
    if context := _context(case):
        html += _folded("Context", f'<p class="text">{_excerpt(context, place)}</p>')
    return f"{html}</div></li>\n"


def _context(case: Case) -> str:
    metadata = {key: value for key, value in case.metadata.items() if key != TENANT_KEY}
    lines = [f"metadata: {json.dumps(metadata, ensure_ascii=False)}"] if metadata else []
    for entry in (*case.history, *case.tool_results):
        speaker = entry.role if isinstance(entry, Message) else f"result of {entry.name}"
        lines.append(f"{speaker}: {entry.content}")
    return "\n".join(lines)


def _excerpt(text: str, place: str, marked: Sequence[str] = ()) -> str:
    """The text as markup, with the `marked` values highlighted. A cut keeps the first in view."""
    longest_first = sorted(filter(None, marked), key=len, reverse=True)
    pattern = re.compile(f"({'|'.join(map(_as_word, longest_first))})", re.I) if marked else None
    start, rest = 0, ""
    if len(text) > _MOST_CHARS:
        if pattern and (found := pattern.search(text)):
            start = max(0, min(found.start() - _BEFORE_A_MATCH, len(text) - _MOST_CHARS))
        ellipsis = "…" * (start + _MOST_CHARS < len(text))
        rest = f"{ellipsis} <small>All {len(text):,} characters are in {escape(place)}.</small>"
    shown = "…" * bool(start) + text[start : start + _MOST_CHARS]
    pieces = map(escape, pattern.split(shown) if pattern else [shown])
    return "".join(f"<mark>{p}</mark>" if n % 2 else p for n, p in enumerate(pieces)) + rest


def _as_word(value: str) -> str:
    """A pattern for the value, which does not match inside a longer Latin word."""
    return rf"(?<![a-z]){re.escape(value)}(?![a-z])" if value.isascii() else re.escape(value)
