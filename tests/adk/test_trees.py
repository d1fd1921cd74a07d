"""Sub-agents, transfers, AgentTool, custom agents and workflows."""

import pytest
from google.adk.agents import BaseAgent, LlmAgent, LoopAgent, ParallelAgent, SequentialAgent
from google.adk.apps import App
from google.adk.events import Event
from google.adk.tools import AgentTool
from google.adk.workflow import Workflow
from google.genai import types

from chatomon import Atom
from chatomon.connectors.adk import ADKConnector
from chatomon.engine import wording
from tests.adk.support import (
    ADDRESS,
    REFUSAL,
    calls,
    mask,
    no_walrus,
    owner,
    rewrite_walrus,
    spoken,
)

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


async def test_the_agent_that_a_transfer_leaves_in_charge_is_guarded_in_later_turns(rig):
    root = rig.agent(sub_agents=[LlmAgent(name="billing", instruction="You bill.")])
    script = calls("transfer_to_agent", agent_name="billing"), "A walrus.", "Paid.", "Still paid."
    rig.guard(root, *script, input_orbitals=[no_walrus], output_orbitals=[rewrite_walrus])
    replies = [(await rig.say(text)).text for text in ("My bill?", "walrus", "And now?")]
    assert replies == ["Paid.", REFUSAL, "Still paid."]
    assert rig.outcomes == ["answered", "blocked", "answered"]
    assert "You bill." in rig.server.requests[-1].instructions
    assert not rig.server.requests[-1].mentions("walrus")
    assert "walrus" not in await rig.kept()


async def test_from_agent_instructs_every_agent_and_changes_none(rig):
    billing = LlmAgent(name="billing", instruction=lambda ctx: f"Bill {ctx.user_id}.")
    app = App(name="shop", root_agent=rig.agent(instruction="Route.", sub_agents=[billing]))
    before = repr(app)
    script = calls("transfer_to_agent", agent_name="billing"), "Paid."
    rig.guard(app, *script, instructions="Answer as {json}.")
    await rig.say("My bill?")
    for request, own in zip(rig.server.requests, ("Route.", "Bill user."), strict=True):
        assert request.instructions.index(own) < request.instructions.index("Answer as {json}.")
    assert (repr(app), billing.parent_agent, rig.app.name) == (before, app.root_agent, "shop")


async def test_the_constructor_instructs_only_its_own_agent(rig):
    connector = ADKConnector(rig.model, sub_agents=[LlmAgent(name="billing")])
    script = calls("transfer_to_agent", agent_name="billing"), "Paid."
    rig.guard(connector, *script, instructions="Route {all}.")
    await rig.say("My bill?")
    assert ["Route {all}." in r.instructions for r in rig.server.requests] == [True, False]


async def test_each_step_of_a_sequence_is_checked_before_the_next_reads_it(rig):
    steps = [rig.agent("a", output_key="draft"), rig.agent("b", instruction="Polish: {draft}")]
    rig.guard(SequentialAgent(name="s", sub_agents=steps), ADDRESS, "Done.", output_orbitals=[mask])
    assert (await rig.say("Go")).text == "Done."
    assert "Polish: [EMAIL]" in rig.server.requests[1].instructions
    assert ADDRESS not in await rig.kept()
    assert rig.outcomes == ["answered"]


@pytest.mark.parametrize("kind", [SequentialAgent, LoopAgent, ParallelAgent])
async def test_a_blocked_message_is_refused_once_however_many_agents_wait(rig, kind):
    rig.guard(
        kind(name="s", sub_agents=[rig.agent("a"), rig.agent("b")]), input_orbitals=[no_walrus]
    )
    await rig.say("walrus")
    assert await rig.history() == [wording.PLACEHOLDER, REFUSAL]
    assert (rig.outcomes, rig.server.requests) == (["blocked"], [])


@pytest.mark.parametrize("side", ["input_orbitals", "output_orbitals"])
async def test_a_refusal_from_within_ends_a_loop(rig, side):
    check, reply = (rewrite_walrus, "No.") if side == "input_orbitals" else (no_walrus, "walrus")
    root = LoopAgent(name="s", sub_agents=[rig.agent("a"), rig.agent("b")])
    rig.guard(root, reply, **{side: [check]})
    answer = await rig.say("A walrus?")
    assert (await rig.history())[1:] == [answer.text]
    assert rig.outcomes == ["guided_refusal" if reply == "No." else "blocked"]
    assert not any(event.error_code for event in rig.events)


@pytest.mark.parametrize("within", ["workflow", "transfer"])
async def test_a_refusal_ends_a_loop_that_is_not_the_root(rig, within):
    loop = LoopAgent(name="s", sub_agents=[rig.agent("a")], max_iterations=50)
    started = []
    loop.sub_agents[0].before_agent_callback = lambda callback_context: started.append(1)
    if within == "workflow":
        root, script = Workflow(name="w", edges=[("START", loop)]), []
    else:
        root, script = rig.agent(sub_agents=[loop]), [calls("transfer_to_agent", agent_name="s")]
    rig.guard(root, *script, "walrus", output_orbitals=[no_walrus])
    assert (await rig.say("Go")).text == REFUSAL
    assert (rig.outcomes, started) == (["blocked"], [1])


async def test_a_custom_agent_s_own_words_are_checked_and_its_fragments_held_back(rig):
    class Parrot(BaseAgent):
        async def _run_async_impl(self, ctx):
            yield Event(author=self.name, content=spoken(ADDRESS[:6]), partial=True)
            yield Event(
                author=self.name, content=spoken(f"{ctx.user_content.parts[0].text} {ADDRESS}")
            )

    rig.guard(Parrot(name="parrot"), input_orbitals=[mask], output_orbitals=[mask])
    assert (await rig.say(ADDRESS)).text == "[EMAIL] [EMAIL]"
    assert ADDRESS[:6] not in await rig.kept()


async def test_an_agent_that_is_made_during_the_run_is_guarded(rig):
    class Improviser(BaseAgent):
        async def _run_async_impl(self, ctx):
            async for event in rig.agent("late").run_async(ctx):
                yield event

    rig.guard(Improviser(name="root"), "walrus", "A seal.", output_orbitals=[rewrite_walrus])
    assert (await rig.say("Go")).text == "A seal."
    assert "walrus" not in await rig.kept()


async def test_a_workflow_runs_no_node_on_a_blocked_message_and_its_output_is_checked(rig):
    seen = []

    def note(node_input: str) -> str:
        seen.append(node_input)
        return node_input

    def sign(node_input: str) -> dict:
        return {"text": node_input, "from": ADDRESS}

    flow = Workflow(name="flow", edges=[("START", note, rig.agent("writer"), sign)])
    checks = {"input_orbitals": [no_walrus, mask], "output_orbitals": [rewrite_walrus, mask]}
    rig.guard(flow, "walrus", "Hello.", **checks)
    assert (await rig.say("walrus")).text == REFUSAL
    assert (await rig.say(f"To {ADDRESS}")).text == '{"text": "Hello.", "from": "[EMAIL]"}'
    assert (seen, rig.outcomes) == (["To [EMAIL]"], ["blocked", "answered"])
    assert "walrus" not in await rig.kept()
    assert ADDRESS not in await rig.kept()


async def test_a_refusal_stops_a_workflow_before_its_next_node(rig):
    published = []

    def publish(node_input: str) -> None:
        published.append(node_input)

    flow = Workflow(name="flow", edges=[("START", rig.agent("writer"), publish)])
    rig.guard(flow, "walrus", output_orbitals=[no_walrus])
    assert (await rig.say("Go")).text == REFUSAL
    assert (published, rig.outcomes) == ([], ["blocked"])


async def test_a_single_turn_sub_agent_is_guarded(rig):
    root = rig.agent(sub_agents=[LlmAgent(name="expert", mode="single_turn")])
    rig.guard(root, calls("expert", request="Who?"), ADDRESS, "Done.", output_orbitals=[mask])
    assert (await rig.say("Go")).text == "Done."
    assert ADDRESS not in await rig.kept()
    assert not rig.sent(ADDRESS)


async def test_a_delegated_task_is_guarded_across_turns(rig):
    root = rig.agent(sub_agents=[LlmAgent(name="booker", mode="task")])
    script = calls("booker", request="Book."), "Which day?", calls("finish_task", result="Monday")
    rig.guard(root, *script, "Booked.", input_orbitals=[no_walrus, mask], output_orbitals=[mask])
    replies = [(await rig.say(text)).text for text in ("Book", "walrus", f"Monday, {ADDRESS}")]
    assert replies == ["Which day?", REFUSAL, "Booked."]
    assert not any(map(rig.sent, ("walrus", ADDRESS, wording.INTERRUPTED)))


@pytest.mark.parametrize("include_plugins", [True, False])
async def test_the_tools_of_an_agent_tool_are_checked_within_one_turn(rig, include_plugins):
    expert = AgentTool(rig.agent("expert", tools=[owner]), include_plugins=include_plugins)
    rig.guard(
        rig.agent(tools=[expert]),
        *(calls("expert", request="Who?"), calls("owner", parcel="walrus")),
        *(calls("owner", parcel="7"), "Someone.", "Done."),
        input_orbitals=[mask],
        tool_call_orbitals=[no_walrus],
        tool_result_orbitals=[mask],
    )
    answer = await rig.say("Go")
    assert rig.server.requests[2].mentions(wording.NOT_RUN)
    assert rig.server.requests[3].mentions("[EMAIL]")
    assert (rig.outcomes, len(answer.report.input), rig.sent(ADDRESS)) == (["answered"], 1, False)


@pytest.mark.parametrize("side", ["tool_result_orbitals", "output_orbitals"])
async def test_an_agent_tool_s_reply_is_masked_in_the_events_and_in_its_output_key(rig, side):
    expert = AgentTool(rig.agent("expert", output_key="found"), skip_summarization=True)
    rig.guard(rig.agent(tools=[expert]), calls("expert", request="?"), ADDRESS, **{side: [mask]})
    assert (await rig.say("Go")).text == "[EMAIL]"
    assert (await rig.state())["found"] == "[EMAIL]"
    assert ADDRESS not in await rig.kept()


async def test_a_guarded_agent_in_an_agent_tool_has_its_own_turn(rig):
    inner = Atom(
        name="expert",
        connector=ADKConnector(rig.model),
        input_orbitals=[mask],
        output_orbitals=[rewrite_walrus],
        on_turn=rig.reports.append,
    ).build()
    script = calls("expert", request=ADDRESS), "walrus", "A seal.", "Done."
    rig.guard(rig.agent(tools=[AgentTool(inner.root_agent)]), *script)
    await rig.say("Go")
    assert [(r.atom_name, r.attempts) for r in rig.reports] == [("expert", 2), ("parcel-bot", 1)]
    assert not rig.server.requests[1].mentions(ADDRESS)
    assert "walrus" not in await rig.kept()


async def test_a_relayed_event_is_checked_beside_its_results_and_loses_its_reasoning(rig):
    result = types.Part.from_function_response(name="remote", response={"ok": True})

    class Relay(BaseAgent):
        async def _run_async_impl(self, ctx):
            for parts in (
                [types.Part(text=ADDRESS, thought=True)],
                [result, types.Part(text=ADDRESS)],
            ):
                raw = {"task": "7", "response": parts[-1].text} if result in parts else None
                yield Event(
                    author=self.name, content=types.ModelContent(parts), custom_metadata=raw
                )

    rig.guard(Relay(name="relay"), output_orbitals=[mask])
    assert (await rig.say("Go")).text == "[EMAIL]"
    assert rig.events[-1].get_function_responses()
    assert rig.events[-1].custom_metadata == {"task": "7"}
    assert ADDRESS not in await rig.kept()
