"""NeMo Guardrails' LLMRails, the engine that runs a user's own checks."""

from collections.abc import AsyncIterator
from typing import Any

from nemoguardrails import LLMRails, RailsConfig
from nemoguardrails.actions.rail_outcome import RailOutcome

from benchmarks.subjects.base import POLICY, Bot, Check, History, as_dicts
from benchmarks.subjects.endpoint import Endpoint

FLOW = """
define subflow {name}
  $result = execute {name}(text=${variable})
  if $result.is_blocked
    bot refuse to respond
    stop
"""
JUDGE = "topic safety check input $model=judge"
# It cannot mask a stream. Its nearest setting holds back each window, and blocks on a match.
HOLD_BACK = {"stream_first": False, "chunk_size": 10, "context_size": 3}


def action(check: Check) -> Any:
    async def run(text: str, **_: Any) -> RailOutcome:
        return RailOutcome.allow() if await check.passes(text) else RailOutcome.block()

    return run


class Subject(Bot):
    features = frozenset({"passed", "judge"})
    judgements = "on-topic", "off-topic"

    def build(self) -> None:
        guards, self.endpoint = self.guards, Endpoint(self.model)
        server = {"base_url": self.endpoint.url, "api_key": "fake"}
        rails: dict[str, Any] = {
            "input": {"flows": [check.name for check in guards.input] + [JUDGE] * guards.judge},
            "output": {
                "flows": [check.name for check in guards.output],
                "streaming": {"enabled": True},  # Without this, it refuses to stream.
            },
        }
        if "output" in guards.mask:
            rails["output"]["flows"].append("regex check output")
            rails["output"]["streaming"] |= HOLD_BACK
            rails["config"] = {"regex_detection": {"output": {"patterns": [r"\w+@\w+"]}}}
        config = {
            "models": [
                {"type": kind, "engine": "openai", "model": "fake", "parameters": server}
                for kind in ("main", "judge")
            ],
            "prompts": [{"task": "topic_safety_check_input $model=judge", "content": POLICY}],
            "rails": rails,
        }
        flows = [
            *(FLOW.format(name=check.name, variable="user_message") for check in guards.input),
            *(FLOW.format(name=check.name, variable="bot_message") for check in guards.output),
        ]
        self.rails = LLMRails(RailsConfig.from_content("".join(flows), config=config))
        for check in guards.checks:
            self.rails.register_action(action(check), check.name)

    async def begin(self, stored: History = (), passed: History = ()) -> None:
        self.passed = passed

    async def send(self, text: str) -> str:
        messages = as_dicts([*self.passed, ("user", text)])
        return (await self.rails.generate_async(messages=messages))["content"]

    def stream(self, text: str) -> AsyncIterator[str]:
        return self.rails.stream_async(messages=as_dicts([("user", text)]))
