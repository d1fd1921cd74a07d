"""How runs begin and end, what is refused, and typed output."""

import asyncio
import gc
from contextlib import aclosing

import pytest
from google.adk.agents import LiveRequestQueue, LlmAgent, RunConfig, SequentialAgent
from google.adk.apps import App, ResumabilityConfig
from google.adk.code_executors import UnsafeLocalCodeExecutor
from google.adk.integrations.openai import OpenAIResponsesLlm
from google.adk.plugins import BasePlugin
from google.adk.runners import Runner
from google.adk.sessions.base_session_service import GetSessionConfig
from google.adk.workflow import Workflow
from google.genai import types

from chatomon import Atom, ChatomonConfigError, TurnRefused, Verdict, orbital
from chatomon.conformance.server import Reply
from chatomon.connectors.adk import ADKConnector
from chatomon.engine import wording
from chatomon.orbitals import TurnLimitOrbital
from tests.adk.support import (
    ADDRESS,
    REFUSAL,
    Order,
    calls,
    mask,
    no_walrus,
    owner,
    rewrite_walrus,
)
from tests.harnesses.adk import gemini, said

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

ROOTS = {
    "llm": lambda agent: agent,
    "sequence": lambda agent: SequentialAgent(name="s", sub_agents=[agent]),
    "workflow": lambda agent: Workflow(name="w", edges=[("START", agent)]),
}
each_root = pytest.mark.parametrize("root", ROOTS.values(), ids=ROOTS)


@pytest.mark.parametrize("name", ["parcel-bot", "user", "model", "7 days", "_x", "小包"])
async def test_any_name_will_do_for_an_atom(server, name):
    server.extend("Hi.")
    answer = await Atom(name=name, connector=ADKConnector(gemini(server.url))).chat().send("Hi")
    assert (answer.text, answer.report.atom_name) == ("Hi.", name)


@each_root
async def test_the_root_refuses_to_run_without_the_plugin_and_its_message_is_never_read(rig, root):
    rig.guard(root(rig.agent()), "Hi.", input_orbitals=[no_walrus])
    store = rig.chat.runner.session_service
    bare = Runner(agent=rig.app.root_agent, app_name=rig.app.name, session_service=store)
    with pytest.raises(ChatomonConfigError, match="without its guard's plugin"):
        await rig.run("walrus", bare)
    await rig.say("Hello")
    assert await rig.history() == ["Hello", "Hi."]
    assert not rig.sent("walrus")
    # A documented limit: ADK stores the message before it calls any code of the agent.
    assert "walrus" in await rig.kept()


@each_root
@pytest.mark.parametrize("intercepts", [False, True])
async def test_a_plugin_put_before_the_guard_is_refused(rig, root, intercepts):
    class Early(BasePlugin):
        async def on_user_message_callback(self, *, invocation_context, user_message):
            return user_message if intercepts else None

    rig.guard(root(rig.agent()), input_orbitals=[no_walrus])
    rig.chat.runner.plugin_manager.plugins.insert(0, Early("early"))
    with pytest.raises(ChatomonConfigError, match="before the guard's"):
        await rig.say("walrus")
    assert (await rig.history(), rig.outcomes) == ([], ["aborted"])


@each_root
async def test_run_live_is_refused_before_anything_is_said(rig, root):
    rig.guard(root(rig.agent()))
    queue, session = LiveRequestQueue(), await rig.chat.session()
    queue.send_content(said("walrus"))
    ids = {"user_id": session.user_id, "session_id": session.id}
    with pytest.raises(ChatomonConfigError, match="run_live"):
        async for _ in rig.chat.runner.run_live(**ids, live_request_queue=queue):
            pass
    assert "walrus" not in await rig.kept()
    assert rig.outcomes == ["aborted"]


async def test_support_cfc_is_refused(rig):
    rig.guard(rig.agent())
    with pytest.raises(ChatomonConfigError, match="support_cfc"):
        await rig.run("Hi", run_config=RunConfig(support_cfc=True))


def test_what_cannot_be_guarded_is_refused_by_build(server):
    model = gemini(server.url)
    chained = OpenAIResponsesLlm(
        api_key="fake", base_url=server.openai_url, extra_request_args={"conversation": "c"}
    )
    guarded = Atom(name="a", connector=ADKConnector(model)).build()
    for connector, why in [
        (ADKConnector(gemini(server.url, use_interactions_api=True)), "provider would keep"),
        (
            ADKConnector(model, sub_agents=[LlmAgent(name="b", model=chained)]),
            "provider would keep",
        ),
        (ADKConnector(model, code_executor=UnsafeLocalCodeExecutor()), "code_executor"),
        (ADKConnector.from_agent(guarded), "guarded already"),
        (ADKConnector.from_agent(guarded.root_agent), "guarded already"),
    ]:
        with pytest.raises(ChatomonConfigError, match=why):
            Atom(name="a", connector=connector, tool_call_orbitals=[mask]).build()


def test_wrong_arguments_say_what_to_change():
    with pytest.raises(ChatomonConfigError, match="from_agent"):
        ADKConnector(LlmAgent(name="a"))
    with pytest.raises(ChatomonConfigError, match="not str"):
        ADKConnector.from_agent("gemini-2.5-flash")
    with pytest.raises(ChatomonConfigError, match="generate_content_config"):
        ADKConnector("gemini-2.5-flash", max_output_tokens=5)


@each_root
async def test_a_cancelled_run_reports_once_and_its_call_is_marked_interrupted(rig, root):
    running = asyncio.Event()

    async def wait() -> str:
        """Waits."""
        running.set()
        return await asyncio.Future()

    rig.guard(root(rig.agent(tools=[wait])), calls("wait"))
    task = asyncio.create_task(rig.say("Go"))
    await running.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert [(r.outcome, r.error_type) for r in rig.reports] == [("aborted", "CancelledError")]
    assert wording.INTERRUPTED in await rig.kept()


@each_root
@pytest.mark.parametrize("at_the_reply", [False, True])
async def test_a_caller_who_leaves_has_aborted_unless_it_has_the_reply(rig, root, at_the_reply):
    script = [calls("owner", parcel="7"), "Done."][: 1 + at_the_reply]
    rig.guard(root(rig.agent(tools=[owner])), *script)
    async with aclosing(await rig.start("Go")) as events:
        async for event in events:
            if event.is_final_response() if at_the_reply else event.get_function_calls():
                break
    assert rig.outcomes == ["answered" if at_the_reply else "aborted"]


async def test_an_abort_signal_gives_an_aborted_report(rig):
    signal = asyncio.Event()

    async def stop() -> str:
        """Stops."""
        signal.set()
        return await asyncio.Future()

    rig.guard(rig.agent(tools=[stop]), calls("stop"))
    await rig.run("Go", abort_signal=signal)
    assert rig.outcomes == ["aborted"]


@each_root
async def test_a_run_whose_store_fails_is_reported(rig, root):
    async def append_event(session, event):
        raise OSError("The disk is full.")

    rig.guard(root(rig.agent()))
    rig.chat.runner.session_service.append_event = append_event
    with pytest.raises(OSError, match="disk"):
        await rig.run("Go")
    gc.collect()
    await asyncio.sleep(0.01)
    assert rig.outcomes == ["aborted"]


async def test_the_turn_limit_counts_what_the_run_has_not_loaded(rig):
    rig.guard(rig.agent(), "One.", "Two.", input_orbitals=[TurnLimitOrbital(max_turns=2)])
    config = RunConfig(get_session_config=GetSessionConfig(num_recent_events=1))
    for text in "abc":
        await rig.run(text, run_config=config)
    assert rig.outcomes == ["answered", "answered", "orbital_response"]


async def test_text_that_a_client_marks_as_a_thought_is_checked(rig):
    rig.guard(rig.agent(), input_orbitals=[no_walrus])
    await rig.run(
        types.UserContent([types.Part(text="Hi"), types.Part(text="walrus", thought=True)])
    )
    assert "walrus" not in await rig.kept()


@each_root
async def test_the_text_of_a_retry_replaces_nothing(rig, root):
    agent = rig.agent(instruction=lambda ctx: f"Asked: {ctx.user_content.parts[0].text}")
    app = App(
        name="a", root_agent=root(agent), resumability_config=ResumabilityConfig(is_resumable=True)
    )
    rig.guard(app, Reply(error="Down."), "Hi.", input_orbitals=[no_walrus])
    with pytest.raises(Exception, match="Down"):
        await rig.run("Hello")
    await rig.run("walrus", invocation_id=(await rig.chat.session()).events[0].invocation_id)
    assert not rig.sent("walrus")
    assert rig.outcomes == ["aborted", "answered"]


async def test_turn_metadata_reads_the_run_s_context(rig):
    @orbital
    async def greet(ctx):
        return Verdict.respond(f"{ctx.metadata['user']} of {ctx.metadata['tenant']}")

    def metadata(context):
        return {"user": context.user_id, **context.run_config.custom_metadata}

    rig.guard(ADKConnector(rig.model, turn_metadata=metadata), input_orbitals=[greet])
    await rig.run("Hi", run_config=RunConfig(custom_metadata={"tenant": "a"}))
    assert (await rig.history())[-1] == "user of a"


async def test_output_key_holds_what_the_user_saw(rig):
    checks = {"input_orbitals": [no_walrus], "output_orbitals": [rewrite_walrus, mask]}
    rig.guard(rig.agent(output_key="out"), "walrus", ADDRESS, **checks)
    for text, reply in ("Hi", "[EMAIL]"), ("walrus", REFUSAL):
        assert (await rig.say(text)).text == (await rig.state())["out"] == reply


@pytest.mark.parametrize("tools", [[], [owner]], ids=["json", "output_tool"])
@pytest.mark.parametrize("many", [False, True], ids=["object", "list"])
class TestTypedOutput:
    @pytest.fixture(autouse=True)
    def agent(self, rig, tools, many):
        self.shaped = (lambda order: [order]) if many else (lambda order: order)
        schema = list[Order] if many else Order
        self.root = rig.agent(tools=tools, output_schema=schema, output_key="order")

    async def test_it_is_rewritten_masked_and_checked_once_for_each_draft(self, rig):
        drafts = [Reply(output=self.shaped({"id": 1, "note": n})) for n in ("walrus", ADDRESS)]
        rig.guard(self.root, *drafts, output_orbitals=[mask, rewrite_walrus])
        answer = await rig.say("Go")
        assert answer.output == self.shaped(Order(id=1, note="[EMAIL]"))
        assert (await rig.state())["order"] == self.shaped({"id": 1, "note": "[EMAIL]"})
        assert len(answer.report.output) == 4
        assert ADDRESS not in await rig.kept()

    async def test_a_refusal_is_stored_and_raised(self, rig):
        rig.guard(self.root, input_orbitals=[no_walrus])
        with pytest.raises(TurnRefused) as refused:
            await rig.say("walrus")
        assert (refused.value.reply, refused.value.report.outcome) == (REFUSAL, "blocked")
        assert await rig.history() == [wording.PLACEHOLDER, REFUSAL]

    async def test_a_typed_refusal_reaches_the_output_key(self, rig):
        def typed(reply):
            return self.shaped(Order(id=0, note=reply))

        rig.guard(self.root, input_orbitals=[no_walrus], typed_refusal=typed)
        assert (await rig.say("walrus")).output == typed(REFUSAL)
        assert (await rig.state())["order"] == self.shaped({"id": 0, "note": REFUSAL})
