"""NeMo Guardrails' IORails, its fast engine. The bare agent is a request through aiohttp.

IORails runs no user's code, so its regex rail stands in for each check.
"""

from aiohttp import ClientSession
from nemoguardrails import RailsConfig
from nemoguardrails.guardrails.iorails import IORails

from benchmarks.cases import verify
from benchmarks.subjects.base import FORBIDDEN, Bot, History, as_dicts
from benchmarks.subjects.endpoint import Endpoint


class Subject(Bot):
    runs_our_checks = False

    def build(self) -> None:
        guards, self.endpoint, self.is_proven = self.guards, Endpoint(self.model), False
        if not guards:
            self.session = ClientSession()
            return
        server = {"base_url": self.endpoint.url, "api_key": "fake"}
        patterns = {"patterns": [FORBIDDEN]}
        config = {
            "models": [{"type": "main", "engine": "openai", "model": "fake", "parameters": server}],
            "rails": {
                "input": {"flows": ["regex check input"] * len(guards.input)},
                "output": {"flows": ["regex check output"] * len(guards.output)},
                "config": {"regex_detection": {"input": patterns, "output": patterns}},
            },
        }
        self.rails = IORails(RailsConfig.from_content(config=config))

    async def begin(self, stored: History = (), passed: History = ()) -> None:
        if self.guards and not self.is_proven:
            usual = self.model.chunks
            verify(await self.send(FORBIDDEN) != self.model.text(), "the input rails block")
            self.model.chunks = [FORBIDDEN]
            verify(FORBIDDEN not in await self.send("Hello."), "the output rails block")
            self.model.chunks, self.is_proven = usual, True

    async def send(self, text: str) -> str:
        messages = as_dicts([("user", text)])
        if self.guards:
            return (await self.rails.generate_async(messages=messages))["content"]
        body = {"model": "fake", "messages": messages}
        async with self.session.post(
            f"{self.endpoint.url}/chat/completions", json=body
        ) as response:
            return (await response.json())["choices"][0]["message"]["content"]
