"""LangChain, on each provider's own chat model and the SQLite checkpointer."""

import asyncio
from base64 import b64encode
from contextlib import aclosing, asynccontextmanager, closing, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import replace
from functools import cached_property, wraps

import aiosqlite
import boto3
from botocore.config import Config
from fastmcp.client.transports import StdioTransport
from langchain.agents import create_agent
from langchain.agents.middleware import (
    AgentMiddleware,
    HumanInTheLoopMiddleware,
    ToolRetryMiddleware,
)
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain.mcp import MCPAdapter
from langchain_anthropic import ChatAnthropic
from langchain_aws import ChatBedrockConverse
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, ToolMessage, convert_to_messages
from langchain_core.tools import StructuredTool, tool
from langchain_core.tracers import BaseTracer
from langchain_core.tracers.context import register_configure_hook
from langchain_google_genai import ChatGoogleGenerativeAI
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.types import Command, Send
from openai import DefaultAsyncHttpxClient, DefaultHttpxClient
from opentelemetry import trace

from chatomon.conformance.harness import (
    ASYNC,
    STREAMED,
    SUB_AGENT,
    SYNC,
    Harness,
    Mode,
    Needs,
    off_loop,
)
from chatomon.conformance.search import instances_in, texts_in
from chatomon.connectors.langchain import LangChainConnector
from chatomon.connectors.langchain.chat import GraphChat
from chatomon.schemas import Usage

EVERY_MODE = ["values", "updates", "messages", "custom", "checkpoints", "tasks", "debug", "tools"]

WRITES_ON = {"hang_ups": "also without a guard, the model writes on after the stream is closed"}
SYNC_STREAMED = Mode("sync_streamed", streamed=True, sync=True, lacks=WRITES_ON)
EVERY_STREAM = Mode("every_stream_mode", streamed=True)
EVENTS = Mode("astream_events", streamed=True)
LOG = Mode("astream_log")
BATCH = Mode("abatch")


class Listener(BaseCallbackHandler):
    """Shows a chat all that callbacks are told."""

    run_inline = True

    def __init__(self, chat):
        for name in dir(BaseCallbackHandler):
            if name.startswith("on_"):
                setattr(self, name, lambda *args, **kwargs: chat.observe((args, kwargs)))


class Outcome(BaseCallbackHandler):
    """The final state of a run that stores nothing, however it was streamed."""

    run_inline = True

    def on_chain_end(self, outputs, *, parent_run_id, **_):
        if parent_run_id is None:
            self.state = outputs


class SpanTracer(BaseTracer):
    """LangChain traces through callbacks. This writes each run, as LangSmith gets it, to a span."""

    run_inline = True

    def _on_run_update(self, run):
        content = [run.inputs, run.outputs, run.error, run.events, run.extra]
        attributes = {"content": "\n".join(set(texts_in(content)))}
        trace.get_tracer("langchain").start_span(run.name, attributes=attributes).end()

    def _persist_run(self, run):
        pass


TRACER = ContextVar("span_tracer", default=None)
register_configure_hook(TRACER, inheritable=True)


class OwnMiddleware(AgentMiddleware):
    """The hooks of a scenario's `Middleware`."""

    def __init__(self, hooks):
        self.hooks = hooks

    def wrap_model_call(self, request, handler):
        return self._cached_reply() or self._after_model(handler(request))

    async def awrap_model_call(self, request, handler):
        return self._cached_reply() or self._after_model(await handler(request))

    def wrap_tool_call(self, request, handler):
        request, cached = self._before_tool(request)
        return cached or self._after_tool(request, handler(request))

    async def awrap_tool_call(self, request, handler):
        request, cached = self._before_tool(request)
        return cached or self._after_tool(request, await handler(request))

    def _cached_reply(self):
        text = self.hooks.before_model()
        return text and AIMessage(text, response_metadata=dict(self.hooks.reply_metadata))

    def _after_model(self, response):
        text = self.hooks.after_model()
        return AIMessage(text) if text else response

    def _before_tool(self, request):
        call = {**request.tool_call, "args": dict(request.tool_call["args"])}
        text = self.hooks.before_tool(call["args"])
        return request.override(tool_call=call), text and ToolMessage(text, tool_call_id=call["id"])

    def _after_tool(self, request, result):
        text = self.hooks.after_tool()
        return ToolMessage(text, tool_call_id=request.tool_call["id"]) if text else result


class ListeningChat(GraphChat):
    @property
    def listened(self):
        return {**self.long, "callbacks": [Listener(self)]}

    @property
    def long(self):
        """Batches and event streams allow only 25 steps by default, also without a guard."""
        return {"recursion_limit": 100, **self.config}

    def said(self, message):
        return str(message.text) if isinstance(message, AIMessage) else ""


class SyncChat(ListeningChat):
    def execute(self, input, streamed):
        return off_loop(self._steps(input, streamed))

    def _steps(self, input, streamed):
        if not streamed:
            self.observe(self.agent.invoke(input, self.listened))
            return
        with closing(self.agent.stream(input, self.listened, stream_mode=EVERY_MODE)) as events:
            for mode, event in events:
                self.observe(event)
                if mode == "messages":
                    yield self.said(event[0])


class EveryStreamChat(ListeningChat):
    async def execute(self, input, streamed):
        parts = self.agent.astream(input, self.listened, stream_mode=EVERY_MODE, version="v2")
        async with aclosing(parts):
            async for part in parts:
                self.observe(part)
                if part["type"] == "messages":
                    yield self.said(part["data"][0])


class EventsChat(ListeningChat):
    async def execute(self, input, streamed):
        async with aclosing(self.agent.astream_events(input, self.long)) as events:
            async for event in events:
                self.observe(event)
                if event["event"] == "on_chat_model_stream":
                    yield self.said(event["data"]["chunk"])


class LogChat(ListeningChat):
    async def execute(self, input, streamed):
        async for patch in self.agent.astream_log(input, self.long):
            self.observe(patch.ops)
        yield ""


class BatchChat(ListeningChat):
    async def execute(self, input, streamed):
        self.observe(await self.agent.abatch([input], self.listened))
        yield ""


CHATS = {
    SYNC.name: SyncChat,
    SYNC_STREAMED.name: SyncChat,
    EVERY_STREAM.name: EveryStreamChat,
    EVENTS.name: EventsChat,
    LOG.name: LogChat,
    BATCH.name: BatchChat,
}


def with_media(function):
    @wraps(function)
    def tool():
        text, image = function()
        encoded = b64encode(image.data).decode()
        block = {"type": "image", "base64": encoded, "mime_type": image.media_type}
        return [{"type": "text", "text": text}, block]

    return tool


def as_tool(function, direct):
    """Async functions run under sync callers too, as the scenarios expect of every framework."""
    if not asyncio.iscoroutinefunction(function):
        return tool(function, return_direct=direct)
    loop = asyncio.get_running_loop()

    def wait_for_it(**arguments):
        return asyncio.run_coroutine_threadsafe(function(**arguments), loop).result()

    made = StructuredTool.from_function(coroutine=function, return_direct=direct)
    made.func = wait_for_it
    return made


def without_audio(mode):
    lacks = {**mode.lacks, "audio_replies": "ChatOpenAI drops the audio of a stream"}
    return replace(mode, lacks=lacks)


def without_links(made):
    """Drop the links to files from an MCP tool's result."""
    call = made.coroutine

    @wraps(call)
    async def coroutine(**arguments):
        blocks, artifact = await call(**arguments)
        return [block for block in blocks if "url" not in block], artifact

    made.coroutine = coroutine
    return made


class LangChainHarness(Harness):
    name = "LangChain"
    modes = (
        ASYNC,
        SYNC,
        BATCH,
        *map(without_audio, (STREAMED, SYNC_STREAMED, EVERY_STREAM, EVENTS, LOG)),
    )
    offers = (
        "middleware",
        "tool_media",
        "imported_history",
        "reply_metadata",
        "spans",
        "after_model",
        "tool_artifacts",
        "mcp",
        "caller_results",
        "resent_results",
        "hosted_tools",
    )
    lacks = {  # noqa: RUF012
        "new_event_loops": "its provider client fails on a second event loop, also without a guard",
        "thinking_budget": "only Claude has one",
        "provider_history": "this client has no setting for it",
        "hosted_tools": "this client drops citations, the only sign of a search",
    }
    protocol = "chat"
    bare_settings = ()
    """The settings of a model that no guard is around."""
    takes_links = False
    """Whether the chat model takes a link to a file. Most raise or download it, also when bare."""
    output_methods = (ToolStrategy, ProviderStrategy)
    strategy = ToolStrategy
    interrupt_mode = "batched"
    model_options = (("use_responses_api", False),)

    def __init__(self, url):
        super().__init__(url)
        # Loopback needs no certificates, which take long to load.
        self.http = DefaultHttpxClient(verify=False)
        self.async_http = DefaultAsyncHttpxClient(verify=False)
        self.databases = []

    def model(self, needs):
        return ChatOpenAI(
            model="scripted",
            base_url=self.openai_url,
            api_key="fake",
            max_tokens=needs.max_tokens,
            stream_usage=True,
            max_retries=0,
            http_client=self.http,
            http_async_client=self.async_http,
            **dict(self.model_options),
            **needs.model_settings,
        )

    def saver(self):
        self.databases.append(aiosqlite.connect(":memory:"))
        return AsyncSqliteSaver(self.databases[-1])

    def middleware(self):
        return []

    def tools(self, needs):
        functions = [with_media(f) if f.__name__ in needs.media else f for f in needs.tools]
        tools = [as_tool(function, function.__name__ in needs.direct) for function in functions]
        for each in tools:
            if each.name in needs.artifacts:
                each.response_format = "content_and_artifact"
        tools += needs.mcp_tools or ()
        if needs.sub_agent:
            tools.append(self.expert())
        return tools

    def options(self, needs):
        strategy, middleware = needs.output_method or self.strategy, self.middleware()
        if needs.middleware:
            middleware.append(OwnMiddleware(needs.middleware))
        if needs.detailed_errors:
            middleware.append(ToolRetryMiddleware(max_retries=0))
        if needs.approval:
            reviewed = dict.fromkeys(needs.approval, True)
            middleware.append(
                HumanInTheLoopMiddleware(reviewed, interrupt_mode=self.interrupt_mode)
            )
        return {
            "model": self.model(needs),
            "tools": self.tools(needs),
            "middleware": middleware,
            "response_format": needs.output_type and strategy(needs.output_type),
            "checkpointer": self.saver(),
        }

    def expert(self):
        agent = create_agent(self.model(Needs(model_settings=dict(self.bare_settings))))

        def ask(question: str):
            return agent.invoke({"messages": [question]})["messages"][-1].text

        async def aask(question: str):
            return (await agent.ainvoke({"messages": [question]}))["messages"][-1].text

        return StructuredTool.from_function(ask, aask, SUB_AGENT, "Ask an expert.")

    def connector(self, needs):
        if needs.from_agent is None:
            return LangChainConnector(**self.options(needs), turn_metadata=needs.turn_metadata)
        agent = self.unguarded(needs)
        return LangChainConnector.from_agent(agent, turn_metadata=needs.turn_metadata)

    def unguarded(self, needs):
        return create_agent(**self.options(needs), system_prompt=needs.from_agent)

    def chat(self, connector, agent, mode, conversation_id=None, history=()):
        return CHATS.get(mode.name, GraphChat)(agent, conversation_id, history)

    async def reopen(self, chat, connector, agent, mode):
        return self.chat(connector, agent, mode, chat.conversation_id)

    async def stored(self, chat):
        saver = chat.agent.checkpointer
        await saver.setup()
        rows = [
            row
            for table in ("checkpoints", "writes")
            for row in await saver.conn.execute_fetchall(
                f"SELECT * FROM {table} WHERE thread_id = ?", (chat.conversation_id,)
            )
        ]
        return b"\n".join(c if isinstance(c, bytes) else str(c).encode() for r in rows for c in r)

    def usage(self, chat, events):
        messages = chat.last_state.values["messages"]
        start = max(i for i, message in enumerate(messages) if message.type == "human")
        counts = [m.usage_metadata or {} for m in messages[start:] if isinstance(m, AIMessage)]
        return Usage(*(sum(c.get(k, 0) for c in counts) for k in ("input_tokens", "output_tokens")))

    @contextmanager
    def instrumented(self):
        token = TRACER.set(SpanTracer())
        try:
            yield
        finally:
            TRACER.reset(token)

    def shown_metadata(self, mode, events):
        return [message.response_metadata for message in instances_in(events, AIMessage)]

    async def stored_metadata(self, chat):
        messages = (await chat.state()).values["messages"]
        return [m.response_metadata for m in messages if isinstance(m, AIMessage)]

    async def import_history(self, chat, mode, history, message, metadata):
        passed = convert_to_messages([(m.role, m.content) for m in history])
        for each in passed:
            each.response_metadata = dict(metadata)
        async for _ in chat.execute({"messages": [*passed, ("user", message)]}, mode.streamed):
            pass

    async def pass_tool_result(self, chat, mode, call, result, later):
        asked = {"name": call.name, "args": dict(call.arguments), "id": call.id}
        steps = [AIMessage("", tool_calls=[asked]), ToolMessage(result, tool_call_id=call.id)]
        passed = [("user", "Where is it?"), *steps, *((m.role, m.content) for m in later)]
        async for _ in chat.execute({"messages": passed}, mode.streamed):
            pass

    @asynccontextmanager
    async def mcp_tools(self, command, args):
        async with MCPAdapter(StdioTransport(command, args, keep_alive=False)) as adapter:
            tools = await adapter.list_tools()
            yield tools if self.takes_links else list(map(without_links, tools))

    async def replay(self, agent, mode, history, message, conversation_id):
        passed = [{"role": m.role, "content": m.content} for m in history]
        input = {"messages": [*passed, {"role": "user", "content": message}]}
        chat, outcome = self.chat(None, agent, mode, conversation_id), Outcome()
        if conversation_id is None:
            chat.config = {}
        chat.agent = agent.copy({"checkpointer": None}).with_config(callbacks=[outcome])
        async for _ in chat.execute(input, mode.streamed):
            pass
        return outcome.state["messages"][-1].text, passed

    def refused_runs_in(self, chat, message):
        agent, input, config = chat.agent, {"messages": [("user", message)]}, chat.config
        return [
            lambda: agent.ainvoke(Command(goto=Send("model", input)), config),
            lambda: agent.builder.compile(agent.checkpointer).ainvoke(input, config),
        ]

    async def aclose(self):
        for database in self.databases:
            await database.close()
        self.http.close()
        await self.async_http.aclose()


def all_but(lacks, *features):
    return {name: reason for name, reason in lacks.items() if name not in features}


class PassThrough(AgentMiddleware):
    """With this, an agent has every middleware of the connector's."""

    def before_model(self, state, runtime):
        return None

    def wrap_model_call(self, request, handler):
        return handler(request)

    async def awrap_model_call(self, request, handler):
        return await handler(request)


class LangChainResponsesHarness(LangChainHarness):
    """The other choice wherever there is one: API, strategy, approval mode, user's middleware."""

    name = "LangChain Responses"
    modes = (ASYNC, EVERY_STREAM, SYNC_STREAMED, EVENTS)
    strategy = ProviderStrategy
    interrupt_mode = "per_call"
    protocol = "responses"
    bare_settings = (("store", False),)
    takes_links = True
    offers = (*LangChainHarness.offers, "provider_history")
    history_settings = (
        {"use_previous_response_id": True},
        {"model_kwargs": {"conversation": "conv_1"}},
        {"extra_body": {"conversation": "conv_1"}},
    )
    model_options = (("use_responses_api", True),)
    lacks = {  # noqa: RUF012
        **all_but(LangChainHarness.lacks, "provider_history", "hosted_tools"),
        "spans": "this harness runs with tracing off, the framework's default",
    }

    def instrumented(self):
        return nullcontext()

    def middleware(self):
        return [PassThrough()]

    def unguarded(self, needs):
        return super().unguarded(
            replace(needs, model_settings=needs.model_settings or dict(self.bare_settings))
        )


class ClaudeHarness(LangChainHarness):
    """Claude from 5.5 takes no forced tool, which `ToolStrategy` needs."""

    modes = (ASYNC, EVERY_STREAM, SYNC_STREAMED)
    strategy, output_methods = ProviderStrategy, ()
    offers = (*LangChainHarness.offers, "thinking_budget")
    lacks = all_but(LangChainHarness.lacks, "thinking_budget", "hosted_tools")

    def model(self, needs):
        limit = needs.max_tokens or 2000
        if needs.thinking_budget:
            thinking = {"thinking": {"type": "enabled", "budget_tokens": 1024}}
            return self.claude("claude-sonnet-4-5", limit, thinking)
        return self.claude("claude-sonnet-5-5", limit, needs.model_settings)


class LangChainAnthropicHarness(ClaudeHarness):
    name = "LangChain Anthropic"
    protocol = "anthropic"
    offers = (*ClaudeHarness.offers, "provider_history")
    lacks = all_but(ClaudeHarness.lacks, "provider_history")
    history_settings = ({"model_kwargs": {"extra_body": {"thread": {"type": "create"}}}},)
    takes_links = True

    def claude(self, name, limit, fields):
        return ChatAnthropic(
            model=name, base_url=self.url, api_key="fake", max_retries=0, max_tokens=limit, **fields
        )


class LangChainBedrockHarness(ClaudeHarness):
    name = "LangChain Bedrock"
    protocol = "bedrock"
    modes = (ASYNC, replace(EVERY_STREAM, lacks=WRITES_ON), SYNC_STREAMED)

    @cached_property
    def access(self):
        """The clients are slow to make, so all models share them."""
        given = {"endpoint_url": self.url, "region_name": "us-east-1"}
        given |= {"aws_access_key_id": "fake", "aws_secret_access_key": "fake"}
        config = Config(retries={"total_max_attempts": 1})
        return given | {
            "client": boto3.client("bedrock-runtime", config=config, **given),
            "bedrock_client": boto3.client("bedrock", config=config, **given),
        }

    def claude(self, name, limit, fields):
        return ChatBedrockConverse(
            model=f"us.anthropic.{name}",
            max_tokens=limit,
            additional_model_request_fields=fields or None,
            **self.access,
        )


class LangChainGeminiHarness(LangChainHarness):
    name = "LangChain Gemini"
    protocol = "gemini"
    lacks = all_but(LangChainHarness.lacks, "hosted_tools") | {
        "shared_ids": "also without a guard, the Gemini client sends one result for each id"
    }
    modes = (ASYNC, EVERY_STREAM, SYNC_STREAMED)

    @cached_property
    def gemini(self):
        """Its client is slow to make, so all models are copies of this one."""
        return ChatGoogleGenerativeAI(
            model="gemini-3-flash-preview",
            base_url=self.url,
            api_key="fake",
            vertexai=False,
            max_retries=1,
        )

    def model(self, needs):
        return self.gemini.model_copy(update={"max_output_tokens": needs.max_tokens})
