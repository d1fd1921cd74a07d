"""Google ADK's real clients and session services, pointed at the scripted server."""

import functools
import inspect
import ssl
import tempfile
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace
from pathlib import Path

from google.adk.agents import LiveRequestQueue, LlmAgent, RunConfig
from google.adk.agents.run_config import StreamingMode
from google.adk.apps import App
from google.adk.events import Event
from google.adk.events.ui_widget import UiWidget
from google.adk.integrations.openai import OpenAILlm, OpenAIResponsesLlm
from google.adk.models import Gemini, LlmResponse
from google.adk.runners import Runner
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
from chatomon.schemas import Usage

CLAUDE = "claude-sonnet-5-5"
ONE_CALL_PER_ID = {"shared_ids": "also without a guard, ADK keeps one streamed call for each id"}
NO_SURROGATES = {"unstorable_replies": "ADK's AnthropicLlm raises on a lone surrogate"}
TLS = ssl.SSLContext(
    ssl.PROTOCOL_TLS_CLIENT
)  # Or each client loads certificates that it never uses.


def gemini(url, **options):
    http = types.HttpOptions(
        client_args={"verify": TLS}, async_client_args={"verify": TLS, "ssl": TLS}
    )
    fake = {"api_key": "fake", "enterprise": False, "http_options": http}
    return Gemini(model="gemini-3-flash-preview", base_url=url, client_kwargs=fake, **options)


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


def with_media(function):
    @functools.wraps(function)
    def tool():
        text, image = function()
        return {
            "text": text,
            "image": types.Part.from_bytes(data=image.data, mime_type=image.media_type),
        }

    return tool


def with_widget(function):
    """The tool, with its artifact as the payload of a widget."""

    def tool(tool_context):
        text, payload = function()
        tool_context.render_ui_widget(UiWidget(id="card", provider="test", payload=payload))
        return text

    tool.__name__, tool.__doc__ = function.__name__, function.__doc__
    return tool


def callbacks(hooks):
    """The hooks of a scenario's `Middleware`."""

    def before_model(**_):
        if text := hooks.before_model():
            content = types.Content(role="model", parts=[types.Part(text=text)])
            return LlmResponse(content=content, custom_metadata=dict(hooks.reply_metadata))
        return None

    def after_model(llm_response, **_):
        if not llm_response.partial and (text := hooks.after_model()):
            return LlmResponse(content=types.Content(role="model", parts=[types.Part(text=text)]))
        return None

    def as_result(text):
        return text and {"result": text}

    return {
        "before_model_callback": before_model,
        "after_model_callback": after_model,
        "before_tool_callback": lambda args, **_: as_result(hooks.before_tool(args)),
        "after_tool_callback": lambda **_: as_result(hooks.after_tool()),
    }


def tell_the_model(error, **_):
    return {"error": str(error)}


class GeminiHarness(Harness):
    name = "ADK, Gemini"
    protocol = "gemini"
    thinking = None
    modes = (ASYNC, *(replace(mode, lacks=ONE_CALL_PER_ID) for mode in (STREAMED, SYNC_STREAMED)))
    lacks = {  # noqa: RUF012
        "several_messages": "a run takes one new message",
        "caller_history": "history comes only from the session service",
        "approval_edits": "a confirmed call runs only with the arguments that it had",
        "approval_notes": "the text of a denial goes to the tool, never to the model",
        "resent_results": "history comes only from the session service",
        "imported_history": "history comes only from the session service",
    }
    offers = (
        *("middleware", "after_model", "tool_media", "tool_artifacts", "reply_metadata"),
        *("new_event_loops", "spans", "users", "mcp", "caller_results", "hosted_tools"),
    )

    def __init__(self, url):
        super().__init__(url)
        self.model = self.make_model()

    def make_model(self):
        return gemini(self.url)

    def model_for(self, needs):
        settings = needs.model_settings
        return self.model.model_copy(update=settings) if settings else self.model

    def make_store(self):
        return InMemorySessionService()

    def options(self, needs):
        functions = [with_media(f) if f.__name__ in needs.media else f for f in needs.tools]
        functions = [with_widget(f) if f.__name__ in needs.artifacts else f for f in functions]
        tools = [
            FunctionTool(
                direct(tool) if tool.__name__ in needs.direct else tool,
                require_confirmation=tool.__name__ in needs.approval,
            )
            for tool in functions
        ]
        if needs.sub_agent:
            tools.append(AgentTool(LlmAgent(name=SUB_AGENT, model=self.model)))
        if needs.mcp_tools:
            tools.append(needs.mcp_tools)
        thinking = types.ThinkingConfig(thinking_budget=1024) if needs.thinking_budget else None
        thinking = thinking or self.thinking
        return {
            "model": self.model_for(needs),
            **(callbacks(needs.middleware) if needs.middleware else {}),
            "on_tool_error_callback": tell_the_model if needs.detailed_errors else None,
            "tools": tools,
            "output_schema": needs.output_type,
            "output_key": "reply",
            "generate_content_config": types.GenerateContentConfig(
                max_output_tokens=needs.max_tokens, thinking_config=thinking
            ),
        }

    def connector(self, needs):
        if needs.from_agent is None:
            return ADKConnector(turn_metadata=needs.turn_metadata, **self.options(needs))
        return ADKConnector.from_agent(self.native(needs), turn_metadata=needs.turn_metadata)

    def unguarded(self, needs):
        return self.native(needs)

    def native(self, needs):
        options = {"instruction": needs.from_agent or "", **self.options(needs)}
        return App(name="courier", root_agent=LlmAgent(name="courier", **options))

    def chat(self, connector, agent, mode, conversation_id=None, history=(), store=None):
        runner = Runner(app=agent, session_service=store or self.make_store())
        return (SyncChat if mode.sync else ADKChat)(agent, conversation_id, history, runner=runner)

    async def reopen(self, chat, connector, agent, mode):
        store = chat.runner.session_service
        return self.chat(connector, agent, mode, chat.conversation_id, store=store)

    def assign_user(self, chat, user_id):
        chat.user_id = user_id

    async def stored(self, chat):
        return "\n".join(texts_in(await chat.session()))

    def usage(self, chat, events):
        counts = [event.usage_metadata for event in events if event.usage_metadata]
        return Usage(
            sum(count.prompt_token_count for count in counts),
            sum(count.candidates_token_count for count in counts),
        )

    def shown_metadata(self, mode, events):
        return [event.custom_metadata or {} for event in events]

    async def stored_metadata(self, chat):
        events = (await chat.session()).events
        return [e.custom_metadata or {} for e in events if e.content and e.content.role == "model"]

    async def pass_tool_result(self, chat, mode, call, result, later):
        session, author = await chat.session(), chat.runner.agent.name
        asking = types.Part(
            function_call=types.FunctionCall(id=call.id, name=call.name, args=dict(call.arguments)),
            thought_signature=b"skip_thought_signature_validator"
            if self.protocol == "gemini"
            else None,
        )
        for who, content in ("user", said("Where is it?")), (author, types.ModelContent([asking])):
            event = Event(invocation_id="first", author=who, content=content)
            await chat.runner.session_service.append_event(session, event)
        answer = types.FunctionResponse(id=call.id, name=call.name, response={"result": result})
        message = types.Content(role="user", parts=[types.Part(function_response=answer)])
        config = RunConfig(
            streaming_mode=StreamingMode.SSE if mode.streamed else StreamingMode.NONE
        )
        async for event in chat.events(message, config):
            chat.observe(event)

    @asynccontextmanager
    async def mcp_tools(self, command, args):
        from google.adk.tools.mcp_tool import McpToolset, StdioConnectionParams
        from mcp import StdioServerParameters

        server = StdioServerParameters(command=command, args=args)
        toolset = McpToolset(
            connection_params=StdioConnectionParams(server_params=server, timeout=60)
        )
        try:
            yield toolset
        finally:
            await toolset.close()

    def refused_runs_in(self, chat, message):
        """ADK stores the message of a root agent without its app first: see tests/adk."""
        ids = {"user_id": chat.user_id, "session_id": chat.conversation_id}

        async def run_live():
            await chat.session()
            queue, config = LiveRequestQueue(), RunConfig(response_modalities=["TEXT"])
            queue.send_content(said(message))
            live = chat.runner.run_live(**ids, live_request_queue=queue, run_config=config)
            async with aclosing(live) as events:
                async for event in events:
                    chat.observe(event)

        return [run_live]


class OpenAIHarness(GeminiHarness):
    """With its sessions in SQLite."""

    name = "ADK, OpenAI"
    protocol = "chat"
    lacks = {  # noqa: RUF012
        **GeminiHarness.lacks,
        "audio_replies": "ADK's OpenAILlm drops the audio of a reply",
        "marked_refusals": "ADK's OpenAILlm drops the refusal, so the reply is only empty",
        "hosted_tools": "ADK's OpenAILlm drops citations, the only sign of a search",
    }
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
    protocol = "responses"
    lacks = GeminiHarness.lacks
    offers = (*GeminiHarness.offers, "provider_history")
    history_settings = (
        {"extra_request_args": {"conversation": "conv_1"}},
        {"extra_request_args": {"extra_body": {"conversation": "conv_1"}}},
    )
    modes = (STREAMED, SYNC)
    llm = OpenAIResponsesLlm
    make_store = GeminiHarness.make_store

    def unguarded(self, needs):
        app = self.native(needs)
        app.root_agent.model = self.model.model_copy(update={"store": False})
        return app


class AnthropicHarness(GeminiHarness):
    name = "ADK, Anthropic"
    protocol = "anthropic"
    modes = (replace(ASYNC, lacks=NO_SURROGATES), STREAMED, replace(SYNC, lacks=NO_SURROGATES))
    offers = (*GeminiHarness.offers, "thinking_budget")
    lacks = {  # noqa: RUF012
        **GeminiHarness.lacks,
        "provider_history": "ADK's AnthropicLlm has no setting that continues a stored message",
        "hosted_steps": "ADK's AnthropicLlm raises on them, also without a guard",
        "hosted_tools": "ADK's AnthropicLlm drops citations",
    }
    thinking = types.ThinkingConfig(thinking_budget=-1)
    """Adaptive. Without thinking, ADK forces a tool for typed output, which this model rejects."""

    def make_model(self):
        from anthropic import DEFAULT_CONNECTION_LIMITS, AsyncAnthropic, DefaultAsyncHttpxClient
        from google.adk.models.anthropic_llm import AnthropicLlm

        limits = type(DEFAULT_CONNECTION_LIMITS)(max_keepalive_connections=0)
        http = DefaultAsyncHttpxClient(limits=limits, verify=TLS)
        self.client = AsyncAnthropic(
            base_url=self.url, api_key="fake", max_retries=0, http_client=http
        )
        return AnthropicLlm(model=CLAUDE, client=self.client, max_tokens=2000)

    def model_for(self, needs):
        older = {"model": self.model.model.replace(CLAUDE, "claude-sonnet-4-5")}
        return self.model.model_copy(update=older) if needs.thinking_budget else self.model

    async def aclose(self):
        await self.client.close()


class BedrockHarness(GeminiHarness):
    """ADK reaches Bedrock's Converse API only through LiteLLM."""

    name = "ADK, Bedrock"
    protocol = "bedrock"
    modes = (ASYNC, STREAMED)
    lacks = {  # noqa: RUF012
        **GeminiHarness.lacks,
        "sync": "Runner.run is run_async in a thread",
        "hosted_tools": "ADK's LiteLlm drops Bedrock's citations",
    }
    offers = AnthropicHarness.offers
    model_for = AnthropicHarness.model_for

    def make_model(self):
        from google.adk.models.lite_llm import LiteLlm

        return LiteLlm(
            model=f"bedrock/converse/us.anthropic.{CLAUDE}",
            api_base=self.url,
            aws_bedrock_runtime_endpoint=self.url,
            aws_region_name="us-east-1",
            aws_access_key_id="fake",
            aws_secret_access_key="fake",
            num_retries=0,
        )
