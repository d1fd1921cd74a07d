"""The harness of the small connector, which is also the harness of its broken variants."""

from copy import deepcopy
from functools import partial, wraps

import anthropic
from openai import AsyncOpenAI, DefaultAsyncHttpxClient

from chatomon.conformance.harness import Harness, Middleware
from chatomon.schemas import Usage
from tests.conformance.loop.connector import LoopConnector, write_call, write_message
from tests.conformance.loop.framework import Agent, Run, Thread, WithArtifact, tool_message
from tests.conformance.loop.mcp_tools import mcp_tools
from tests.conformance.loop.models import ChatCompletions, Claude, Response, assistant_message


def from_user(text):
    return [{"role": "user", "content": text}]


def with_artifact(function):
    return wraps(function)(lambda: WithArtifact(*function()))


class LoopHarness(Harness):
    name = "Loop"
    lacks = {  # noqa: RUF012
        **dict.fromkeys(["attachments", "tool_media"], "its messages are text"),
        **dict.fromkeys(["direct_results", "sub_agents"], "its tools are plain functions"),
        **dict.fromkeys(["sync", "new_event_loops"], "its client belongs to one event loop"),
        "from_agent": "its connector always takes an agent, and replaces the instructions",
    }
    offers = (
        *("middleware", "after_model", "imported_history", "caller_results", "resent_results"),
        *("reply_metadata", "spans", "tool_artifacts", "mcp"),
    )
    protocol = "chat"
    output_methods = ("json_schema", "json_object")
    connector_class = LoopConnector
    mcp_tools = staticmethod(mcp_tools)

    def __init__(self, url):
        super().__init__(url)
        self.client = self.make_client()

    def make_client(self):
        http = DefaultAsyncHttpxClient(verify=False)  # Loopback needs no certificates.
        return AsyncOpenAI(
            base_url=self.openai_url, api_key="fake", max_retries=0, http_client=http
        )

    def model(self, needs):
        return ChatCompletions(self.client, "scripted", strict=needs.output_method != "json_object")

    async def aclose(self):
        await self.client.close()

    def connector(self, needs):
        return self.connector_class(self.unguarded(needs), turn_metadata=needs.turn_metadata)

    def unguarded(self, needs):
        hooks = needs.middleware or Middleware()

        def cached_reply():
            text = hooks.before_model()
            return text and {"role": "assistant", "content": text, "metadata": hooks.reply_metadata}

        tools = [with_artifact(f) if f.__name__ in needs.artifacts else f for f in needs.tools]
        return Agent(
            self.model(needs),
            tools={tool.__name__: tool for tool in (*tools, *(needs.mcp_tools or ()))},
            needs_approval=needs.approval,
            output_type=needs.output_type,
            max_tokens=needs.max_tokens,
            detailed_errors=needs.detailed_errors,
            cached_reply=cached_reply,
            after_model=hooks.after_model,
            before_tool=hooks.before_tool,
            after_tool=hooks.after_tool,
        )

    async def reopen(self, chat, connector, agent, mode):
        other = self.chat(connector, agent, mode, chat.conversation_id)
        other.thread = deepcopy(chat.thread)
        return other

    async def stored(self, chat):
        return repr(chat.thread)

    def usage(self, chat, events):
        responses = [event for event in events if isinstance(event, Response)]
        return sum((Usage(r.input_tokens, r.output_tokens) for r in responses), Usage())

    def shown_metadata(self, mode, events):
        return [e.message.get("metadata", {}) for e in events if isinstance(e, Response)]

    async def stored_metadata(self, chat):
        return [m.get("metadata", {}) for m in chat.thread.messages if m["role"] == "assistant"]

    async def replay(self, agent, mode, history, message, conversation_id):
        passed = [write_message(each) for each in history]
        run = Run(Thread(conversation_id), from_user(message), passed, streamed=mode.streamed)
        *_, result = [event async for event in agent.run(run)]
        return result.text, passed

    async def import_history(self, chat, mode, history, message, metadata):
        passed = [{**write_message(each), "metadata": metadata} for each in history]
        run = Run(chat.thread, from_user(message), passed, streamed=mode.streamed)
        async for event in chat.agent.run(run):
            chat.observe(event)

    async def pass_tool_result(self, chat, mode, call, result, later):
        step = [assistant_message("", [write_call(call)]), tool_message(call.id, result)]
        passed = [*from_user("Where is it?"), *step, *map(write_message, later)]
        async for event in chat.agent.run(Run(chat.thread, history=passed, streamed=mode.streamed)):
            chat.observe(event)

    def refused_runs_in(self, chat, message):
        return [partial(chat.agent.run_in_background, Run(chat.thread, from_user(message)))]


class LoopClaudeHarness(LoopHarness):
    name = "Loop, Anthropic"
    offers = (*LoopHarness.offers, "thinking_budget", "provider_history")
    lacks = LoopHarness.lacks | {"hosted_steps": "its client reads no such block"}
    protocol = "anthropic"
    output_methods = ()
    history_settings = ({"thread": {"type": "create"}},)

    def make_client(self):
        http = anthropic.DefaultAsyncHttpxClient(verify=False)
        return anthropic.AsyncAnthropic(
            base_url=self.url, api_key="fake", max_retries=0, http_client=http
        )

    def model(self, needs):
        if needs.thinking_budget:
            budget = {"thinking": {"type": "enabled", "budget_tokens": 1024}}
            return Claude(self.client, "claude-sonnet-4-5", budget)
        return Claude(self.client, "claude-sonnet-5-5", needs.model_settings)
