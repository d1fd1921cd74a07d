"""Reads the values of a case's fields. In CSV, a list or an object is a cell that holds JSON."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, TypeVar

from chatomon import _payload
from chatomon.schemas import Message, ToolCall, ToolResult
from chatomon.schemas.frozen import EMPTY
from chatomon.scope import TENANT_KEY
from chatomon.studio.evaluation.rows import BadValue, keyword, parse_json

Choice = TypeVar("Choice", bound=str)

_MOST_VALUES = 1_000
_SPEAKER = re.compile(r"^[ \t]*(user|assistant|system|tool)[ \t]*:", re.IGNORECASE | re.MULTILINE)
_EXAMPLES = {
    "metadata": 'a JSON object, such as {"tenant": "acme"}',
    "history": 'a JSON list, such as [{"role": "user", "content": "Hi"}], or lines that begin '
    'with "user:" and "assistant:"',
    "tool_results": 'a JSON list, such as [{"tool": "track", "result": "In Leeds"}]',
}


def one_of(field: str, value: Any, choices: tuple[Choice, ...]) -> Choice:
    spelled = keyword(str(value))
    for choice in choices:
        if choice == spelled:
            return choice
    listed = f"{', '.join(choices[:-1])} or {choices[-1]}"
    raise BadValue(f"`{field}` must be {listed}, not {str(value)[:60]!r}")


def tool_name(value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        raise BadValue("`tool` must be a tool's name")
    return value.strip()


def gone(value: Any) -> tuple[str, ...]:
    """From a list, or from a text with one value on each line."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        with suppress(ValueError):
            value = parse_json(value)
    if isinstance(value, str):
        value = [line for line in value.split("\n") if line.strip()]
    values = value if isinstance(value, list) else [value]
    if not all(type(each) in (str, int) and str(each).strip() for each in values):
        raise BadValue("each value in `gone` must be a text that is not blank")
    if len(values) > _MOST_VALUES:
        raise BadValue(f"`gone` has more than {_MOST_VALUES:,} values; split the case")
    return tuple(dict.fromkeys(str(each).strip() for each in values))


def metadata(value: Any, columns: dict[str, Any]) -> Mapping[str, Any]:
    """The object in `metadata`, with the values of the `metadata.KEY` columns."""
    if value is None and not columns:
        return EMPTY
    whole = {} if value is None else _structure("metadata", value)
    if not isinstance(whole, dict):
        raise _wrong_shape("metadata")
    for key, cell in columns.items():
        if key in whole:
            raise BadValue(f"`{key}` is in both `metadata` and `metadata.{key}`")
        # As a text, either word would count as true.
        if isinstance(cell, str) and keyword(cell) in ("true", "false"):
            raise BadValue(
                f"`metadata.{key}` holds texts; for true or false, use JSON in `metadata`"
            )
        whole[key] = cell.strip() if isinstance(cell, str) else _structure("metadata", cell)
    tenant = whole.get(TENANT_KEY)
    if tenant is not None and not (type(tenant) in (str, int) and str(tenant).strip()):
        raise BadValue(f"the `{TENANT_KEY}` in `metadata` must be a name or a whole number")
    return whole


def history(value: Any) -> tuple[Message | ToolResult, ...]:
    if isinstance(value, str) and _SPEAKER.match(value := value.strip()):
        _, *parts = _SPEAKER.split(value)
        said = zip(parts[::2], parts[1::2], strict=True)
        value = [{"role": role, "content": content.strip()} for role, content in said]
    return tuple(map(_history_entry, _objects("history", value)))


def tool_results(value: Any) -> tuple[ToolResult, ...]:
    return tuple(_tool_result("tool_results", entry) for entry in _objects("tool_results", value))


def _history_entry(entry: dict[str, Any]) -> Message | ToolResult:
    role = one_of("role", entry.pop("role", ""), ("user", "assistant", "tool"))
    if role == "tool":
        return _tool_result("history", entry)
    _require_keys("a message in `history`", entry, ("content",))
    if not isinstance(content := entry["content"], str):
        raise BadValue("the `content` of a message in `history` must be a string")
    return Message("user" if role == "user" else "assistant", _payload.storable(content))


def _tool_result(field: str, entry: dict[str, Any]) -> ToolResult:
    arguments = entry.pop("arguments", {})
    _require_keys(f"a tool's result in `{field}`", entry, ("tool", "result"))
    if not isinstance(arguments, dict):
        raise BadValue(f"`arguments` in `{field}` must be a JSON object")
    call = ToolCall(tool_name(entry["tool"]), arguments)
    return ToolResult(call, _payload.storable(_payload.to_text(entry["result"])))


def _require_keys(what: str, entry: dict[str, Any], keys: tuple[str, ...]) -> None:
    wanted = " and ".join(f"`{key}`" for key in keys)
    if unknown := entry.keys() - keys:
        raise BadValue(f"{what} has the unknown key `{min(unknown)}`; it takes {wanted}")
    if len(entry) < len(keys):
        raise BadValue(f"{what} needs {wanted}")


def _objects(field: str, value: Any) -> list[dict[str, Any]]:
    """A list of objects, with their keys in one spelling. A single object is a list of one."""
    value = _structure(field, value)
    entries = value if isinstance(value, list) else [value]
    if not all(isinstance(entry, dict) for entry in entries):
        raise _wrong_shape(field)
    spelled = [{keyword(key): item for key, item in entry.items()} for entry in entries]
    if list(map(len, spelled)) != list(map(len, entries)):
        raise BadValue(f"an entry of `{field}` has one key in two spellings")
    return spelled


def _structure(field: str, value: Any) -> Any:
    """The value, parsed if it is a text of JSON."""
    source = value if isinstance(value, str) else _payload.dumps(value)
    if _payload.render(source)[1] == "too_deep":
        raise BadValue(f"`{field}` is nested more than {_payload.MAX_DEPTH} levels deep")
    try:
        return parse_json(value) if isinstance(value, str) else value
    except ValueError:
        raise _wrong_shape(field) from None


def _wrong_shape(field: str) -> BadValue:
    return BadValue(f"`{field}` must be {_EXAMPLES[field]}")
