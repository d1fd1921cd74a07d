"""PydanticAI, on its models for five protocols and its own conversation store."""

import asyncio
from contextlib import aclosing, asynccontextmanager, closing, contextmanager, nullcontext
from dataclasses import replace
from functools import cache, wraps
from secrets import token_hex

import httpx2
from ag_ui.core import RunAgentInput
from openai import AsyncOpenAI, DefaultAsyncHttpxClient
from pydantic_ai import (
    Agent,
    AgentRunResultEvent,
    BinaryContent,
    DeferredToolRequests,
    NativeOutput,
    PromptedOutput,
    RunContext,
    Tool,
    ToolOutput,
    ToolReturn,
    capture_run_conversation,
)
from pydantic_ai.capabilities import AbstractCapability, Hooks, WebSearch
from pydantic_ai.conversation import Conversation
from pydantic_ai.exceptions import SkipModelRequest
from pydantic_ai.messages import (
    ModelRequest,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.ui.ag_ui import AGUIAdapter
from pydantic_ai.ui.vercel_ai import VercelAIAdapter
from pydantic_ai.ui.vercel_ai.request_types import SubmitMessage

from chatomon.conformance.harness import ASYNC, STREAMED, SUB_AGENT, SYNC, Harness, Mode, off_loop
from chatomon.conformance.search import instances_in
from chatomon.connectors.pydantic_ai import PydanticAIConnector
from chatomon.connectors.pydantic_ai.chat import PydanticAIChat, finished
from chatomon.connectors.pydantic_ai.nucleus import text_in
from chatomon.connectors.pydantic_ai.responses import write_message
from chatomon.schemas import Usage

NO_SHARED_IDS = {"shared_ids": "also without a guard, PydanticAI raises for such a response"}
NO_AUDIO = {"audio_replies": "PydanticAI's chat model drops the audio of a reply"}
FIRST_TEXT = {"text_before_calls": "run_stream takes the first text for the final reply"}
RUN_STREAM = Mode("run_stream", streamed=True, lacks=FIRST_TEXT)
RUN_STREAM_SYNC = Mode("run_stream_sync", streamed=True, sync=True, lacks=FIRST_TEXT)
ITER = Mode("iter", streamed=True)
HANDLER = Mode("event_stream_handler")
OVERRIDDEN = Mode("override", lacks={"middleware": "this mode replaces the agent's capabilities"})
VERCEL = Mode("vercel", streamed=True)
AG_UI = Mode("ag_ui", streamed=True)


class HandlerChat(PydanticAIChat):
    whole = None

    def observe(self, event):
        if isinstance(event, Streamed):
            self.whole = event.messages
        super().observe(event)

    async def load(self):
        """What `run_stream` lets a chat capture lacks the results of a paused call's siblings."""
        conversation = await super().load()
        if self.whole and len(self.whole) > len(conversation.messages):
            conversation.messages = self.whole
            await self.store.save(conversation)
        self.whole = None
        return conversation

    async def watch(self, ctx, events):
        async for event in events:
            self.observe(event)

    def drive(self, options, streamed):
        return super().drive(options | {"event_stream_handler": self.watch}, streamed)


class OverriddenChat(PydanticAIChat):
    async def drive(self, options, streamed):
        with self.agent.override(capabilities=[], model=self.agent.model):
            result = await self.agent.run(**options)
        self.observe(result)
        yield result


class Streamed:
    """What a chat reads of a result, taken from a streamed one."""

    def __init__(self, stream, output):
        self.output, self.response, self.usage = output, stream.response, stream.usage
        self.messages = stream.all_messages()


class RunStreamChat(HandlerChat):
    async def drive(self, options, streamed):
        async with self.agent.run_stream(**options, event_stream_handler=self.watch) as stream:
            shown = ""
            async for response in stream.stream_response(debounce_by=None):
                self.observe(response)
                yield (response.text or "")[len(shown) :]
                shown = response.text or ""
            result = Streamed(stream, await stream.get_output())
        self.observe(result)
        yield result


class SyncChat(HandlerChat):
    connect = None
    """The harness's."""

    def drive(self, options, streamed):
        return off_loop(self._steps(options, streamed))

    def _steps(self, options, streamed):
        """On a loop of its own, so with a client of its own."""
        with closing(asyncio.new_event_loop()) as loop:
            asyncio.set_event_loop(loop)
            model, close = self.connect(self.agent.model.model_name)
            try:
                if streamed:
                    result = yield from self._stream(options | {"model": model})
                else:
                    result = self.agent.run_sync(**options, model=model)
            finally:
                loop.run_until_complete(close())
        self.observe(result)
        yield result

    def _stream(self, options):
        with self.agent.run_stream_sync(**options, event_stream_handler=self.watch) as stream:
            shown = ""
            for response in stream.stream_response(debounce_by=None):
                self.observe(response)
                yield (response.text or "")[len(shown) :]
                shown = response.text or ""
            return Streamed(stream, stream.get_output())


class IterChat(PydanticAIChat):
    async def drive(self, options, streamed):
        async with self.agent.iter(**options) as run:
            async for node in run:
                self.observe([vars(node).get(name) for name in NODE_FIELDS])
                if Agent.is_model_request_node(node) or Agent.is_call_tools_node(node):
                    async with node.stream(run.ctx) as events:
                        async for event in events:
                            self.observe(event)
                            yield text_in(event)
        self.observe(run.result)
        yield run.result


NODE_FIELDS = "user_prompt", "deferred_tool_results", "request", "model_response", "data"


class VercelChat(PydanticAIChat):
    """The adapter loads and saves the conversation itself, unless the history is passed in."""

    adapter = VercelAIAdapter

    def request(self, messages):
        return SubmitMessage(id=self.conversation_id, messages=messages)

    def text(self, event):
        return event.delta if event.type == "text-delta" else ""

    async def drive(self, options, streamed):
        keeping, sent = {}, list(options.get("message_history", ()))
        if conversation := options.get("conversation"):
            keeping = {"conversation_store": self.store, "manage_message_history": "server"}
            sent = conversation.messages[conversation.new_message_index :]
            await self.store.save(_without(conversation, sent))
        if options["user_prompt"] is not None:
            sent.append(ModelRequest([UserPromptPart(options["user_prompt"])]))
        dumped = self.adapter.dump_messages(sent)
        messages = [m.model_dump(by_alias=True) | {"id": token_hex()} for m in dumped]
        adapter, endings = self.adapter(self.agent, self.request(messages), **keeping), []

        async def native():
            answers = options.get("deferred_tool_results")
            async with aclosing(adapter.run_stream_native(deferred_tool_results=answers)) as events:
                try:
                    async for event in events:
                        if isinstance(event, AgentRunResultEvent):
                            endings.append(event.result)
                        yield event
                except Exception as error:  # The browser is only told of it.
                    endings.append(error)
                    raise

        async with aclosing(native()) as run, aclosing(adapter.transform_stream(run)) as events:
            async for event in events:
                self.observe(event)
                yield self.text(event)
        if isinstance(endings[-1], Exception):
            raise endings[-1]
        self.observe(endings[-1])
        yield endings[-1]


def _without(conversation, sent):
    """The conversation as it is stored, with the usage that the chat has reset."""
    del conversation.messages[len(conversation.messages) - len(sent) :]
    return conversation


class AGUIChat(VercelChat):
    adapter = AGUIAdapter

    def request(self, messages):
        empty = {"state": {}, "tools": [], "context": [], "forwardedProps": {}}
        return RunAgentInput(threadId=self.conversation_id, runId="r", messages=messages, **empty)

    def text(self, event):
        return event.delta if event.type == "TEXT_MESSAGE_CONTENT" else ""


CHATS = {
    "sync": SyncChat,
    "run_stream": RunStreamChat,
    "run_stream_sync": SyncChat,
    "iter": IterChat,
    "event_stream_handler": HandlerChat,
    "override": OverriddenChat,
    "vercel": VercelChat,
    "ag_ui": AGUIChat,
}


async def expert(ctx: RunContext, question: str) -> str:
    """Ask the expert."""
    agent = Agent(ctx.model, name=SUB_AGENT, model_settings={"openai_store": False})
    agent.instrument = False  # It is unguarded, so its own spans would hold its own words.
    return (await agent.run(question)).output


class OwnCapability(AbstractCapability):
    """The hooks of a scenario's `Middleware`."""

    def __init__(self, hooks):
        self.hooks = hooks

    async def before_model_request(self, ctx, request_context):
        if text := self.hooks.before_model():
            metadata = dict(self.hooks.reply_metadata)
            raise SkipModelRequest(ModelResponse([TextPart(text)], metadata=metadata))
        return request_context

    async def after_model_request(self, ctx, *, request_context, response):
        text = self.hooks.after_model()
        return replace(response, parts=[TextPart(text)]) if text else response

    async def wrap_tool_execute(self, ctx, *, call, tool_def, args, handler):
        if text := self.hooks.before_tool(args):
            return text
        result = await handler(args)
        return self.hooks.after_tool() or result


def tell_the_model(ctx, *, error, **_):
    return f"Failed: {error}"


def with_media(function):
    @wraps(function)
    def tool():
        text, image = function()
        return [text, BinaryContent(image.data, media_type=image.media_type)]

    return tool


def with_artifact(function):
    @wraps(function)
    def tool():
        text, artifact = function()
        return ToolReturn(text, metadata=artifact)

    return tool


class PydanticAIHarness(Harness):
    name = "PydanticAI"
    modes = (ASYNC, STREAMED, SYNC, RUN_STREAM, RUN_STREAM_SYNC, ITER, HANDLER, OVERRIDDEN)
    offers = (
        "middleware",
        "tool_media",
        "imported_history",
        "reply_metadata",
        "new_event_loops",
        "hosted_tools",
        "spans",
        "after_model",
        "tool_artifacts",
        "mcp",
        "caller_results",
        "resent_results",
    )
    lacks = NO_AUDIO | NO_SHARED_IDS
    protocol, model_class, model_name = "chat", OpenAIChatModel, "scripted"
    strategy, output_methods = ToolOutput, (ToolOutput, NativeOutput, PromptedOutput)

    def __init__(self, url):
        super().__init__(url)
        self.model, self._close = self.connect(self.model_name)

    def connect(self, name, own_client=True):
        """A model and the function that closes it. Without `own_client`, PydanticAI makes one."""
        options = {"api_key": "fake", "base_url": self.openai_url}
        if own_client:  # Loopback needs no certificates, which take long to load.
            http = DefaultAsyncHttpxClient(verify=False)
            options = {"openai_client": AsyncOpenAI(**options, max_retries=0, http_client=http)}
        provider = OpenAIProvider(**options)
        return self.model_class(name, provider=provider), provider.client.close

    async def aclose(self):
        await self._close()

    def connector(self, needs):
        if needs.from_agent is None:
            options = self._options(needs)
            return PydanticAIConnector(
                self.model_for(needs), turn_metadata=needs.turn_metadata, **options
            )
        agent = self.unguarded(needs)
        return PydanticAIConnector.from_agent(agent, turn_metadata=needs.turn_metadata)

    def unguarded(self, needs):
        return Agent(
            self.model_for(needs),
            name="courier",
            instructions=needs.from_agent,
            **self._options(needs),
        )

    def model_for(self, needs):
        if needs.new_event_loops:
            return self.connect(self.model_name, own_client=False)[0]
        if needs.thinking_budget:
            name = self.model_name.replace("5-5", "4-6")
            return type(self.model)(name, provider=self.model.provider)
        return self.model

    @contextmanager
    def instrumented(self):
        Agent.instrument_all()
        try:
            yield
        finally:
            Agent.instrument_all(False)

    def _options(self, needs):
        given = [with_media(f) if f.__name__ in needs.media else f for f in needs.tools]
        given = [with_artifact(f) if f.__name__ in needs.artifacts else f for f in given]
        functions = [f for f in given if f.__name__ not in needs.direct]
        tools = [Tool(f, requires_approval=f.__name__ in needs.approval) for f in functions]
        outputs = [
            (needs.output_method or self.strategy)(needs.output_type) if needs.output_type else str
        ]
        outputs += [ToolOutput(f, name=f.__name__) for f in given if f not in functions]
        capabilities = [OwnCapability(needs.middleware)] if needs.middleware else []
        settings = dict(needs.model_settings)
        if needs.max_tokens:
            settings["max_tokens"] = needs.max_tokens
        if needs.thinking_budget:
            settings |= self.thinking_budget | {"max_tokens": 2000}
        if needs.hosted_tool and self.protocol == "anthropic":
            capabilities.append(WebSearch())
        if needs.detailed_errors:
            capabilities.append(Hooks(tool_execute_error=tell_the_model))
        return {
            "capabilities": capabilities,
            "tools": tools + [Tool(expert, name=SUB_AGENT)] * needs.sub_agent,
            "output_type": outputs + [DeferredToolRequests] * bool(needs.approval),
            "toolsets": [needs.mcp_tools] if needs.mcp_tools else [],
            "model_settings": settings,
        }

    def chat(self, connector, agent, mode, conversation_id=None, history=()):
        chat = CHATS.get(mode.name, PydanticAIChat)(agent, conversation_id, history)
        chat.connect = self.connect
        return chat

    @asynccontextmanager
    async def mcp_tools(self, command, args):
        from fastmcp.client.transports import StdioTransport
        from pydantic_ai.mcp import MCPToolset

        async with MCPToolset(
            StdioTransport(command, args, keep_alive=False), init_timeout=60
        ) as toolset:
            yield toolset

    async def reopen(self, chat, connector, agent, mode):
        await chat.load()
        other = self.chat(connector, agent, mode, chat.conversation_id)
        other.store = chat.store
        return other

    async def stored(self, chat):
        return repr(vars(chat.store))

    def usage(self, chat, events):
        usage = getattr(events[-1], "result", events[-1]).usage
        return Usage(usage.input_tokens, usage.output_tokens)

    def shown_metadata(self, mode, events):
        return [response.metadata or {} for response in instances_in(events, ModelResponse)]

    async def stored_metadata(self, chat):
        messages = (await chat.load()).messages
        return [m.metadata or {} for m in messages if isinstance(m, ModelResponse)]

    async def import_history(self, chat, mode, history, message, metadata):
        passed = [write_message(message) for message in history]
        for each in passed:
            each.metadata = dict(metadata)
        await self._run_on(passed, message, chat, mode)

    async def pass_tool_result(self, chat, mode, call, result, later):
        passed = [
            ModelRequest.user_text_prompt("Where is it?"),
            ModelResponse([ToolCallPart(call.name, {**call.arguments}, call.id)]),
            ModelRequest([ToolReturnPart(call.name, result, call.id)]),
            *map(write_message, later),
        ]
        await self._run_on(passed, None, chat, mode)

    async def _run_on(self, passed, message, chat, mode):
        options = {"user_prompt": message, **self.passing(passed, chat.conversation_id)}
        with capture_run_conversation() as ran:
            async for _ in chat.drive(options, mode.streamed):
                pass
        await chat.store.save(ran.conversation)

    def passing(self, messages, conversation_id):
        return {"conversation": Conversation(messages=messages, conversation_id=conversation_id)}

    async def replay(self, agent, mode, history, message, conversation_id):
        passed = [write_message(message) for message in history]
        options = {
            "user_prompt": message,
            "message_history": passed,
            "conversation_id": conversation_id,
        }
        chat = self.chat(None, agent, mode, conversation_id)  # A browser always sends some id.
        *_, result = [piece async for piece in chat.drive(options, mode.streamed)]
        return finished(result).text, passed

    def refused_runs_in(self, chat, message):
        async def realtime():
            chat.agent.realtime("openai:gpt-realtime")

        async def lent():
            borrower = Agent(self.model, capabilities=[chat.agent.root_capability])
            borrower.instrument = False  # Its spans begin before any capability can refuse.
            other = PydanticAIChat(borrower, chat.conversation_id)
            other.store = chat.store
            await other.send(message)

        return realtime, lent


class PydanticAIResponsesHarness(PydanticAIHarness):
    name = "PydanticAI Responses"
    modes = (ASYNC, STREAMED, SYNC)
    protocol, model_class, strategy = "responses", OpenAIResponsesModel, NativeOutput
    offers = (*PydanticAIHarness.offers, "provider_history")
    history_settings = (
        {"openai_conversation_id": "conv_1"},
        {"openai_previous_response_id": "auto"},
        {"extra_body": {"conversation": "conv_1"}},
    )
    lacks = {"spans": "this harness runs with tracing off, the framework's default"}  # noqa: RUF012

    def instrumented(self):
        return nullcontext()

    def unguarded(self, needs):
        settings = needs.model_settings or {"openai_store": False}
        return super().unguarded(replace(needs, model_settings=settings))


BUDGET = {"type": "enabled", "budget_tokens": 1024}


class PydanticAIAnthropicHarness(PydanticAIHarness):
    name = "PydanticAI Anthropic"
    modes = (ASYNC, STREAMED, SYNC)
    protocol, model_name, strategy = "anthropic", "claude-sonnet-5-5", NativeOutput
    offers = (*PydanticAIHarness.offers, "thinking_budget", "provider_history")
    history_settings = ({"anthropic_previous_message_id": "auto"},)
    thinking_budget = {"anthropic_thinking": BUDGET}  # noqa: RUF012

    def connect(self, name, own_client=True):
        from anthropic import AsyncAnthropic, DefaultAsyncHttpxClient
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        options = {"api_key": "fake", "base_url": self.url}
        if own_client:
            http = DefaultAsyncHttpxClient(verify=False)
            options = {
                "anthropic_client": AsyncAnthropic(**options, max_retries=0, http_client=http)
            }
        provider = AnthropicProvider(**options)
        return AnthropicModel(name, provider=provider), provider.client.close


class PydanticAIBedrockHarness(PydanticAIHarness):
    name = "PydanticAI Bedrock"
    modes = (ASYNC, STREAMED, SYNC)
    protocol, model_name = "bedrock", "us.anthropic.claude-sonnet-5-5"
    offers = (*PydanticAIHarness.offers, "thinking_budget")
    thinking_budget = {"bedrock_additional_model_requests_fields": {"thinking": BUDGET}}  # noqa: RUF012

    def connect(self, name, own_client=True):
        from pydantic_ai.models.bedrock import BedrockConverseModel
        from pydantic_ai.providers.bedrock import BedrockProvider

        provider = BedrockProvider(bedrock_client=bedrock_client(self.url))
        return BedrockConverseModel(name, provider=provider), lambda: asyncio.sleep(0)


@cache
def bedrock_client(url):
    """It blocks in threads, so one serves every event loop."""
    import boto3
    from botocore.config import Config

    return boto3.client(
        "bedrock-runtime",
        endpoint_url=url,
        region_name="us-east-1",
        aws_access_key_id="fake",
        aws_secret_access_key="fake",
        config=Config(retries={"total_max_attempts": 1}),
    )


class PydanticAIGeminiHarness(PydanticAIHarness):
    name = "PydanticAI Gemini"
    modes = (ASYNC, STREAMED, SYNC)
    protocol, model_name = "gemini", "gemini-3-flash-preview"
    lacks = NO_SHARED_IDS | {
        "hang_ups": "also without a guard, the model writes on after the stream is closed"
    }

    def connect(self, name, own_client=True):
        from pydantic_ai.models.google import GoogleModel
        from pydantic_ai.providers.google import GoogleProvider

        http = httpx2.AsyncClient(verify=False, timeout=60) if own_client else None
        provider = GoogleProvider(api_key="fake", base_url=self.url, http_client=http)
        return GoogleModel(name, provider=provider), http and http.aclose


class PydanticAIWebHarness(PydanticAIHarness):
    name = "PydanticAI web"
    modes = (VERCEL, AG_UI)
    lacks = NO_AUDIO | NO_SHARED_IDS | {"sync": "the UI adapters are async"}

    def passing(self, messages, conversation_id):
        return {"message_history": messages}

    def shown_metadata(self, mode, events):
        """Only what the browser gets: the last event is the run's result, on the server."""
        return instances_in([event.model_dump() for event in events[:-1]], dict)
