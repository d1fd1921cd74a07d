"""Guards as a pipeline of openai-guardrails."""

from itertools import count
from typing import Any

from guardrails import GuardrailResult, default_spec_registry

from benchmarks.subjects.base import POLICY, Check, Guards

JUDGEMENTS = '{"flagged": false, "confidence": 1}', '{"flagged": true, "confidence": 1}'
JUDGE = {"name": "Off Topic Prompts", "config": {"model": "fake", "system_prompt_details": POLICY}}

_serial = count()


def register(check: Check) -> dict[str, Any]:
    async def run(ctx, data: str, config) -> GuardrailResult:
        return GuardrailResult(tripwire_triggered=not await check.passes(data))

    name = f"{check.name} {next(_serial)}"
    default_spec_registry.register(name, run, "A substring check.", "text/plain")
    return {"name": name, "config": {}}


def pipeline(guards: Guards) -> dict[str, Any]:
    return {
        "input": {"guardrails": [*map(register, guards.input), *[JUDGE] * guards.judge]},
        "output": {"guardrails": [*map(register, guards.output)]},
    }
