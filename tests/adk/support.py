"""Orbitals, tools and a rig that the ADK tests share."""

from contextlib import aclosing

from google.adk.agents import LlmAgent, RunConfig
from google.adk.agents.run_config import StreamingMode
from google.genai import types
from pydantic import BaseModel

from chatomon import Atom, Verdict, orbital
from chatomon.conformance.search import texts_in
from chatomon.conformance.server import Reply, ToolCall
from chatomon.connectors.adk import ADKConnector
from chatomon.engine import wording
from tests.harnesses.adk import gemini, said

ADDRESS = "kim@example.org"
REFUSAL = wording.REFUSAL


@orbital
async def no_walrus(ctx):
    return Verdict.block() if "walrus" in ctx.message else Verdict.allow()


@orbital
async def rewrite_walrus(ctx):
    return Verdict.block(guidance="No animals.") if "walrus" in ctx.message else Verdict.allow()


@orbital
async def mask(ctx):
    if ADDRESS in ctx.message:
        return Verdict.edit(ctx.message.replace(ADDRESS, "[EMAIL]"))
    return Verdict.allow()


class Order(BaseModel):
    id: int
    note: str


def owner(parcel: str) -> str:
    """Who owns a parcel."""
    return f"It is {ADDRESS}'s."


def calls(name, **arguments):
    return Reply(tool_calls=[ToolCall(name, arguments)])


def spoken(text):
    return types.Content(role="model", parts=[types.Part(text=text)])


def everything_in(value):
    """The `repr` of genai's types would leave out what is long or deep."""
    return "\n".join(texts_in(value))


class Rig:
    """One guarded app on the real Gemini client, with all that its runs give."""

    def __init__(self, server, streamed):
        self.server, self.streamed, self.model = server, streamed, gemini(server.url)
        self.reports, self.events = [], []

    def agent(self, name="root", **options):
        return LlmAgent(name=name, model=self.model, **options)

    def guard(self, root, *script, **options):
        self.server.extend(*script)
        connector = root if isinstance(root, ADKConnector) else ADKConnector.from_agent(root)
        atom = Atom(name="parcel-bot", connector=connector, on_turn=self.reports.append, **options)
        self.app = atom.build()
        self.chat = connector.chat(self.app)
        self.chat.on_event = self.events.append

    async def say(self, *given):
        if not self.streamed:
            return await self.chat.send(*given)
        self.pieces = [piece async for piece in self.chat.stream(*given)]
        return self.chat.answer

    async def start(self, message, runner=None, **options):
        """A native run on the chat's session."""
        session = await self.chat.session()
        mode = StreamingMode.SSE if self.streamed else StreamingMode.NONE
        return (runner or self.chat.runner).run_async(
            user_id=session.user_id,
            session_id=session.id,
            new_message=said(message) if isinstance(message, str) else message,
            **{"run_config": RunConfig(streaming_mode=mode), **options},
        )

    async def run(self, message, runner=None, **options):
        async with aclosing(await self.start(message, runner, **options)) as events:
            async for event in events:
                self.events.append(event)

    @property
    def outcomes(self):
        return [report.outcome for report in self.reports]

    async def state(self):
        return (await self.chat.session()).state

    async def history(self):
        return [message.content for message in await self.chat.history()]

    async def kept(self):
        """All that was stored or emitted."""
        return everything_in([await self.chat.session(), self.events])

    def sent(self, text):
        return any(request.mentions(text) for request in self.server.requests)
