"""openai-guardrails' replacement for the OpenAI client. The bare agent is `AsyncOpenAI`."""

from collections.abc import AsyncIterator
from functools import partial
from typing import Any

from guardrails import GuardrailsAsyncOpenAI, GuardrailTripwireTriggered
from openai import AsyncOpenAI

from benchmarks.subjects.base import Bot, History, as_dicts
from benchmarks.subjects.endpoint import Endpoint
from benchmarks.subjects.guardrails_config import JUDGEMENTS, pipeline


class Subject(Bot):
    features = frozenset({"passed", "judge"})
    blocks_with = (GuardrailTripwireTriggered,)
    judgements = JUDGEMENTS

    def build(self) -> None:
        self.endpoint = Endpoint(self.model)
        make = partial(GuardrailsAsyncOpenAI, pipeline(self.guards)) if self.guards else AsyncOpenAI
        self.client = make(base_url=self.endpoint.url, api_key="fake")

    async def begin(self, stored: History = (), passed: History = ()) -> None:
        self.passed = passed

    async def create(self, text: str, *, stream: bool) -> Any:
        messages = as_dicts([*self.passed, ("user", text)])
        return await self.client.chat.completions.create(
            messages=messages, model="fake", stream=stream
        )

    async def send(self, text: str) -> str:
        return (await self.create(text, stream=False)).choices[0].message.content

    async def stream(self, text: str) -> AsyncIterator[str]:
        async for chunk in await self.create(text, stream=True):
            yield chunk.choices[0].delta.content or ""
