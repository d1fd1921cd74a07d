"""openai-guardrails' runtime alone, in its cheapest form: all the checks in one call."""

from guardrails import instantiate_guardrails, load_config_bundle, run_guardrails

from benchmarks.subjects.base import Bot, History
from benchmarks.subjects.guardrails_config import register


class Subject(Bot):
    def build(self) -> None:
        bundle = load_config_bundle({"guardrails": [*map(register, self.guards.checks)]})
        self.guardrails = instantiate_guardrails(bundle)

    async def begin(self, stored: History = (), passed: History = ()) -> None:
        pass

    async def send(self, text: str) -> str:
        if self.guardrails:
            await run_guardrails({}, text, "text/plain", self.guardrails)
        return self.model.text()
