"""The OpenAI client, in the hands of an application that keeps the history and runs the tools."""

import asyncio
import inspect
import json
from base64 import b64encode
from contextlib import ExitStack, aclosing, asynccontextmanager
from copy import deepcopy
from dataclasses import replace
from functools import cached_property, partial, wraps

import openai
from anyio.from_thread import start_blocking_portal
from pydantic import create_model

from chatomon import TurnRefused, turn_scope
from chatomon.chat import Finished
from chatomon.conformance.harness import (
    ASYNC,
    STREAMED,
    SUB_AGENT,
    SYNC,
    SYNC_STREAMED,
    Harness,
    Middleware,
    Mode,
    Needs,
)
from chatomon.connectors.openai import OpenAIConnector
from chatomon.connectors.openai.chat import ClientChat, user_message
from chatomon.connectors.openai.client import Guarded
from chatomon.engine import read_call
from chatomon.schemas import Usage
from chatomon.vault import Vault
from tests.harnesses.cache_proxy import CacheProxy

MODEL = "scripted"
RAW = Mode("with_raw_response")
STREAMING_RESPONSE = Mode("with_streaming_response", streamed=True)


def declared(function):
    parameters = inspect.signature(function).parameters.values()
    fields = {
        p.name: (p.annotation, ... if p.default is p.empty else p.default) for p in parameters
    }
    schema = create_model(function.__name__, **fields).model_json_schema()
    described = {"name": function.__name__, "description": function.__doc__ or ""}
    return {"type": "function", "function": {**described, "parameters": schema}}


def written(message):
    return {"role": message.role, "content": message.content}


def neutral(call):
    return read_call(call["function"]["name"], call["function"]["arguments"], call["id"])


def native(call):
    function = {"name": call.name, "arguments": call.arguments_json}
    return {"id": call.id, "type": "function", "function": function}


def response_format(needs):
    if needs.output_method == "json_object":
        return {"type": "json_object"}
    described = {"name": "output", "schema": needs.output_type.model_json_schema()}
    return {"type": "json_schema", "json_schema": described}


class Application(ClientChat):
    """The tool loop that the user of a plain client writes, with approvals and typed output.

    As the manual says to, it asks for a check of calls that have waited or changed, and of a result
    that is to be the reply. It reads no text itself, and only does what the answer says.
    """

    user_id = None
    check = None
    """The option `check` of the request that is under way."""

    def __init__(self, client, needs, tools, mode, conversation_id=None, history=()):
        settings = {"model": MODEL}
        if tools:
            settings["tools"] = [declared(tool) for tool in tools]
        if needs.max_tokens:
            settings["max_completion_tokens"] = needs.max_tokens
        if needs.output_type:
            settings["response_format"] = response_format(needs)
        if mode.streamed:
            settings["stream_options"] = {"include_usage": True}
        super().__init__(client, settings, conversation_id, history, tools)
        self.needs, self.mode, self.completions = needs, mode, []
        self.direct_calls = set()
        """The ids of the calls whose result is the reply."""
        if needs.from_agent:
            self.messages.insert(0, {"role": "system", "content": needs.from_agent})

    def create(self, messages, streamed):
        """Only a guard knows the field `chatomon`, so the bare client does not send it."""
        extra_body = dict(self.needs.model_settings)
        if self.is_guarded():
            extra_body["chatomon"] = {"conversation_id": self.conversation_id, "check": self.check}
        arguments = {"messages": messages, "stream": streamed, **self.settings}
        arguments["extra_body"] = extra_body
        if self.mode in (RAW, STREAMING_RESPONSE):
            return self._through_a_response(arguments)
        return self.client.chat.completions.create(**arguments)

    def is_guarded(self):
        return isinstance(self.client, Guarded)

    async def _through_a_response(self, arguments):
        if self.mode is RAW:
            response = await self.client.with_raw_response.chat.completions.create(**arguments)
            self.observe(response.text)
            return response.parse()
        manager = self.client.chat.completions.with_streaming_response.create(**arguments)
        return await (await manager.__aenter__()).parse()  # The chat closes the stream.

    def to_store(self, completion):
        """A completion is kept too, without its calls: those are in `messages`, and get edits."""
        self.completions.append(kept := deepcopy(completion))
        kept["choices"][0]["message"].pop("tool_calls", None)
        return super().to_store(completion)

    async def run(self, messages, approvals, *, streamed):
        new = list(map(user_message, messages))
        if approvals:
            new = await self.answer_calls(self.messages[-1]["tool_calls"], approvals)
        async with aclosing(self.loop(new, streamed)) as pieces:
            async for piece in pieces:
                yield piece

    async def loop(self, new, streamed):
        while new:
            is_direct = new[-1].get("tool_call_id") in self.direct_calls
            if is_direct and not self.is_guarded():
                self.messages += [*new, {"role": "assistant", "content": new[-1]["content"]}]
                yield Finished(new[-1]["content"])
                return
            scope, self.check = turn_scope(), "result_as_reply" if is_direct else None
            async with aclosing(self.request(new, streamed)) as texts:
                while True:
                    with scope:
                        text = await anext(texts, None)
                    if text is None:
                        break
                    yield text
            calls = self.messages[-1].get("tool_calls", ())
            if waiting := [c for c in map(neutral, calls) if c.name in self.needs.approval]:
                yield Finished("", pending=tuple(waiting))
                return
            new = await self.answer_calls(calls)
        yield self.finished(scope.reports)

    def finished(self, reports):
        text, output_type = self.messages[-1]["content"] or "", self.needs.output_type
        if output_type and self.completions[-1]["choices"][0]["message"].get("refusal"):
            refused = TurnRefused(text)  # The suite knows a typed refusal by this exception.
            refused.report = reports[-1] if reports else None
            raise refused
        return Finished(text, output_type and output_type.model_validate_json(text))

    async def answer_calls(self, calls, approvals=()):
        results = {each.call.id: each.note or "Denied." for each in approvals if not each.approved}
        edits = {each.call.id: each.arguments for each in approvals if each.arguments is not None}
        hooks, given, to_run = self.needs.middleware or Middleware(), list(map(neutral, calls)), []
        for call in given:
            arguments = dict(edits.get(call.id, call.arguments))
            if call.id not in results and (supplied := hooks.before_tool(arguments)) is not None:
                results[call.id] = supplied
            to_run.append(replace(call, arguments=arguments))
        if to_run != given:
            self.messages[-1] = self.messages[-1] | {"tool_calls": list(map(native, to_run))}
        if (approvals or to_run != given) and self.is_guarded():
            to_run, refusals = await self.check_calls()
            results = refusals | results
        to_run = [call for call in to_run if call.id not in results]
        ran = await asyncio.gather(*(self._result(call, hooks) for call in to_run))
        results |= zip((call.id for call in to_run), ran, strict=True)
        self.direct_calls = {call.id for call in to_run if call.name in self.needs.direct}
        return [{"role": "tool", "tool_call_id": c.id, "content": results[c.id]} for c in given]

    async def check_calls(self):
        """The calls of the last message that may run, and the result of each other one."""
        self.check = "calls"
        async for _ in self.request([], self.mode.streamed):
            pass
        allowed = self.messages.pop().get("tool_calls", ())
        refused = self.completions.pop().get("chatomon_results", ())
        return list(map(neutral, allowed)), {m["tool_call_id"]: m["content"] for m in refused}

    async def _result(self, call, hooks):
        try:
            with Vault.in_conversation(self.conversation_id, user_id=self.user_id):
                result = self.tools[call.name](**call.arguments)
                result = await result if inspect.isawaitable(result) else result
        except Exception as error:
            return f"{type(error).__name__}: {error}"
        if (supplied := hooks.after_tool()) is not None:
            return supplied
        if call.name in self.needs.media:
            text, image = result
            url = f"data:{image.media_type};base64,{b64encode(image.data).decode()}"
            return [
                {"type": "text", "text": text},
                {"type": "image_url", "image_url": {"url": url}},
            ]
        return result if isinstance(result, str) else json.dumps(result)


class ConnectorWithNeeds(OpenAIConnector):
    def __init__(self, client, needs):
        super().__init__(client, model=MODEL, turn_metadata=needs.turn_metadata)
        self.needs = needs


class AsyncClientHarness(Harness):
    name = "OpenAI client, async"
    modes = (ASYNC, STREAMED, RAW, STREAMING_RESPONSE)
    lacks = {  # noqa: RUF012
        "own_store": "the caller owns the history, so all of it is checked",
        "runs_tools": "a run ends when it hands its calls over, and the caller then runs them",
        "tool_artifacts": "an artifact stays in the caller's own store, and is in no request",
        "limit_at_build": "each request brings its own max_tokens",
        "spans": "the client writes none",
        "sync": "it is the async client",
        "new_event_loops": "its connections belong to one event loop",
    }
    offers = (
        *("imported_history", "caller_results", "resent_results"),
        *("reply_metadata", "tool_media", "mcp", "hosted_tools", "middleware", "after_model"),
        "provider_history",
    )
    protocol, has_chat_extensions = "chat", True
    history_settings = (
        {"conversation": "conv_1"},
        {"conversation_id": "conv_1"},
        {"previous_response_id": "chatcmpl_1", "store": True},
    )
    output_methods = ("json_schema", "json_object")
    chat_class = Application

    def __init__(self, url):
        super().__init__(url)
        self.client = self.make_client()

    def make_client(self):
        http = openai.DefaultAsyncHttpxClient(verify=False)  # Loopback needs no certificates.
        return openai.AsyncOpenAI(
            base_url=self.openai_url, api_key="fake", max_retries=0, http_client=http
        )

    async def aclose(self):
        await self.call(self.client.close)
        if "cache" in vars(self):
            self.cache.close()

    @cached_property
    def cache(self):
        return CacheProxy(self.openai_url)

    async def call(self, function):
        return await function()

    def connector(self, needs):
        return ConnectorWithNeeds(self.unguarded(needs), needs)

    def unguarded(self, needs):
        if not needs.middleware:
            return self.client
        self.cache.hooks = needs.middleware
        return self.client.with_options(base_url=self.cache.url)

    def chat(self, connector, agent, mode, conversation_id=None, history=()):
        needs = connector.needs
        tools = [*needs.tools, *(needs.mcp_tools or ()), *[self.sub_agent()] * needs.sub_agent]
        return self.chat_class(agent, needs, tools, mode, conversation_id, history)

    def sub_agent(self):
        async def expert(task: str):
            create = partial(self.client.chat.completions.create, model=MODEL)
            answer = await self.call(lambda: create(messages=[{"role": "user", "content": task}]))
            return answer.choices[0].message.content

        expert.__name__ = SUB_AGENT
        return expert

    @asynccontextmanager
    async def mcp_tools(self, command, args):
        from mcp import Client, StdioServerParameters

        def as_function(name):
            async def tool(text: str = ""):
                result = await client.call_tool(name, {"text": text} if text else {})
                return result.model_dump_json(exclude_none=True)

            tool.__name__ = name
            return tool

        async with Client(StdioServerParameters(command=command, args=args)) as client:
            yield [as_function(tool.name) for tool in (await client.list_tools()).tools]

    async def reopen(self, chat, connector, agent, mode):
        other = self.chat(connector, agent, mode, chat.conversation_id)
        other.messages, other.completions = list(chat.messages), list(chat.completions)
        return other

    async def stored(self, chat):
        return repr([chat.messages, chat.completions])

    def usage(self, chat, events):
        counts = filter(None, (getattr(event, "usage", None) for event in events))
        return sum((Usage(each.prompt_tokens, each.completion_tokens) for each in counts), Usage())

    def shown_metadata(self, mode, events):
        return [event.model_extra for event in events if not isinstance(event, str)]

    async def stored_metadata(self, chat):
        return chat.completions

    async def replay(self, agent, mode, history, message, conversation_id):
        chat = self.chat_class(agent, Needs(), (), mode)
        chat.conversation_id = conversation_id
        chat.messages = passed = [written(each) for each in history]
        return await self._send(chat, [{"role": "user", "content": message}]), passed

    async def import_history(self, chat, mode, history, message, metadata):
        passed = [{**written(each), **metadata} for each in history]
        await self._send(chat, [*passed, {"role": "user", "content": message}])

    async def pass_tool_result(self, chat, mode, call, result, later):
        step = [
            {"role": "user", "content": "Where is it?"},
            {"role": "assistant", "content": None, "tool_calls": [native(call)]},
            {"role": "tool", "tool_call_id": call.id, "content": result},
        ]
        await self._send(chat, [*step, *map(written, later)])

    async def _send(self, chat, new):
        *_, finished = [piece async for piece in chat.loop(new, chat.mode.streamed)]
        return finished.text

    def refused_runs(self, agent, message):
        messages = [{"role": "user", "content": message}]
        attempts = [
            lambda: agent.responses.create(model=MODEL, input=message),
            lambda: agent.post("/completions", cast_to=object, body={"prompt": message}),
            lambda: agent.chat.completions.create(model=MODEL, messages=messages, n=2),
            lambda: agent.with_options(timeout=5).responses.create(model=MODEL, input=message),
        ]
        return [partial(self.call, attempt) for attempt in attempts]


class SyncClientHarness(AsyncClientHarness):
    name = "OpenAI client, sync"
    modes = tuple(replace(mode, reaches_mcp=True) for mode in (SYNC, SYNC_STREAMED))
    lacks = {k: v for k, v in AsyncClientHarness.lacks.items() if k != "sync"}  # noqa: RUF012

    def make_client(self):
        http = openai.DefaultHttpxClient(verify=False)
        return openai.OpenAI(
            base_url=self.openai_url, api_key="fake", max_retries=0, http_client=http
        )

    async def call(self, function):
        return await asyncio.to_thread(function)

    @asynccontextmanager
    async def mcp_tools(self, command, args):
        """The MCP client is async, so a sync program keeps it on a thread and waits for it."""

        def as_blocking(function):
            return wraps(function)(lambda **arguments: portal.call(partial(function, **arguments)))

        with ExitStack() as stack:
            portal = stack.enter_context(start_blocking_portal())
            connection = portal.wrap_async_context_manager(super().mcp_tools(command, args))
            yield list(map(as_blocking, stack.enter_context(connection)))
