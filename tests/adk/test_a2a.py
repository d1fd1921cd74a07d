"""ADK's real `RemoteA2aAgent`, on a scripted A2A server."""

import pytest
from google.adk.agents import SequentialAgent
from google.adk.tools import AgentTool
from google.adk.workflow import START, Workflow
from google.genai import types

from tests.adk.support import ADDRESS, REFUSAL, calls, mask, no_walrus, rewrite_walrus

pytest.importorskip("a2a")

from tests.adk.a2a_server import A2AServer, artifact, call, crash, data, message, result, status

pytestmark = pytest.mark.filterwarnings(r"ignore:\[EXPERIMENTAL\]")

DONE = status("completed")
FINISHED = result("finish_task", "Task completed.")
ANSWERS = {
    "message": lambda text: [message(text)],
    "artifact": lambda text: [artifact(text), DONE],
    "artifact without a last chunk": lambda text: [artifact(text, last_chunk=False), DONE],
    "chunks": lambda text: [
        artifact(text[:4], artifact_id="1", last_chunk=False),
        artifact(text[4:], artifact_id="1", append=True),
        DONE,
    ],
    "chunks, then the whole artifact": lambda text: [
        artifact(text[:4], artifact_id="1", last_chunk=False),
        artifact(text, artifact_id="1"),
        DONE,
    ],
    "chunks, then the whole status": lambda text: [
        artifact(text, last_chunk=False),
        status("completed", text),
    ],
    "artifact with tool steps": lambda text: [
        artifact(call("find"), result("find", "Here."), text),
        DONE,
    ],
    "failed task": lambda text: [status("failed", text)],
}
OTHER_OUTPUT = {
    "data": lambda text: [artifact(data({"who": text}), last_chunk=False), DONE],
    "question": lambda text: [status("input_required", text)],
    "request to log in": lambda text: [status("auth_required", text)],
}
ASIDES = {
    "progress": lambda text: [status("working", text), artifact("Fine."), DONE],
    "metadata": lambda text: [message("Fine.", metadata={"who": text})],
    "name of an artifact": lambda text: [artifact("Fine.", name=text), DONE],
    "data beside text": lambda text: [message("Fine.", data({"who": text}))],
}


@pytest.fixture
async def remote(rig):
    server = A2AServer(streams=rig.streamed)
    yield server
    await server.aclose()
    assert not server.script


@pytest.mark.parametrize("kind", ANSWERS)
async def test_an_answer_is_checked_whole_and_the_remote_conversation_goes_on(rig, remote, kind):
    agent = remote.agent(*map(ANSWERS[kind], (ADDRESS, "A walrus.", "A seal.")))
    rig.guard(agent, output_orbitals=[mask, no_walrus])
    for text in "One", "Two", "Three":
        await rig.run(text)
    said = list(dict.fromkeys(await rig.history()))  # ADK 2.15 can store an answer twice.
    assert said == ["One", "[EMAIL]", "Two", REFUSAL, "Three", "A seal."]
    assert rig.outcomes == ["answered", "blocked", "answered"]
    kept = await rig.kept()
    assert "example.org" not in kept
    assert "lrus" not in kept
    assert remote.heard == ["One", "Two", "Three"]
    assert len({request.context_id for request in remote.requests}) == 1


@pytest.mark.parametrize("kind", OTHER_OUTPUT)
async def test_data_and_requests_are_output(rig, remote, kind):
    agent = remote.agent(*map(OTHER_OUTPUT[kind], (ADDRESS, "walrus")))
    rig.guard(agent, output_orbitals=[mask, no_walrus])
    await rig.run("One")
    assert "[EMAIL]" in await rig.kept()
    assert (await rig.say("Two")).text == REFUSAL
    assert rig.outcomes == ["answered" if kind == "data" else "paused", "blocked"]
    kept = await rig.kept()
    assert ADDRESS not in kept
    assert "walrus" not in kept


@pytest.mark.parametrize("text", [ADDRESS, "walrus"])
@pytest.mark.parametrize("kind", ASIDES)
async def test_nothing_passes_beside_the_answer(rig, remote, kind, text):
    rig.guard(remote.agent(ASIDES[kind](text)), output_orbitals=[mask, no_walrus])
    assert (await rig.say("Who?")).text == "Fine."
    assert text not in await rig.kept()
    assert all(event.content.parts for event in rig.events if event.content)


@pytest.mark.parametrize(("text", "left"), [(ADDRESS, "[EMAIL]"), ("walrus", "[Error withheld]")])
async def test_a_servers_error_is_checked_and_not_logged(rig, remote, caplog, text, left):
    rig.guard(remote.agent([crash(text)]), output_orbitals=[mask, no_walrus])
    await rig.run("Who?")
    assert left in rig.events[-1].error_message
    assert text not in await rig.kept()
    logged = str([r.getMessage() for r in caplog.records if r.name.startswith("google_adk")])
    assert "A2A request failed" in logged
    assert text not in logged
    assert rig.outcomes == ["aborted"]


async def test_without_orbitals_the_raw_task_stays(rig, remote):
    rig.guard(remote.agent([artifact("Fine.", name="answer"), DONE]))
    await rig.run("Who?")
    assert rig.events[-1].custom_metadata["a2a:response"]["artifacts"][0]["name"] == "answer"


@pytest.mark.parametrize("rig", [True], ids=["streamed"], indirect=True)
async def test_the_steps_of_a_working_task_are_masked_and_kept(rig, remote):
    steps = [
        status("working", step) for step in (call("find", who=ADDRESS), result("find", ADDRESS))
    ]
    chains = {f"{side}_orbitals": [mask] for side in ("tool_call", "tool_result", "output")}
    rig.guard(remote.agent([*steps, artifact("Fine."), DONE]), **chains)
    await rig.run("Who?")
    results = [each.response for event in rig.events for each in event.get_function_responses()]
    assert results == [{"result": "[EMAIL]"}]
    assert ADDRESS not in await rig.kept()


async def test_a_message_that_is_blocked_with_guidance_starts_no_remote_agent(rig, remote):
    rig.guard(remote.agent(), input_orbitals=[rewrite_walrus])
    assert (await rig.say("A walrus?")).text == REFUSAL
    assert (remote.requests, rig.outcomes) == ([], ["fallback_refusal"])


@pytest.mark.parametrize("is_delegated", [False, True], ids=["root", "delegated task"])
@pytest.mark.parametrize("text", [ADDRESS, "walrus"])
async def test_the_response_to_a_question_is_the_users_message(rig, remote, is_delegated, text):
    agent = remote.agent([status("input_required", "Who?")], mode="task" if is_delegated else None)
    if text == ADDRESS:
        remote.script.append([artifact("Found."), DONE])
    if is_delegated:
        agent = rig.agent(sub_agents=[agent])
        rig.server.extend(calls("remote", request="Find it."))
    rig.guard(agent, input_orbitals=[mask, no_walrus])
    await rig.run("Find it.")
    (question,) = rig.events[-1].get_function_calls()
    answer = types.FunctionResponse(id=question.id, name=question.name, response={"result": text})
    await rig.run(types.UserContent(types.Part(function_response=answer)))
    assert remote.heard[1:] == (["[EMAIL]"] if text == ADDRESS else [])
    assert (await rig.history())[-1] == ("Found." if text == ADDRESS else REFUSAL)
    assert text not in await rig.kept()


async def test_a_plain_answer_to_a_question_is_sent_alone(rig, remote):
    rig.guard(remote.agent([status("input_required", "Who?")], [artifact("Found."), DONE]))
    await rig.run("Find it.")
    await rig.run("Ann.")
    assert [part.text for part in remote.requests[1].parts] == ["Ann."]


@pytest.mark.parametrize("kind", ["sequence", "workflow", "inner workflow"])
async def test_the_next_agent_reads_the_masked_answer(rig, remote, kind):
    steps = [remote.agent([status("completed", ADDRESS)]), rig.agent("writer")]
    if kind == "sequence":
        root = SequentialAgent(name="both", sub_agents=steps)
    else:
        root = Workflow(name="both", edges=[(START, *steps)])
    if kind == "inner workflow":
        root = Workflow(name="outer", edges=[(START, root)])
    rig.guard(root, "Done.", output_orbitals=[mask])
    assert (await rig.say("Who?")).text == "Done."
    assert not rig.sent(ADDRESS)
    assert rig.sent("[EMAIL]")


@pytest.mark.parametrize(
    "steps",
    [
        [status("working", call("finish_task", result=ADDRESS)), status("completed", FINISHED)],
        [status("failed", ADDRESS)],
    ],
    ids=["finished", "failed"],
)
async def test_the_end_of_a_delegated_task_is_a_tool_result(rig, remote, steps):
    root = rig.agent(sub_agents=[remote.agent(steps, mode="task")])
    rig.guard(root, calls("remote", request="Who?"), "Done.", tool_result_orbitals=[mask])
    assert (await rig.say("Who?")).text == "Done."
    assert not rig.sent(ADDRESS)
    assert rig.sent("[EMAIL]")


@pytest.mark.parametrize(
    "steps", [[artifact(ADDRESS), DONE], [crash(ADDRESS)]], ids=["done", "crash"]
)
async def test_in_an_agent_tool_the_request_and_the_answer_pass_the_tool_chains(rig, remote, steps):
    root = rig.agent(tools=[AgentTool(remote.agent(steps))])
    chains = {"tool_call_orbitals": [mask], "tool_result_orbitals": [mask]}
    rig.guard(root, calls("remote", request=ADDRESS), "Done.", **chains)
    assert (await rig.say("Who?")).text == "Done."
    assert (remote.heard, rig.outcomes) == (["[EMAIL]"], ["answered"])
    assert not rig.sent(ADDRESS)
    assert ADDRESS not in await rig.kept()
