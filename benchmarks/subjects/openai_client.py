"""chatomon in the OpenAI client. The bare agent is `AsyncOpenAI`."""

from collections.abc import AsyncIterator
from typing import Any

from openai import AsyncOpenAI

from benchmarks.subjects import atoms
from benchmarks.subjects.base import INSTRUCTIONS, Bot, History, as_dicts
from benchmarks.subjects.endpoint import Endpoint
from chatomon.connectors.openai import OpenAIConnector


class Subject(Bot):
    features = frozenset({"passed", "mask", "judge"})
    judgements = atoms.JUDGEMENTS

    def build(self) -> None:
        self.endpoint = Endpoint(self.model)
        self.client = AsyncOpenAI(base_url=self.endpoint.url, api_key="fake")
        self.system = [] if self.guards else [("system", INSTRUCTIONS)]
        if self.guards:
            self.client = atoms.build(self.guards, OpenAIConnector(self.client, model="fake"))

    async def begin(self, stored: History = (), passed: History = ()) -> None:
        self.passed = passed

    async def create(self, text: str, *, stream: bool) -> Any:
        messages = as_dicts([*self.system, *self.passed, ("user", text)])
        create = self.client.chat.completions.create
        return await create(model="fake", messages=messages, stream=stream)

    async def send(self, text: str) -> str:
        return (await self.create(text, stream=False)).choices[0].message.content

    async def stream(self, text: str) -> AsyncIterator[str]:
        async for chunk in await self.create(text, stream=True):
            yield chunk.choices[0].delta.content or ""
