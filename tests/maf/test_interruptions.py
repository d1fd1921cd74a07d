"""A run that is cancelled while an approved tool runs."""

import asyncio
import json

import pytest
from agent_framework import AgentSession, Message, tool

from chatomon.conformance.scenarios.helpers import calls_in
from chatomon.conformance.server import Reply, ToolCall
from chatomon.engine.wording import INTERRUPTED


@pytest.mark.parametrize("per_call", [False, True], ids=["per run", "per call"])
@pytest.mark.parametrize("sibling", [False, True], ids=["alone", "beside a finished call"])
async def test_the_model_learns_that_the_outcome_is_unknown(bench, sibling, per_call):
    started, paid = asyncio.Event(), []

    @tool(approval_mode="always_require")
    async def pay(to: str) -> str:
        """Pay."""
        paid.append(to)
        if to == "ann":
            return "Paid."
        await asyncio.sleep(0.02)  # The sibling finishes first.
        started.set()
        return await asyncio.Future()

    payees = ["ann", "kim"] if sibling else ["kim"]
    options = {"require_per_service_call_history_persistence": per_call}
    agent = bench.build(bench.connector(tools=[pay], **options))
    asked = Reply(tool_calls=[ToolCall("pay", {"to": to}) for to in payees])
    bench.server.play([asked, "Unsure.", "Still unsure."])
    requests = (await bench.run(agent, "Pay")).user_input_requests
    decisions = Message("user", [r.to_function_approval_response(True) for r in requests])
    run = asyncio.create_task(bench.run(agent, decisions))
    await started.wait()
    run.cancel()
    with pytest.raises(asyncio.CancelledError):
        await run

    for message in "Well?", "And now?":
        bench.session = AgentSession.from_dict(json.loads(json.dumps(bench.session.to_dict())))
        await bench.run(agent, message)
        request = bench.server.requests[-1]
        assert len(calls_in(request)) == request.raw.count(INTERRUPTED) == len(payees)
    assert paid == payees
