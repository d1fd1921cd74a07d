"""A case, and how one is read from a row of a case file."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

from chatomon import _payload
from chatomon.errors import ChatomonError
from chatomon.schemas import SIDES, Message, Side, ToolResult
from chatomon.schemas.frozen import EMPTY
from chatomon.scope import TENANT_KEY
from chatomon.studio.evaluation import fields, masks, rows
from chatomon.studio.evaluation.rows import MAX_BYTES, BadLine, BadValue, keyword

Label = Literal["allow", "block", "mask"]

_LABELS: tuple[Label, ...] = get_args(Label)
_FIELDS = (*rows.REQUIRED, "side", "tool", "gone", "metadata", "history", "tool_results")
_FOR_PEOPLE = ("id", "note")
_METADATA_PREFIX = "metadata."


class CaseFileError(ChatomonError):
    """The message names the file, the line and what is wrong there."""


@dataclass(frozen=True, slots=True)
class Case:
    """A text, what is known of its turn, and what the chain of its side should do with it."""

    line: int
    text: str
    expected: Label
    side: Side = "input"
    tool: str | None = None
    """On the tool sides, the tool's name. The text of a call is the JSON of its arguments."""
    gone: tuple[str, ...] = ()
    """For `mask`, the values that must not be left in the text."""
    metadata: Mapping[str, Any] = EMPTY
    history: tuple[Message | ToolResult, ...] = ()
    """The conversation before the text, as it would be stored. No orbital checks it."""
    tool_results: tuple[ToolResult, ...] = ()
    """The results that the model has read since the end of `history`."""
    note: str = ""
    """The row's `id` and `note`, which reports show beside the text."""
    unused: tuple[str, ...] = ()
    """The names of the row's other fields that hold a value. Reports warn of them."""

    def tenant(self, shared: Mapping[str, Any] = EMPTY) -> str | None:
        """The tenant in the case's metadata, or else in the metadata that all cases share."""
        tenant = self.metadata.get(TENANT_KEY, shared.get(TENANT_KEY))
        return None if tenant in (None, "") else str(tenant)


def read_cases(path: str | Path) -> list[Case]:
    try:
        with open(path, "rb") as file:
            return parse_cases(file.read(MAX_BYTES + 1), str(path))
    except OSError as error:
        raise CaseFileError(f"{path}: {error.strerror}.") from error


def parse_cases(data: bytes, name: str) -> list[Case]:
    """The cases in a file's bytes. `name` is for messages."""
    if len(data) > MAX_BYTES:
        raise CaseFileError(f"{name} is over {MAX_BYTES // 10**6} MB. Split it.")
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise CaseFileError(f"{name} is not UTF-8 text. Save it as UTF-8.") from error
    is_json = name.lower().endswith((".jsonl", ".ndjson", ".json")) or text.lstrip()[:1] == "{"
    try:
        cases = [_read_row(*row) for row in (rows.json_rows if is_json else rows.csv_rows)(text)]
    except BadLine as error:
        raise CaseFileError(f"{name}, {error}.") from None
    if not cases:
        raise CaseFileError(f"{name} holds no cases.")
    return cases


class _Column(NamedTuple):
    kind: Literal["field", "metadata", "unused"]
    name: str


@lru_cache(maxsize=256)
def _columns(written: tuple[str, ...]) -> list[_Column]:
    """What each name in a header, or each key of a JSON object, stands for."""
    columns: list[_Column] = []
    absent = set(_FIELDS).difference(map(keyword, written))
    for position, name in enumerate(map(str.strip, written), 1):
        if keyword(name) in (*_FIELDS, *_FOR_PEOPLE):
            column = _Column("field", keyword(name))
        elif name.casefold().startswith(_METADATA_PREFIX):
            column = _Column("metadata", _metadata_key(name))
        elif meant := get_close_matches(keyword(name), absent, n=1, cutoff=0.8):
            raise BadValue(f"`{name}` is no field; write `{meant[0]}`, or a name less like it")
        else:
            column = _Column("unused", name or f"column {position}")
        if column.kind != "unused" and column in columns:
            raise BadValue(f"there is more than one `{column.name}`")
        columns.append(column)
    return columns


def _metadata_key(name: str) -> str:
    """The key in `metadata.KEY`. Orbitals tell `Plan` from `plan`, and a header may not."""
    key = name[len(_METADATA_PREFIX) :].strip()
    if not key or "." in key:
        raise BadValue(f"`{name}` must name one key; put nested values in `metadata`, as JSON")
    if key.casefold() == TENANT_KEY:
        return TENANT_KEY
    if not name.startswith(_METADATA_PREFIX) and key != key.lower():
        raise BadValue(
            f"the letter case of the key in `{name}` is unclear; write `metadata.` in small "
            "letters, and then the key as orbitals read it"
        )
    return key


def _read_row(line: int, names: tuple[str, ...], values: Sequence[Any]) -> Case:
    try:
        given: dict[str, dict[str, Any]] = {"field": {}, "metadata": {}, "unused": {}}
        for (kind, name), value in zip(_columns(names), values, strict=False):
            if value is not None and not (isinstance(value, str) and not value.strip()):
                given[kind][name] = value
        return _case(line, given["field"], given["metadata"], tuple(given["unused"]))
    except BadValue as fault:
        raise BadLine(line, fault) from None
    except RecursionError:
        raise BadLine(line, "this JSON is nested too deeply") from None


def _case(
    line: int, row: dict[str, Any], metadata_columns: dict[str, Any], unused: tuple[str, ...]
) -> Case:
    for name in rows.REQUIRED:
        if name not in row:
            raise BadValue(f"`{name}` is missing or empty")
    expected = fields.one_of("expected", row["expected"], _LABELS)
    side = fields.one_of("side", row["side"], SIDES) if "side" in row else "input"
    tool = fields.tool_name(row["tool"]) if "tool" in row else None
    text = _text(row["text"], side, tool)
    gone = fields.gone(row["gone"]) if "gone" in row else ()
    return Case(
        line=line,
        text=text,
        expected=_with_mask(expected, gone, text),
        side=side,
        tool=tool,
        gone=gone,
        metadata=fields.metadata(row.get("metadata"), metadata_columns),
        history=fields.history(row["history"]) if "history" in row else (),
        tool_results=fields.tool_results(row["tool_results"]) if "tool_results" in row else (),
        note=" · ".join([str(row[name]).strip() for name in _FOR_PEOPLE if name in row]),
        unused=unused,
    )


def _text(text: Any, side: Side, tool: str | None) -> str:
    if isinstance(text, dict | list) and side != "input":
        text = _payload.dumps(text)
    if not isinstance(text, str):
        raise BadValue("`text` must be a string")
    if tool and side in ("input", "output"):
        raise BadValue("a case with a `tool` needs the `side` tool_call or tool_result")
    if side == "tool_call":
        is_object = text.lstrip().startswith("{") and _payload.render(text)[1] == "json"
        if not (tool and is_object):
            raise BadValue(
                "a tool_call needs a `tool`, and its arguments as a JSON object in `text`"
            )
    return _payload.storable(text)


def _with_mask(expected: Label, gone: tuple[str, ...], text: str) -> Label:
    """The label, which `gone` must agree with. To allow a text without some values is to mask."""
    if not gone:
        if expected == "mask":
            raise BadValue("a `mask` needs `gone`: the values that must not be left in the text")
        return expected
    if expected == "block":
        raise BadValue("a case with `gone` must expect `mask`, not `block`")
    if absent := masks.absent(gone, text):  # Such a value would always count as masked.
        raise BadValue(
            f"{absent[0][:60]!r} is in `gone` but not in `text`; write each value as the text "
            "has it, and several as a JSON list or one on each line"
        )
    return "mask"
