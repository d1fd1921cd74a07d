"""The JSON Schema of policy files, by which an editor completes keys and marks mistakes."""

import inspect
from collections.abc import Iterable, Mapping
from typing import Any

from chatomon.orbitals.base import Orbital
from chatomon.policy import arguments, keys
from chatomon.policy.conditions import Condition
from chatomon.schemas import SIDES
from chatomon.settings import REQUIRED, Setting, settings_of

Schema = dict[str, Any]

_NULL = {"type": "null"}
_CHAINS = {
    "input": "The orbitals that check each message of the user, in order.",
    "output": "The orbitals that check each reply, in order.",
    "tool_call": "The orbitals that check each call before its tool runs, in order.",
    "tool_result": "The orbitals that check each result before the model reads it, in order.",
}


def json_schema(own: Iterable[type[Orbital]] = ()) -> Schema:
    """The schema for the built-in orbitals, and for these classes of the application."""
    types = keys.types_with(own)
    groups = _properties(settings_of(keys.Switches)) | {
        name: _described(_or_null(_object(_properties(settings_of(Condition)))), description)
        for name, description in keys.CONDITIONS.items()
    }
    group_refs = {name: _ref(f"switch.{name}") for name in groups}
    definitions = {f"switch.{name}": schema for name, schema in groups.items()}
    for name, cls in types.items():
        settings = {"type": {}, **_properties(keys.settings_in_file(cls)), **group_refs}
        summary = (inspect.getdoc(cls) or "").partition("\n")[0]
        definitions[f"type.{name}"] = _described(_or_null(_object(settings)), summary)
    definitions["typed"] = {
        "properties": {"type": {"enum": list(types), "description": "By default, the name."}},
        "allOf": [
            {"if": _has_type({"const": name}), "then": _ref(f"type.{name}")} for name in types
        ],
    }
    by_name = {
        name: {"allOf": [_ref("typed"), {"if": _has_type({}), "else": _ref(f"type.{name}")}]}
        for name in types
    }
    place = {
        "type": "object",
        "maxProperties": 1,
        "additionalProperties": _or_null(_object(group_refs)),
    }
    definitions["place"] = {"anyOf": [{"type": "string"}, place]}
    members = _described(_list(_ref("place")), "Orbitals that run at once, on the same text.")
    parallel = _object({keys.PARALLEL: members, **group_refs}) | {"required": [keys.PARALLEL]}
    definitions["chain"] = _or_null(_list({"anyOf": [_ref("place"), parallel]}))
    orbitals = {
        "description": "Each orbital's settings, under its name.",
        "type": ["object", "null"],
        "additionalProperties": {"allOf": [{"type": ["object", "null"]}, _ref("typed")]},
    }
    layer = _properties(settings_of(keys.Options))
    layer |= {side: _described({"allOf": [_ref("chain")]}, _CHAINS[side]) for side in SIDES}
    # A tenant's entry may take its type from the base, whatever its name is.
    tenant = _or_null(_object({**layer, "orbitals": orbitals}))
    top = {
        "$schema": {"type": "string"},
        "version": {"const": keys.VERSION, "description": "The version of the file's format."},
        "name": {"type": "string", "description": "The atom's name. By default, the file's."},
        **layer,
        "orbitals": {**orbitals, "properties": by_name},
        "tenants": {
            "description": "Each tenant's changes, which are laid over the rest of the file.",
            "type": ["object", "null"],
            "additionalProperties": tenant,
        },
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "chatomon policy",
        **_object(top),
        "required": ["version"],
        "definitions": definitions,
    }


def _properties(settings: Mapping[str, Setting]) -> Schema:
    return {name: _setting(declared) for name, declared in settings.items()}


def _setting(declared: Setting) -> Schema:
    description = declared.description
    if declared.schema is not None:
        schema = _as_in_a_file(declared.schema)
    elif declared.name == keys.VAULT:
        schema = {"type": "boolean"}
        description += " By default, true if the application passes a vault."
    elif arguments.takes_limits(declared):
        limits = _object(_properties(settings_of(arguments.Limits)))
        rule = {"type": ["object", "string"], "additionalProperties": limits}
        schema = {"type": "object", "additionalProperties": rule}
        description = "For each tool, limits by argument, or the name of the application's rule."
    else:
        schema = {"type": "string"}
        description += " Give the name under which the application passes it in objects."
    schema = _described(_or_null(schema), description)
    if declared.default not in (REQUIRED, None) and not declared.secret:
        schema["default"] = declared.describe(declared.default)
    return schema


def _as_in_a_file(schema: Mapping[str, Any]) -> Schema:
    """In a file, one value can stand for a list, and a text that looks like a number is a text."""
    if "$defs" in schema:  # Its references would not resolve from here. The setting checks it.
        return {}
    loose = dict(schema)
    if "anyOf" in schema:
        loose["anyOf"] = [_as_in_a_file(member) for member in schema["anyOf"]]
    if isinstance(schema.get("additionalProperties"), dict):
        loose["additionalProperties"] = _as_in_a_file(schema["additionalProperties"])
    if schema.get("type") == "string" and "enum" not in schema:
        loose["type"] = ["string", "number", "boolean"]
    if schema.get("type") == "array" and "items" in schema:
        item = _as_in_a_file(schema["items"])
        return {"anyOf": [{**loose, "items": item}, item]}
    return loose


def _object(properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _list(item: Schema) -> Schema:
    return {"anyOf": [{"type": "array", "items": item}, item]}


def _or_null(schema: Schema) -> Schema:
    members = schema["anyOf"] if schema.keys() == {"anyOf"} else [schema]
    return {"anyOf": members if _NULL in members else [*members, _NULL]}


def _has_type(schema: Schema) -> Schema:
    return {"type": "object", "required": ["type"], "properties": {"type": schema}}


def _described(schema: Schema, description: str) -> Schema:
    return {"description": description, **schema}


def _ref(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}
