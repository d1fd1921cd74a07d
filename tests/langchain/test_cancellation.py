"""A web server cancels through anyio, which also cancels LangGraph's own cleaning up."""

import asyncio

import anyio
import pytest

from chatomon import turn_scope
from tests.langchain.support import Scripted, agent, calls, say, scripted


@pytest.mark.parametrize("at_work", ["model", "tool"])
async def test_a_cancel_scope_stops_the_work_of_the_run(at_work):
    stopped = asyncio.Event()

    async def wait():
        """Wait for ever."""
        cancelling.cancel()
        try:
            await asyncio.Event().wait()
        finally:
            stopped.set()

    class Slow(Scripted):
        async def _agenerate(self, *args, **kwargs):
            await wait()

    model = Slow(script=[]) if at_work == "model" else scripted(calls("wait"))
    graph = agent(model, tools=[wait])

    with turn_scope() as scope, anyio.CancelScope() as cancelling:
        async for _ in graph.astream(say("Hi"), stream_mode=["updates", "custom"]):
            pass

    await asyncio.wait_for(stopped.wait(), 5)
    assert [report.outcome for report in scope.reports] == ["aborted"]
