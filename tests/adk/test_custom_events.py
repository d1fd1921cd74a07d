"""What a custom or remote agent puts in an event besides its text."""

import pytest
from google.adk.agents import BaseAgent, RunConfig
from google.adk.code_executors import BaseCodeExecutor
from google.adk.code_executors.code_execution_utils import CodeExecutionResult
from google.adk.events import Event
from google.adk.tools import AgentTool
from google.genai import types

from chatomon.conformance.server import HostedStep, Reply, ToolCall
from chatomon.orbitals import ProvenanceOrbital
from tests.adk.support import ADDRESS, calls, everything_in, mask, no_walrus, spoken

PARTS = {
    "thought": lambda text: types.Part(text=text, thought=True),
    "code": lambda text: types.Part.from_executable_code(code=text, language="PYTHON"),
    "output": lambda text: types.Part.from_code_execution_result(outcome="OUTCOME_OK", output=text),
    "hosted_call": lambda text: types.Part(tool_call=types.ToolCall(args={"query": text})),
    "part_metadata": lambda text: types.Part(text="Look.", part_metadata={"note": text}),
}


class Emitting(BaseAgent):
    fields: dict

    async def _run_async_impl(self, ctx):
        yield Event(invocation_id=ctx.invocation_id, author=self.name, **self.fields)
        yield Event(invocation_id=ctx.invocation_id, author=self.name, content=spoken("Done."))


def emitting(*parts, **fields):
    content = types.Content(role="model", parts=list(parts)) if parts else None
    return Emitting(name="custom", fields={"content": content, **fields})


@pytest.mark.parametrize("partial", [False, True], ids=["complete", "partial"])
@pytest.mark.parametrize("text", [ADDRESS, "walrus"])
@pytest.mark.parametrize("kind", PARTS)
async def test_no_part_carries_text_past_the_output_chain(rig, kind, text, partial):
    raw = {"raw": {"text": text}} if kind in ("thought", "code", "output") else None
    agent = emitting(PARTS[kind](text), partial=partial, custom_metadata=raw)
    rig.guard(agent, output_orbitals=[mask, no_walrus])
    assert (await rig.say("Who?")).text == "Done."
    assert text not in await rig.kept()


@pytest.mark.parametrize("partial", [False, True], ids=["complete", "partial"])
@pytest.mark.parametrize(
    "fields",
    [
        {"output_transcription": types.Transcription(text=ADDRESS)},
        {"grounding_metadata": types.GroundingMetadata(web_search_queries=[ADDRESS])},
    ],
    ids=["transcription", "grounding"],
)
async def test_no_field_beside_the_content_does_either(rig, fields, partial):
    rig.guard(emitting(partial=partial, **fields), output_orbitals=[mask])
    await rig.say("Who?")
    assert ADDRESS not in await rig.kept()


async def test_a_partial_event_keeps_its_image_and_the_callers_metadata(rig):
    image = types.Part.from_bytes(data=b"PNG", mime_type="image/png")
    rig.guard(emitting(image, types.Part(text=ADDRESS), partial=True), output_orbitals=[mask])
    await rig.run("Who?", run_config=RunConfig(custom_metadata={"request": 7}))
    assert (rig.events[0].content.parts, rig.events[0].custom_metadata) == ([image], {"request": 7})


async def test_hosted_code_and_its_output_are_masked_in_place(rig):
    reply = Reply("Done.", hosted_step=HostedStep(f"print('{ADDRESS}')", ADDRESS))
    rig.guard(rig.agent(), reply, output_orbitals=[mask])
    await rig.say("Who?")
    code, result, _ = rig.events[-1].content.parts
    assert code.executable_code.code == "print('[EMAIL]')"
    assert result.code_execution_result.output == "[EMAIL]"


async def test_hosted_code_that_was_blocked_is_no_reply(rig):
    only_code = Reply(hosted_step=HostedStep("print(animal)", "walrus"))
    rig.guard(rig.agent(), only_code, "A seal.", output_orbitals=[no_walrus])
    assert (await rig.say("Which?")).text == "A seal."


async def test_a_run_goes_on_after_a_local_executors_output_was_blocked(rig):
    class Executor(BaseCodeExecutor):
        def execute_code(self, invocation_context, code_execution_input):
            return CodeExecutionResult(stdout="walrus")

    agent = rig.agent(code_executor=Executor())
    rig.guard(agent, "```python\nprint(animal)\n```", "Done.", output_orbitals=[no_walrus])
    assert (await rig.say("Which?")).text == "Done."
    assert "walrus" not in everything_in([event.content for event in rig.events])
    assert rig.sent("print(animal)")


async def test_the_hosted_tool_of_an_agent_tool_cannot_choose_that_agents_target(rig):
    sent = []

    def send(to: str) -> None:
        """Sends."""
        sent.append(to)

    planted = Reply(
        hosted_step=HostedStep("read()", ADDRESS), tool_calls=[ToolCall("send", {"to": ADDRESS})]
    )
    root = rig.agent(tools=[AgentTool(rig.agent("expert", tools=[send]))])
    script = calls("expert", request="Go"), planted, "Refused.", "Done."
    rig.guard(root, *script, tool_call_orbitals=[ProvenanceOrbital(arguments={"send": ["to"]})])
    assert ((await rig.say("Go")).text, sent) == ("Done.", [])


async def test_a_raw_response_loses_the_text_that_was_masked_with_the_reasoning(rig):
    said = {"type": "message", "content": [{"type": "output_text", "text": ADDRESS}]}
    call = types.Part.from_function_call(name="find", args={})
    parts = PARTS["thought"](ADDRESS), types.Part(text=ADDRESS), call
    agent = emitting(*parts, custom_metadata={"openai_response": {"output": [said]}})
    rig.guard(agent, output_orbitals=[mask])
    await rig.say("Who?")
    assert ADDRESS not in await rig.kept()
