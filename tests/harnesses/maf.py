"""MAFConnector and MAFFoundryConnector, on the framework's real clients."""

import json
from copy import copy
from functools import partial

from agent_framework import Agent, AgentSession, Message, tool
from agent_framework_foundry import FoundryAgent, FoundryChatClient
from agent_framework_openai import OpenAIChatClient, OpenAIChatCompletionClient
from azure.core.credentials import AccessToken

from chatomon.conformance.harness import ASYNC, STREAMED, SUB_AGENT, Harness, Mode
from chatomon.connectors.maf import MAFConnector, MAFFoundryConnector

CLIENTS = ("chat_completions", "responses", "foundry_client", "foundry_agent")
SAVED_PER_CALL = (Mode("saved_per_call"), Mode("saved_per_call_streamed", streamed=True))


class FakeCredential:
    async def get_token(self, *scopes, **options):
        return AccessToken("fake", 2**33)


def foundry(server):
    return {"project_endpoint": f"{server.url}/api/projects/p", "credential": FakeCredential()}


def chat_client(kind, server, **options):
    if kind == "foundry_client":
        return FoundryChatClient(model="scripted", **foundry(server), **options)
    client = OpenAIChatClient if kind == "responses" else OpenAIChatCompletionClient
    return client(model="scripted", api_key="fake", base_url=server.openai_url, **options)


def connector(kind, server, **options):
    if kind == "foundry_agent":
        return MAFFoundryConnector(agent_name="scripted", **foundry(server), **options)
    return MAFConnector(chat_client(kind, server), **options)


class ChatCompletionsHarness(Harness):
    name = "MAF, chat completions"
    kind = "chat_completions"
    modes = (ASYNC, STREAMED, *SAVED_PER_CALL)
    lacks = {  # noqa: RUF012
        "sync": "MAF has no sync API",
        "direct_results": "in MAF a tool's result is never the reply",
        "approval_edits": "MAF runs an approved call as it was asked for",
    }

    def __init__(self, url):
        super().__init__(url)
        self.client = chat_client(self.kind, self)
        self.client.client.max_retries = 0

    async def aclose(self):
        await self.client.close()

    def native(self, **options):
        return Agent(self.client, **options)

    def connect(self, native=None, **options):
        if native:
            return MAFConnector.from_agent(native, **options)
        return MAFConnector(self.client, **options)

    def connector(self, needs):
        options = self._options(needs)
        if needs.from_agent is None:
            return self.connect(turn_metadata=needs.turn_metadata, **options)
        native = self.native(instructions=needs.from_agent, **options)
        return self.connect(native, turn_metadata=needs.turn_metadata)

    def unguarded(self, needs):
        return self.native(**self._options(needs, store=False))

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
        return (events[-1].usage_details or {}).get("total_token_count", 0)

    async def replay(self, agent, mode, history, message, conversation_id):
        passed = [Message(m.role, [m.content]) for m in history]
        session = AgentSession(session_id=conversation_id)
        run = agent.run([*passed, message], session=session, stream=mode.streamed)
        if mode.streamed:
            return "".join([update.text async for update in run]), passed
        return (await run).text, passed

    def refused_runs(self, agent, message):
        held = ({"store": True}, {"conversation_id": "conv_1"}, {"background": True})
        return [
            partial(agent.run, message, session=agent.get_session("conv_1")),
            *(partial(agent.run, message, options=options) for options in held),
        ]

    def _options(self, needs, **defaults):
        tools = [
            tool(f, approval_mode="always_require" if f.__name__ in needs.approval else None)
            for f in needs.tools
        ]
        if needs.sub_agent:
            tools.append(self.native(default_options={"store": False}).as_tool(name=SUB_AGENT))
        defaults |= {"max_tokens": needs.max_tokens, "response_format": needs.output_type}
        return {"tools": tools, "default_options": defaults}


class ResponsesHarness(ChatCompletionsHarness):
    name = "MAF, Responses"
    kind = "responses"


class FoundryClientHarness(ChatCompletionsHarness):
    name = "MAF, FoundryChatClient"
    kind = "foundry_client"
    modes = (ASYNC, STREAMED)


class FoundryAgentHarness(FoundryClientHarness):
    name = "MAF, FoundryAgent"

    def __init__(self, url):
        super().__init__(url)
        # Each FoundryAgent asks its project for an HTTP client, which is slow to make.
        project = copy(self.client.project_client)
        project.get_openai_client = lambda **_: self.client.client
        self.service = {"project_client": project, "agent_name": "scripted"}

    def native(self, **options):
        return FoundryAgent(**self.service, **options)

    def connect(self, native=None, **options):
        if native:
            return MAFFoundryConnector.from_agent(native, **options)
        return MAFFoundryConnector(**self.service, **options)
