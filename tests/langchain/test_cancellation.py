import asyncio
from contextlib import aclosing, suppress

import pytest
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk
from langgraph.config import get_stream_writer
from langgraph.pregel import Pregel

from chatomon import Atom
from chatomon.conformance.scenarios.helpers import until
from chatomon.connectors.langchain import LangChainConnector, run_state
from tests.langchain.support import agent, calls, say, scripted


async def test_a_cancellation_that_langgraph_swallows_still_ends_the_run(monkeypatch):
    tidying, reports = asyncio.Event(), []

    async def astream(*args, **kwargs):
        """As LangGraph's does while it waits for the task behind a stream of messages."""
        try:
            tidying.set()
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            yield {}

    monkeypatch.setattr(Pregel, "astream", astream)
    connector = LangChainConnector(FakeListChatModel(responses=["ok"]))
    agent = Atom(name="bot", connector=connector, on_turn=reports.append).build()
    run = asyncio.ensure_future(anext(agent.astream({"messages": "hi"})))
    await tidying.wait()
    run.cancel()
    with pytest.raises(asyncio.CancelledError):
        await run
    assert [report.outcome for report in reports] == ["aborted"]


async def test_a_tool_cleans_up_when_its_stream_is_closed():
    steps, ended = [], asyncio.Event()

    async def book():
        """Book a pickup."""
        try:
            get_stream_writer()("started")
            await asyncio.sleep(10)
        finally:
            try:
                await asyncio.sleep(0.7)
                steps.append("rolled back")
            finally:
                ended.set()

    stream = agent(scripted(calls("book")), tools=[book]).astream(say("Go"), stream_mode="custom")
    await anext(stream)
    await stream.aclose()
    await ended.wait()
    assert steps == ["rolled back"]


async def test_a_model_that_swallows_cancellations_is_stopped(monkeypatch):
    monkeypatch.setattr(run_state, "_GRACE_SECONDS", 0.01)
    stopped = asyncio.Event()

    class Stubborn(FakeListChatModel):
        async def _astream(self, *args, **kwargs):
            yield ChatGenerationChunk(message=AIMessageChunk("One "))
            try:
                for _ in range(5):  # As Python 3.11's `wait_for` does when a chunk has just come.
                    with suppress(asyncio.CancelledError):
                        await asyncio.sleep(5)
                await asyncio.sleep(5)
            except asyncio.CancelledError:
                stopped.set()
                raise

    guarded = Atom(name="bot", connector=LangChainConnector(Stubborn(responses=[]))).build()
    async with aclosing(guarded.astream(say("Count"), stream_mode="messages")) as stream:
        await anext(stream)
    await until(stopped.is_set)
