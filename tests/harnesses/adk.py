"""Google ADK's real clients and session services, pointed at the scripted server."""

import functools
import inspect
import ssl
import tempfile
from contextlib import aclosing
from pathlib import Path

from google.adk.agents import LiveRequestQueue, LlmAgent, RunConfig
from google.adk.apps import App
from google.adk.integrations.openai import OpenAILlm, OpenAIResponsesLlm
from google.adk.models import Gemini
from google.adk.runners import InMemoryRunner, Runner
from google.adk.sessions import InMemorySessionService
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.adk.tools import AgentTool, FunctionTool
from google.genai import types
from openai import DEFAULT_CONNECTION_LIMITS, AsyncOpenAI, DefaultAsyncHttpxClient

from chatomon.conformance.harness import (
    ASYNC,
    STREAMED,
    SUB_AGENT,
    SYNC,
    SYNC_STREAMED,
    Harness,
    off_loop,
)
from chatomon.conformance.search import texts_in
from chatomon.connectors.adk import ADKConnector
from chatomon.connectors.adk.chat import ADKChat

TLS = ssl.SSLContext(
    ssl.PROTOCOL_TLS_CLIENT
)  # Or each client loads certificates that it never uses.


def gemini(url, **options):
    http = types.HttpOptions(
        client_args={"verify": TLS}, async_client_args={"verify": TLS, "ssl": TLS}
    )
    fake = {"api_key": "fake", "enterprise": False, "http_options": http}
    return Gemini(model="gemini-2.5-flash", base_url=url, client_kwargs=fake, **options)


def said(text):
    return types.Content(role="user", parts=[types.Part(text=text)])


class SyncChat(ADKChat):
    """Through `Runner.run`."""

    def events(self, message, config):
        ids = {"user_id": self.user_id, "session_id": self.conversation_id}
        return off_loop(self.runner.run(**ids, new_message=message, run_config=config))


def direct(function):
    """The tool, made to set `skip_summarization`, so that its result is the reply."""

    @functools.wraps(function)
    async def tool(*, tool_context, **arguments):
        tool_context.actions.skip_summarization = True
        result = function(**arguments)
        return await result if inspect.isawaitable(result) else result

    signature = inspect.signature(function)
    context = inspect.Parameter("tool_context", inspect.Parameter.KEYWORD_ONLY)
    tool.__signature__ = signature.replace(parameters=[*signature.parameters.values(), context])
    del tool.__wrapped__
    return tool


class GeminiHarness(Harness):
    name = "ADK, Gemini"
    modes = (ASYNC, STREAMED, SYNC_STREAMED)
    lacks = {  # noqa: RUF012
        "several_messages": "a run takes one new message",
        "caller_history": "history comes only from the session service",
        "approval_edits": "a confirmed call runs only with the arguments that it had",
        "approval_notes": "the text of a denial goes to the tool, never to the model",
    }

    def __init__(self, url):
        super().__init__(url)
        self.model = self.make_model()

    def make_model(self):
        return gemini(self.url)

    def make_store(self):
        return InMemorySessionService()

    def options(self, needs):
        tools = [
            FunctionTool(
                direct(tool) if tool.__name__ in needs.direct else tool,
                require_confirmation=tool.__name__ in needs.approval,
            )
            for tool in needs.tools
        ]
        if needs.sub_agent:
            tools.append(AgentTool(LlmAgent(name=SUB_AGENT, model=self.model)))
        return {
            "tools": tools,
            "output_schema": needs.output_type,
            "output_key": "reply",
            "generate_content_config": types.GenerateContentConfig(
                max_output_tokens=needs.max_tokens
            ),
        }

    def connector(self, needs):
        if needs.from_agent is None:
            options = self.options(needs)
            return ADKConnector(self.model, turn_metadata=needs.turn_metadata, **options)
        return ADKConnector.from_agent(self.native(needs), turn_metadata=needs.turn_metadata)

    def unguarded(self, needs):
        return self.native(needs)

    def native(self, needs):
        options = {"instruction": needs.from_agent or "", **self.options(needs)}
        return App(name="native", root_agent=LlmAgent(name="native", model=self.model, **options))

    def chat(self, connector, agent, mode, conversation_id=None, history=(), store=None):
        runner = Runner(app=agent, session_service=store or self.make_store())
        return (SyncChat if mode.sync else ADKChat)(agent, conversation_id, history, runner=runner)

    async def reopen(self, chat, connector, agent, mode):
        store = chat.runner.session_service
        return self.chat(connector, agent, mode, chat.conversation_id, store=store)

    async def stored(self, chat):
        return "\n".join(texts_in(await chat.session()))

    def usage(self, chat, events):
        return sum(e.usage_metadata.total_token_count for e in events if e.usage_metadata)

    def refused_runs(self, agent, message):
        async def attempt(start, runner, **options):
            runner.auto_create_session = True
            async with aclosing(start(runner, user_id="user", session_id="s", **options)) as events:
                async for _ in events:
                    pass

        queue = LiveRequestQueue()
        queue.send_content(said(message))
        return [
            lambda: attempt(
                Runner.run_async, InMemoryRunner(agent.root_agent), new_message=said(message)
            ),
            lambda: attempt(
                Runner.run_live,
                InMemoryRunner(app=agent),
                live_request_queue=queue,
                run_config=RunConfig(response_modalities=["TEXT"]),
            ),
        ]


class OpenAIHarness(GeminiHarness):
    """With its sessions in SQLite."""

    name = "ADK, OpenAI"
    modes = (ASYNC, STREAMED, SYNC)
    llm = OpenAILlm

    def make_model(self):
        self.folder = tempfile.TemporaryDirectory()
        # Runner.run has a new event loop each time, on which an old connection is of no use.
        http = DefaultAsyncHttpxClient(
            limits=type(DEFAULT_CONNECTION_LIMITS)(max_keepalive_connections=0)
        )
        self.client = AsyncOpenAI(
            base_url=self.openai_url, api_key="fake", max_retries=0, http_client=http
        )
        return self.llm(model="scripted", client=self.client)

    def make_store(self):
        return SqliteSessionService(str(Path(tempfile.mkdtemp(dir=self.folder.name), "adk.db")))

    async def aclose(self):
        await self.client.close()
        self.folder.cleanup()


class ResponsesHarness(OpenAIHarness):
    name = "ADK, Responses"
    modes = (STREAMED, SYNC)
    llm = OpenAIResponsesLlm
    make_store = GeminiHarness.make_store

    def unguarded(self, needs):
        app = self.native(needs)
        app.root_agent.model = self.model.model_copy(update={"store": False})
        return app
