"""An editor that follows the JSON Schema agrees with the loader."""

import json
from pathlib import Path

import pytest
from jsonschema import Draft7Validator
from ruamel.yaml import YAML

from chatomon import Orbital, Verdict, orbitals
from chatomon.policy import json_schema, keys
from chatomon.settings import setting, settings_of

ROOT = Path(__file__).parents[2]
SCHEMA = json.loads(json.dumps(json_schema()))
FILES = ["tests/stored/policy-1.yaml", "examples/courier/policy.yaml"]


def faults(text, schema=SCHEMA):
    data = json.loads(json.dumps(YAML(typ="safe").load(text)))
    return [error.message for error in Draft7Validator(schema).iter_errors(data)]


def test_every_setting_of_every_built_in_is_in_the_schema_with_its_description():
    Draft7Validator.check_schema(SCHEMA)
    assert len(keys.built_ins()) == len(set(orbitals.__all__) - {"MaskingOrbital", "Span"})
    for kind, cls in keys.built_ins().items():
        listed = SCHEMA["definitions"][f"type.{kind}"]["anyOf"][0]["properties"]
        assert all(listed[name]["description"] for name in settings_of(cls) if name != "name")


@pytest.mark.parametrize("file", FILES)
def test_a_valid_file_has_no_fault(file):
    assert faults((ROOT / file).read_text(encoding="utf-8")) == []


@pytest.mark.parametrize(
    "text",
    [
        "instrucions: Hi",
        "orbitals: {pii: {tipes: [EMAIL]}}",
        "orbitals: {pii: {types: [MAIL]}}",
        "orbitals: {x: {type: word}}",
        "orbitals: {x: {type: words, max_turns: 1}}",
        "orbitals: {injection: {threshold: 2}}",
        "orbitals: {tool_policy: {arguments: {refund: {amount: {maximum: 1}}}}}",
        "input: [pii: {shadow: yes}]",
        "input: [{parallel: [a], shado: true}]",
        "tenants: {acme: {name: x}}",
    ],
)
def test_a_mistake_is_marked(text):
    assert faults(f"version: 1\n{text}")


def test_the_applications_classes_can_join_the_schema():
    class ShoutingOrbital(Orbital):
        calls_model = False
        most: int = setting("The most capitals.", ge=1)

        async def check(self, ctx):
            return Verdict.allow()

    schema, text = json_schema([ShoutingOrbital]), "version: 1\norbitals: {shouting: {most: %d}}"
    assert [bool(faults(text % most, schema)) for most in (1, 0)] == [False, True]
