"""The OpenAI Agents SDK, with its own guardrails."""

from collections.abc import AsyncIterator
from typing import Any

import agents
from agents.testing import assistant_message, function_call
from openai import AsyncOpenAI

from benchmarks.subjects.base import INSTRUCTIONS, Bot, Check, History, Model, as_dicts
from benchmarks.subjects.endpoint import Endpoint


class FakeModel(agents.OpenAIChatCompletionsModel):
    """Answers in process. Only streams go over loopback."""

    def __init__(self, script: Model, url: str) -> None:
        super().__init__("fake", AsyncOpenAI(base_url=url, api_key="fake"))
        self.script = script

    async def get_response(self, *_: Any, input: Any, **__: Any) -> agents.ModelResponse:
        self.script.hear(input)
        if self.script.wants_tool():
            item = function_call("refund", {}, call_id="1")
        else:
            item = assistant_message(await self.script.reply())
        return agents.ModelResponse([item], agents.Usage(), response_id=None)


def tripwire(check: Check) -> Any:
    async def run(context: Any, agent: Any, value: Any) -> agents.GuardrailFunctionOutput:
        text = value if isinstance(value, str) else repr(value)
        return agents.GuardrailFunctionOutput(None, not await check.passes(text))

    return run


class Subject(Bot):
    features = frozenset({"store", "passed", "tools"})
    blocks_with = (agents.InputGuardrailTripwireTriggered, agents.OutputGuardrailTripwireTriggered)

    def build(self) -> None:
        self.endpoint = Endpoint(self.model)
        self.agent = self.guarded(
            name="bot",
            instructions=INSTRUCTIONS,
            model=FakeModel(self.model, self.endpoint.url),
            tools=[agents.function_tool(tool) for tool in self.model.tools()],
        )

    def guarded(self, **options: Any) -> agents.Agent:
        guards = self.guards
        return agents.Agent(
            input_guardrails=[agents.InputGuardrail(tripwire(c)) for c in guards.input],
            output_guardrails=[agents.OutputGuardrail(tripwire(c)) for c in guards.output],
            **options,
        )

    async def begin(self, stored: History = (), passed: History = ()) -> None:
        self.passed, self.session = as_dicts(passed), None
        if stored:
            self.session = agents.SQLiteSession("chat")
            await self.session.add_items(as_dicts(stored))

    async def send(self, text: str) -> str:
        given = [*self.passed, *as_dicts([("user", text)])] if self.passed else text
        return (await agents.Runner.run(self.agent, given, session=self.session)).final_output

    async def stream(self, text: str) -> AsyncIterator[str]:
        async for event in agents.Runner.run_streamed(self.agent, text).stream_events():
            if event.type == "raw_response_event" and event.data.type.endswith("output_text.delta"):
                yield event.data.delta

    async def store(self) -> str:
        return repr(await self.session.get_items())
