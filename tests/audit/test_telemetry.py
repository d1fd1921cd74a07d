"""Spans and metrics through the real SDK, in each framework."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.audit.traced_turns import MARKER

# Each harness, and how the name of its framework's span for a run begins. LangChain makes none.
FRAMEWORKS = {
    "pydantic_ai:PydanticAIHarness": "invoke_agent",
    "langchain:LangChainHarness": "request",
    "maf:ChatCompletionsHarness": "invoke_agent",
    "adk:GeminiHarness": "invoke_workflow",
}


def named(spans, name):
    return sorted((s for s in spans if s["name"] == name), key=lambda span: span["start_time"])


def children(spans, parent):
    found = (span for span in spans if span["parent_id"] == parent["context"]["span_id"])
    return sorted(found, key=lambda span: span["start_time"])


def ancestors(spans, span):
    by_id = {each["context"]["span_id"]: each for each in spans}
    while span := by_id.get(span["parent_id"]):
        yield span["name"]


def points(recorded, name, *keys):
    return {
        tuple(point["attributes"].get(key) for key in keys): point.get("value", point.get("count"))
        for scope in recorded["metrics"]["resource_metrics"][0]["scope_metrics"]
        for metric in scope["metrics"]
        if metric["name"] == name
        for point in metric["data"]["data_points"]
    }


@pytest.mark.parametrize("harness", FRAMEWORKS)
def test_turns_are_traced_and_counted_without_content(harness):
    command = [sys.executable, "-m", "tests.audit.traced_turns", f"tests.harnesses.{harness}"]
    ran = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    recorded = json.loads(ran.stdout.splitlines()[-1])
    spans = recorded["spans"]

    assert "orbital_error" in ran.stderr
    assert MARKER not in ran.stdout + ran.stderr

    ours = [span["attributes"] for span in spans if span["name"].startswith("chatomon.")]
    assert {attributes.get("chatomon.tenant") for attributes in ours} == {"acme"}

    answered, outage = named(spans, "chatomon.turn bot")
    for turn in answered, outage:
        assert any(name.startswith(FRAMEWORKS[harness]) for name in ancestors(spans, turn))
        assert "request" in ancestors(spans, turn)
    assert answered["attributes"].items() >= {
        ("gen_ai.agent.name", "bot"),
        ("gen_ai.conversation.id", "c1"),
        ("chatomon.outcome", "answered"),
        ("chatomon.attempts", 2),
    }
    assert [
        (
            chain["name"],
            [check["attributes"]["chatomon.action"] for check in children(spans, chain)],
        )
        for chain in children(spans, answered)
    ] == [
        ("chatomon.chain input", ["edit", "allow"]),
        ("chatomon.chain tool_result", ["edit"]),
        ("chatomon.chain output", ["block"]),
        ("chatomon.chain output", ["edit"]),
    ]
    (judge,) = named(spans, "chatomon.orbital judge")
    assert judge["attributes"]["gen_ai.usage.input_tokens"] == 3
    assert answered["start_time"] <= judge["start_time"] < judge["end_time"] <= answered["end_time"]
    failed = named(spans, "chatomon.orbital screen")[-1]
    assert failed["status"]["status_code"] == "ERROR"
    assert failed["attributes"]["error.type"] == "ValueError"

    assert points(recorded, "chatomon.turns", "chatomon.outcome") == {
        ("answered",): 1,
        ("orbital_error",): 1,
    }
    verdicts = points(recorded, "chatomon.verdicts", "chatomon.orbital", "chatomon.reason")
    assert verdicts["screen", "marked"] == verdicts["screen", "orbital_error"] == 1
    times = points(recorded, "chatomon.check.duration", "chatomon.orbital", "chatomon.side")
    assert times["screen", "output"] == 2
    assert points(recorded, "chatomon.tokens", "chatomon.spender", "gen_ai.token.type") == {
        ("nucleus", "input"): 30,
        ("nucleus", "output"): 15,
        ("orbitals", "input"): 3,
        ("orbitals", "output"): 1,
    }
