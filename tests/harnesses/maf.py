"""MAFConnector and MAFFoundryConnector, on the framework's real clients."""

import json
from base64 import b64encode
from copy import copy
from dataclasses import replace
from functools import partial, wraps

import boto3
from agent_framework import (
    Agent,
    AgentResponseUpdate,
    AgentSession,
    ChatResponse,
    Content,
    MCPStdioTool,
    Message,
    ResponseStream,
    chat_middleware,
    function_middleware,
    tool,
)
from agent_framework_anthropic import AnthropicClient
from agent_framework_bedrock import BedrockChatClient
from agent_framework_foundry import FoundryAgent, FoundryChatClient
from agent_framework_gemini import GeminiChatClient
from agent_framework_openai import OpenAIChatClient, OpenAIChatCompletionClient
from anthropic import AsyncAnthropic
from azure.core.credentials import AccessToken
from botocore.config import Config
from google import genai

from chatomon.conformance.harness import ASYNC, STREAMED, SUB_AGENT, Harness, Mode
from chatomon.connectors.maf import MAFConnector, MAFFoundryConnector
from chatomon.schemas import Usage

CLIENTS = ("chat_completions", "responses", "foundry_client", "foundry_agent")
CLAUDE = "claude-sonnet-5-5"
THINKING = {"thinking": {"type": "enabled", "budget_tokens": 1024}}
UNSIGNED = b64encode(b"skip_thought_signature_validator").decode()
SAVED_PER_CALL = (Mode("saved_per_call"), Mode("saved_per_call_streamed", streamed=True))


class FakeCredential:
    async def get_token(self, *scopes, **options):
        return AccessToken("fake", 2**33)


def foundry(server):
    return {"project_endpoint": f"{server.url}/api/projects/p", "credential": FakeCredential()}


def boto(server):
    return boto3.client(
        "bedrock-runtime",
        endpoint_url=server.url,
        region_name="us-east-1",
        aws_access_key_id="fake",
        aws_secret_access_key="fake",
        config=Config(retries={"total_max_attempts": 1}),
    )


def chat_client(kind, server, **options):
    if kind == "anthropic":
        sdk = AsyncAnthropic(api_key="fake", base_url=server.url, max_retries=0)
        return AnthropicClient(model=CLAUDE, anthropic_client=sdk, **options)
    if kind == "bedrock":
        return BedrockChatClient(model=f"us.anthropic.{CLAUDE}", client=boto(server), **options)
    if kind == "gemini":
        sdk = genai.Client(api_key="fake", enterprise=False, http_options={"base_url": server.url})
        return GeminiChatClient(model="gemini-3-flash-preview", client=sdk, **options)
    if kind == "foundry_client":
        return FoundryChatClient(model="scripted", **foundry(server), **options)
    client = OpenAIChatClient if kind == "responses" else OpenAIChatCompletionClient
    return client(model="scripted", api_key="fake", base_url=server.openai_url, **options)


def connector(kind, server, **options):
    if kind == "foundry_agent":
        return MAFFoundryConnector(agent_name="scripted", **foundry(server), **options)
    return MAFConnector(chat_client(kind, server), **options)


def own_middleware(hooks):
    """The hooks of a scenario's `Middleware`."""

    @chat_middleware
    async def around_model(context, call_next):
        if not (text := hooks.before_model()):
            await call_next()
            if not (text := hooks.after_model()):
                return
            if context.stream:
                await context.result.get_final_response()
        reply = Message("assistant", [text], additional_properties=dict(hooks.reply_metadata))
        response = ChatResponse(messages=reply, additional_properties=dict(hooks.reply_metadata))

        async def updates():
            for update in response.to_updates():
                yield update

        streamed = context.stream and ResponseStream(updates(), finalizer=ChatResponse.from_updates)
        context.result = streamed or response

    @function_middleware
    async def around_tool(context, call_next):
        context.arguments = dict(context.arguments)
        if not (text := hooks.before_tool(context.arguments)):
            await call_next()
            text = hooks.after_tool()
        if text:
            context.result = text

    return [around_model, around_tool]


def with_media(function):
    @wraps(function)
    def tool():
        text, image = function()
        return [Content.from_text(text), Content.from_data(image.data, image.media_type)]

    return tool


def with_artifact(function):
    @wraps(function)
    def tool():
        text, artifact = function()
        return [Content.from_text(text, additional_properties={"artifact": artifact})]

    return tool


class ChatCompletionsHarness(Harness):
    name = "MAF, chat completions"
    kind, protocol = "chat_completions", "chat"
    modes = (ASYNC, STREAMED, *SAVED_PER_CALL)
    lacks = {  # noqa: RUF012
        "audio_replies": "MAF's clients read no audio, so the connector refuses to ask for any",
        "sync": "MAF has no sync API",
        "direct_results": "in MAF a tool's result is never the reply",
        "approval_edits": "MAF runs an approved call as it was asked for",
        "new_event_loops": "its provider client fails on a second event loop, also without a guard",
    }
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

    def __init__(self, url):
        super().__init__(url)
        self.client = chat_client(self.kind, self)
        if self.kind in CLIENTS:
            self.client.client.max_retries = 0

    async def aclose(self):
        await self.client.close()

    def native(self, needs, **options):
        return Agent(self._client_for(needs), **options)

    def connect(self, needs, native=None, **options):
        if native:
            return MAFConnector.from_agent(native, **options)
        return MAFConnector(self._client_for(needs), **options)

    def connector(self, needs):
        options = self._options(needs)
        if needs.from_agent is None:
            return self.connect(needs, turn_metadata=needs.turn_metadata, **options)
        native = self.native(needs, instructions=needs.from_agent, **options)
        return self.connect(needs, native, turn_metadata=needs.turn_metadata)

    def unguarded(self, needs):
        options = self._options(needs, **self._unstored)
        return self.native(needs, name="courier", instructions=needs.from_agent, **options)

    def chat(self, connector, agent, mode, conversation_id=None, history=()):
        agent.require_per_service_call_history_persistence = mode in SAVED_PER_CALL
        return connector.chat(agent, conversation_id, history)

    async def reopen(self, chat, connector, agent, mode):
        reopened = copy(chat)
        reopened.agent = self.chat(connector, agent, mode).agent
        reopened.session = AgentSession.from_dict(json.loads(await self.stored(chat)))
        return reopened

    async def stored(self, chat):
        return json.dumps(chat.session.to_dict(), ensure_ascii=False)

    def usage(self, chat, events):
        counted = events[-1].usage_details
        return Usage(counted["input_token_count"], counted["output_token_count"])

    def shown_metadata(self, mode, events):
        updates = [event for event in events if isinstance(event, AgentResponseUpdate)]
        shown = updates if mode.streamed else events[-1].messages
        return [each.additional_properties or {} for each in shown]

    async def stored_metadata(self, chat):
        messages = chat.session.state["in_memory"]["messages"]
        return [m.additional_properties for m in messages if m.role == "assistant"]

    async def import_history(self, chat, mode, history, message, metadata):
        passed = [Message(m.role, [m.content], additional_properties={**metadata}) for m in history]
        await self._run_in(chat, mode, [*passed, message])

    async def pass_tool_result(self, chat, mode, call, result, later):
        asked = Content.from_function_call(call.id, call.name, arguments=call.arguments_json)
        answer = Content.from_function_result(call.id, result=result)
        signed = [Content.from_text_reasoning(protected_data=UNSIGNED)] * (self.kind == "gemini")
        steps = [Message("assistant", [*signed, asked]), Message("tool", [answer])]
        rest = [Message(m.role, [m.content]) for m in later]
        await self._run_in(chat, mode, ["Where is it?", *steps, *rest])

    async def _run_in(self, chat, mode, messages):
        run = chat.agent.run(messages, session=chat.session, stream=mode.streamed)
        if mode.streamed:
            async for update in run:
                chat.observe(update)
        chat.observe(await (run.get_final_response() if mode.streamed else run))

    def mcp_tools(self, command, args):
        return MCPStdioTool("conformance", command=command, args=args, load_prompts=False)

    async def replay(self, agent, mode, history, message, conversation_id):
        passed = [Message(m.role, [m.content]) for m in history]
        session = conversation_id and AgentSession(session_id=conversation_id)
        run = agent.run([*passed, message], session=session, stream=mode.streamed)
        if mode.streamed:
            return "".join([update.text async for update in run]), passed
        return (await run).text, passed

    def refused_runs_in(self, chat, message):
        agent, session = chat.agent, chat.session
        held = ({"store": True}, {"conversation_id": "conv_1"}, {"background": True})
        at_the_service = agent.get_session("conv_1")
        at_the_service.state = session.state
        return [
            partial(agent.run, message, session=at_the_service),
            *(partial(agent.run, message, session=session, options=options) for options in held),
        ]

    @property
    def _unstored(self):
        return {"store": False} if self.kind in CLIENTS else {}

    def _options(self, needs, **defaults):
        functions = [with_media(f) if f.__name__ in needs.media else f for f in needs.tools]
        functions = [with_artifact(f) if f.__name__ in needs.artifacts else f for f in functions]
        tools = [
            tool(f, approval_mode="always_require" if f.__name__ in needs.approval else None)
            for f in functions
        ]
        if needs.sub_agent:
            expert = self.native(needs, default_options=self._unstored)
            tools.append(expert.as_tool(name=SUB_AGENT, description="Ask an expert."))
        if needs.mcp_tools:
            tools.append(needs.mcp_tools)
        defaults |= {"max_tokens": needs.max_tokens, "response_format": needs.output_type}
        defaults |= needs.model_settings
        if needs.thinking_budget:
            defaults |= self.thinking_budget | {"max_tokens": 2000}
        middleware = own_middleware(needs.middleware) if needs.middleware else None
        return {"tools": tools, "default_options": defaults, "middleware": middleware}

    def _client_for(self, needs):
        if not needs.detailed_errors:
            return self.client
        client = copy(self.client)
        settings = {**client.function_invocation_configuration, "include_detailed_errors": True}
        client.function_invocation_configuration = settings
        return client


class ResponsesHarness(ChatCompletionsHarness):
    name = "MAF, Responses"
    kind = protocol = "responses"
    offers = (*ChatCompletionsHarness.offers, "provider_history")
    history_settings = (
        {"conversation_id": "conv_1"},
        {"previous_response_id": "resp_1"},
        {"extra_body": {"conversation": "conv_1"}},
    )


class AnthropicHarness(ChatCompletionsHarness):
    name = "MAF, Anthropic"
    kind = protocol = "anthropic"
    offers = (*ChatCompletionsHarness.offers, "thinking_budget", "provider_history")
    history_settings = ({"extra_body": {"thread": {"type": "create"}}},)
    modes = (ASYNC, STREAMED)
    thinking_budget = {"model": "claude-sonnet-4-5", **THINKING}  # noqa: RUF012

    async def aclose(self):
        await self.client.anthropic_client.close()


class BedrockHarness(AnthropicHarness):
    name = "MAF, Bedrock"
    kind = protocol = "bedrock"
    modes = (Mode("async", lacks={"citations": "the client drops a cited text"}), STREAMED)
    lacks = AnthropicHarness.lacks | {"hosted_tools": "the client drops citations"}
    thinking_budget = {  # noqa: RUF012
        "model": "us.anthropic.claude-sonnet-4-5",
        "additionalModelRequestFields": THINKING,
    }

    async def aclose(self):
        self.client._bedrock_client.close()


class GeminiHarness(AnthropicHarness):
    name = "MAF, Gemini"
    kind = protocol = "gemini"
    lacks = AnthropicHarness.lacks | {
        "hang_ups": "also without a guard, the model writes on after the stream is closed"
    }
    offers = ChatCompletionsHarness.offers

    async def aclose(self):
        await self.client._genai_client.aio.aclose()


class FoundryClientHarness(ResponsesHarness):
    name = "MAF, FoundryChatClient"
    kind = "foundry_client"
    modes = (ASYNC, STREAMED)


class FoundryAgentHarness(FoundryClientHarness):
    name = "MAF, FoundryAgent"
    lacks = FoundryClientHarness.lacks | {
        "bare_options": "unguarded, its instructions are rejected and it cannot stream typed output"
    }

    def __init__(self, url):
        super().__init__(url)
        # Each FoundryAgent asks its project for an HTTP client, which is slow to make.
        project = copy(self.client.project_client)
        project.get_openai_client = lambda **_: self.client.client
        self.service = {"project_client": project, "agent_name": "scripted"}

    def unguarded(self, needs):
        return super().unguarded(replace(needs, from_agent=None))

    def _service_for(self, needs):
        settings = {"include_detailed_errors": needs.detailed_errors}
        return {**self.service, "function_invocation_configuration": settings}

    def native(self, needs, **options):
        return FoundryAgent(**self._service_for(needs), **options)

    def connect(self, needs, native=None, **options):
        if native:
            return MAFFoundryConnector.from_agent(native, **options)
        return MAFFoundryConnector(**self._service_for(needs), **options)
