"""LangChain, on ChatOpenAI and the SQLite checkpointer."""

import asyncio
from contextlib import aclosing, closing

import aiosqlite
from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, HumanInTheLoopMiddleware
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langchain_core.tools import StructuredTool, tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.types import Command, Send
from openai import DefaultAsyncHttpxClient, DefaultHttpxClient

from chatomon.conformance.harness import (
    ASYNC,
    STREAMED,
    SUB_AGENT,
    SYNC,
    SYNC_STREAMED,
    Harness,
    Mode,
    off_loop,
)
from chatomon.connectors.langchain import LangChainConnector
from chatomon.connectors.langchain.chat import GraphChat

EVERY_MODE = ["values", "updates", "messages", "custom", "checkpoints", "tasks", "debug", "tools"]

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


class ListeningChat(GraphChat):
    @property
    def listened(self):
        return {**self.config, "callbacks": [Listener(self)]}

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
        async with aclosing(self.agent.astream_events(input, self.config)) as events:
            async for event in events:
                self.observe(event)
                if event["event"] == "on_chat_model_stream":
                    yield self.said(event["data"]["chunk"])


class LogChat(ListeningChat):
    async def execute(self, input, streamed):
        async for patch in self.agent.astream_log(input, self.config):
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


class LangChainHarness(Harness):
    name = "LangChain"
    modes = (ASYNC, STREAMED, SYNC, SYNC_STREAMED, EVERY_STREAM, EVENTS, LOG, BATCH)
    strategy = ToolStrategy
    interrupt_mode = "batched"
    model_options = (("use_responses_api", False),)

    def __init__(self, url):
        super().__init__(url)
        # Loopback needs no certificates, which take long to load.
        self.http = DefaultHttpxClient(verify=False)
        self.async_http = DefaultAsyncHttpxClient(verify=False)
        self.databases = []

    def model(self, max_tokens=None):
        return ChatOpenAI(
            model="scripted",
            base_url=self.openai_url,
            api_key="fake",
            max_retries=0,
            max_tokens=max_tokens,
            stream_usage=True,
            http_client=self.http,
            http_async_client=self.async_http,
            **dict(self.model_options),
        )

    def saver(self):
        self.databases.append(aiosqlite.connect(":memory:"))
        return AsyncSqliteSaver(self.databases[-1])

    def middleware(self):
        return []

    def options(self, needs):
        tools = [as_tool(function, function.__name__ in needs.direct) for function in needs.tools]
        if needs.sub_agent:
            tools.append(self.expert())
        middleware = self.middleware()
        if needs.approval:
            reviewed = dict.fromkeys(needs.approval, True)
            middleware.append(
                HumanInTheLoopMiddleware(reviewed, interrupt_mode=self.interrupt_mode)
            )
        return {
            "model": self.model(needs.max_tokens),
            "tools": tools,
            "middleware": middleware,
            "response_format": needs.output_type and self.strategy(needs.output_type),
            "checkpointer": self.saver(),
        }

    def expert(self):
        agent = create_agent(self.model())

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
        replies = (message for message in messages[start:] if isinstance(message, AIMessage))
        return sum(
            reply.usage_metadata["total_tokens"] for reply in replies if reply.usage_metadata
        )

    async def replay(self, agent, mode, history, message, conversation_id):
        passed = [{"role": m.role, "content": m.content} for m in history]
        input = {"messages": [*passed, {"role": "user", "content": message}]}
        chat, outcome = self.chat(None, agent, mode, conversation_id), Outcome()
        chat.agent = agent.copy({"checkpointer": None}).with_config(callbacks=[outcome])
        async for _ in chat.execute(input, mode.streamed):
            pass
        return outcome.state["messages"][-1].text, passed

    def refused_runs(self, agent, message):
        input, config = {"messages": [("user", message)]}, {"configurable": {"thread_id": "t"}}
        return [
            lambda: agent.ainvoke(Command(goto=Send("model", input)), config),
            lambda: agent.builder.compile().ainvoke(input),
        ]

    async def aclose(self):
        for database in self.databases:
            await database.close()
        self.http.close()
        await self.async_http.aclose()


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
    model_options = (("use_responses_api", True), ("store", False))

    def middleware(self):
        return [PassThrough()]
