"""Tool calls and results in the events of a custom or remote agent, which has run them itself."""

import pytest
from google.adk.agents import BaseAgent
from google.adk.events import Event, EventActions
from google.adk.workflow import START, Workflow
from google.genai import types

from chatomon import Verdict, orbital
from chatomon.engine import wording
from chatomon.orbitals import ToolPolicyOrbital
from tests.adk.support import ADDRESS, calls, mask, no_walrus, owner, spoken

CHAINS = {"tool_call_orbitals": [mask, no_walrus], "tool_result_orbitals": [mask, no_walrus]}


class Remote(BaseAgent):
    events: list[dict]

    async def _run_async_impl(self, ctx):
        for fields in self.events:
            yield Event(invocation_id=ctx.invocation_id, author=self.name, **fields)


def remote(*events):
    return Remote(name="remote", events=[*events, {"content": spoken("Done.")}])


def step(*parts, **fields):
    return {"content": types.ModelContent(list(parts)), **fields}


def call(name="find", id="1", **arguments):
    return types.Part(function_call=types.FunctionCall(id=id, name=name, args=arguments))


def result(text, id="1"):
    answer = types.FunctionResponse(id=id, name="find", response={"result": text})
    return types.Part(function_response=answer)


def steps_in(events):
    return [
        *(each.args for event in events for each in event.get_function_calls()),
        *(each.response for event in events for each in event.get_function_responses()),
    ]


@pytest.mark.parametrize("id", ["1", None])
@pytest.mark.parametrize("in_workflow", [False, True], ids=["alone", "in a workflow"])
async def test_steps_are_masked_in_place(rig, in_workflow, id):
    raw = {"task": "7", "raw": {"text": ADDRESS}, "json": f'{{"who": "{ADDRESS}"}}'}
    agent = remote(
        step(call(id=id, who=ADDRESS), partial=True),
        step(call(id=id, who=ADDRESS), custom_metadata=raw),
        step(result(ADDRESS, id), custom_metadata=raw),
    )
    rig.guard(Workflow(name="flow", edges=[(START, agent)]) if in_workflow else agent, **CHAINS)
    assert (await rig.say("Who?")).text == "Done."
    assert steps_in(rig.events) == [{"who": "[EMAIL]"}, {"result": "[EMAIL]"}]
    assert rig.events[1].custom_metadata == {"task": "7"}
    assert ADDRESS not in await rig.kept()


async def test_a_blocked_call_goes_with_its_result_and_its_request_for_confirmation(rig):
    asked = call(who="walrus").function_call.model_dump(exclude_none=True)
    request = call("adk_request_confirmation", "3", originalFunctionCall=asked)
    agent = remote(
        step(call(who="walrus"), call(id="2", who="Ann")),
        step(request, long_running_tool_ids={"3"}),
        step(result("A seal."), result("Here.", "2")),
    )
    rig.guard(agent, **CHAINS)
    await rig.say("Who?")
    assert steps_in(rig.events) == [{"who": "Ann"}, {"result": "Here."}]
    assert rig.outcomes == ["answered"]


async def test_a_request_for_confirmation_holds_the_masked_call(rig):
    asked = call(who=ADDRESS).function_call.model_dump(exclude_none=True)
    request = call("adk_request_confirmation", "3", originalFunctionCall=asked)
    rig.guard(remote(step(request, long_running_tool_ids={"3"})), **CHAINS)
    assert [each.arguments for each in (await rig.say("Who?")).pending] == [{"who": "[EMAIL]"}]


async def test_the_next_agent_reads_a_notice_in_place_of_a_blocked_result(rig):
    class InTurn(BaseAgent):
        async def _run_async_impl(self, ctx):
            for agent in self.sub_agents:
                async for event in agent.run_async(ctx):
                    yield event

    agents = [remote(step(call(), result("walrus"))), rig.agent("writer")]
    rig.guard(InTurn(name="both", sub_agents=agents), "Sorry.", **CHAINS)
    await rig.say("Who?")
    assert rig.sent(wording.RESULT_WITHHELD)
    assert not rig.sent("walrus")


async def test_a_result_that_is_the_reply_passes_the_output_chain_with_its_text(rig):
    parts = result(f"Ask {ADDRESS}"), types.Part(text=ADDRESS)
    agent = remote(step(*parts, actions=EventActions(skip_summarization=True)))
    rig.guard(agent, output_orbitals=[mask])
    await rig.say("Who?")
    assert ADDRESS not in await rig.kept()


async def test_a_raw_a2a_task_keeps_only_its_state_and_its_question_is_output(rig):
    task = {"status": {"state": "input-required"}, "history": [{"data": ADDRESS}]}
    question = call("mock_function_call_for_required_user_input", input_required=f"{ADDRESS}?")
    event = step(question, long_running_tool_ids={"1"}, custom_metadata={"a2a:response": task})
    policy = ToolPolicyOrbital(allow=["find"])
    rig.guard(remote(event), tool_call_orbitals=[policy], output_orbitals=[mask])
    await rig.say("Who?")
    assert rig.events[0].custom_metadata == {"a2a:response": {"status": task["status"]}}
    assert (steps_in(rig.events), rig.outcomes) == ([{"input_required": "[EMAIL]?"}], ["paused"])


@pytest.mark.parametrize("in_workflow", [False, True], ids=["alone", "in a workflow"])
async def test_the_steps_of_a_guarded_agent_are_checked_once(rig, in_workflow):
    seen = []

    @orbital
    async def watch(ctx):
        seen.append(ctx.side)
        return Verdict.allow()

    agent = rig.agent(tools=[owner])
    root = Workflow(name="flow", edges=[(START, agent)]) if in_workflow else agent
    script = calls("owner", parcel="1"), "Done."
    rig.guard(root, *script, tool_call_orbitals=[watch], tool_result_orbitals=[watch])
    await rig.say("Who?")
    assert seen == ["tool_call", "tool_result"]
