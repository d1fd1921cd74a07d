"""LangChain's PIIMiddleware. A check is a custom detector with the strategy `block`."""

from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import PIIDetectionError, PIIMiddleware

from benchmarks.subjects.base import INSTRUCTIONS, Check
from benchmarks.subjects.langchain_bot import LangChainBot

# The types that it shares with PIIOrbital, which also looks for three more.
TYPES = ("email", "credit_card", "ip")


def blocking(check: Check, **sides: bool) -> PIIMiddleware:
    def detect(text: str) -> list[Any]:
        whole = {"type": check.name, "value": text, "start": 0, "end": len(text)}
        return [] if check.passes_sync(text) else [whole]

    return PIIMiddleware(check.name, detector=detect, strategy="block", **sides)


def on(*sides: str) -> dict[str, bool]:
    return {"apply_to_input": "input" in sides, "apply_to_output": "output" in sides}


class Subject(LangChainBot):
    features = frozenset({"store", "passed", "tools", "mask"})
    blocks_with = (PIIDetectionError,)

    def graph(self, **options: Any) -> Any:
        guards = self.guards
        middleware = [
            *(blocking(check, **on("input")) for check in guards.input),
            *(blocking(check, **on("output")) for check in guards.output),
            *(PIIMiddleware(kind, **on(*guards.mask)) for kind in TYPES if guards.mask),
        ]
        return create_agent(
            self.native_model, system_prompt=INSTRUCTIONS, middleware=middleware, **options
        )
