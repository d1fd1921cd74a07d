"""pydantic-ai-harness, in its cheapest form: one chain for each side."""

from dataclasses import replace
from typing import Any

from pydantic_ai_harness import (
    GuardrailResult,
    InputGuardrail,
    OutputBlocked,
    OutputGuardrail,
    StreamGuardrail,
)
from pydantic_ai_harness.guardrails.detectors import redact_personal_data

from benchmarks.subjects.pydantic_bot import PydanticBot


def mask_part(part: Any) -> GuardrailResult:
    result = redact_personal_data(part.content)
    if result.action != "replace":
        return result
    return GuardrailResult.replace(replace(part, content=result.replacement))


class Subject(PydanticBot):
    features = frozenset({"store", "passed", "tools", "mask"})
    blocks_with = (OutputBlocked,)

    def build(self) -> None:
        guards, capabilities = self.guards, []
        for side, guardrail in ("input", InputGuardrail), ("output", OutputGuardrail):
            chain = [check.passes for check in getattr(guards, side)]
            if side in guards.mask:
                chain.append(redact_personal_data)
            if chain:
                capabilities.append(guardrail(guard=chain))
        if "output" in guards.mask:
            capabilities.append(StreamGuardrail(guard=mask_part))
        self.agent = self.native_agent(capabilities=capabilities)
