"""openai-guardrails' replacement for an agent of the OpenAI Agents SDK."""

import os
from typing import Any

from guardrails import GuardrailAgent

from benchmarks.subjects import openai_agents
from benchmarks.subjects.guardrails_config import JUDGEMENTS, pipeline


class Subject(openai_agents.Subject):
    features = frozenset({"store", "passed", "tools", "judge"})
    judgements = JUDGEMENTS

    def guarded(self, **options: Any) -> Any:
        # Its judges' client can be set only through the environment.
        os.environ.update(OPENAI_BASE_URL=self.endpoint.url, OPENAI_API_KEY="fake")
        return GuardrailAgent(pipeline(self.guards), **options)
