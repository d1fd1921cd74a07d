"""Tool calls, which have one form in requests and in responses."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from chatomon.connectors.openai.protocol.fields import Json
from chatomon.engine import read_call
from chatomon.schemas import ToolCall

INPUT_KEYS = {"function": "arguments", "custom": "input"}
"""Each type of tool, with the key under which its calls hold what the model wrote."""


def type_of(native: Json) -> str:
    """The type of a tool or a call, which is also the key of the object that has the name."""
    return "custom" if native.get("type") == "custom" else "function"


def as_text(arguments: object) -> object:
    """Some servers give the arguments as an object, and not as JSON in a string."""
    return json.dumps(arguments) if isinstance(arguments, dict) else arguments


def call_of(native: object, read: Callable[[object, Any, str], Any], path: str) -> ToolCall:
    """A neutral call. The free text for a custom tool becomes the one argument `input`.

    Args:
        read: `fields.optional` for a call from the caller, `fields.received` for the provider's.
    """
    call = read([] if native is None else native, dict, path)  # A null is no empty call.
    kind = type_of(call)
    tool, key = read(call.get(kind), dict, f"{path}.{kind}"), INPUT_KEYS[kind]
    written = read(as_text(tool.get(key)), str, f"{path}.{kind}.{key}")
    return read_call(
        read(tool.get("name"), str, f"{path}.{kind}.name"),
        {"input": written} if kind == "custom" else written,
        read(call.get("id"), str, f"{path}.id"),
    )


def repeats_a_key(native: Json) -> bool:
    """Whether the arguments give one key two values. Orbitals have then read only the last."""
    objects: list[list[tuple[str, object]]] = []
    if type_of(native) == "function":
        with suppress(ValueError, RecursionError):  # Such arguments are checked as plain text.
            written = (native.get("function") or {}).get("arguments") or ""
            json.loads(str(as_text(written)), object_pairs_hook=objects.append)
    return any(len(dict(pairs)) < len(pairs) for pairs in objects)


def with_arguments(native: Json, call: ToolCall) -> Json:
    """A copy of a native call with the arguments of `call`, and no parsed copy of the old ones."""
    kind = type_of(native)
    written = call.arguments.get("input", "") if kind == "custom" else call.arguments_json
    return {**native, kind: {"name": call.name, INPUT_KEYS[kind]: written}}
