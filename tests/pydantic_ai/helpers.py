"""Builds guarded agents on the scripted server, and runs them in every way."""

import json

from pydantic_ai import Agent, AgentRunResultEvent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.ui.ag_ui import AGUIAdapter
from pydantic_ai.ui.vercel_ai import VercelAIAdapter

from chatomon import Atom, Verdict
from chatomon.connectors.pydantic_ai import PydanticAIConnector
from tests.core.helpers import WordMask, banning

BAN = banning("walrus")
REWRITE = banning("walrus", Verdict.block(guidance="No sea mammals."), name="rewrite")
MASK = WordMask()


class Bot:
    def __init__(self, server):
        self.server, self.reports = server, []

    def model(self, kind=OpenAIChatModel, **options):
        provider = OpenAIProvider(base_url=self.server.openai_url, api_key="fake")
        return kind("scripted", provider=provider, **options)

    def guard(self, agent, *script, turn_metadata=None, **settings):
        self.server.extend(*script)
        connector = PydanticAIConnector.from_agent(agent, turn_metadata=turn_metadata)
        return Atom(
            name="bot", connector=connector, on_turn=self.reports.append, **settings
        ).build()

    def build(self, *script, agent=None, **settings):
        """`agent` holds the keywords of the native agent."""
        return self.guard(Agent(self.model(), **agent or {}), *script, **settings)

    @property
    def outcomes(self):
        return [report.outcome for report in self.reports]

    def sent(self, text):
        return any(request.mentions(text) for request in self.server.requests)


async def run(agent, prompt, **options):
    result = await agent.run(prompt, **options)
    return result.output, [result.all_messages()]


async def run_stream(agent, prompt, **options):
    async with agent.run_stream(prompt, **options) as stream:
        seen = [output async for output in stream.stream_output(debounce_by=None)]
        return await stream.get_output(), [*seen, stream.all_messages()]


async def run_stream_events(agent, prompt, **options):
    async with agent.run_stream_events(prompt, **options) as events:
        seen = [event async for event in events]
    assert isinstance(seen[-1], AgentRunResultEvent)
    return seen[-1].result.output, [*seen, seen[-1].result.all_messages()]


WAYS = [run, run_stream, run_stream_events]
"""Each returns the output, and everything that the caller could see."""


def vercel(agent, *messages, **options):
    """An adapter for a request whose messages are (role, text or parts) pairs."""
    body = {
        "trigger": "submit-message",
        "id": "c1",
        "messages": [
            {
                "id": f"m{number}",
                "role": role,
                "parts": [{"type": "text", "text": said}] if isinstance(said, str) else said,
            }
            for number, (role, said) in enumerate(messages)
        ],
    }
    run_input = VercelAIAdapter.build_run_input(json.dumps(body).encode())
    return VercelAIAdapter(agent, run_input, **options)


def ag_ui(agent, *messages, tools=(), **options):
    """An adapter for a request whose messages are (role, text or fields) pairs."""
    body = {
        "threadId": "c1",
        "runId": "r1",
        "state": {},
        "context": [],
        "forwardedProps": {},
        "tools": list(tools),
        "messages": [
            {"id": f"m{number}", "role": role}
            | (said if isinstance(said, dict) else {"content": said})
            for number, (role, said) in enumerate(messages)
        ],
    }
    return AGUIAdapter(agent, AGUIAdapter.build_run_input(json.dumps(body).encode()), **options)


async def served(adapter, **options):
    """The bytes that the browser gets, as text."""
    return "".join([chunk async for chunk in adapter.encode_stream(adapter.run_stream(**options))])
