"""The user's own capabilities, enqueued messages and PydanticAI's spans."""

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic_ai import Agent, AgentRunResult, InstrumentationSettings, RunContext
from pydantic_ai.capabilities import (
    AbstractCapability,
    CapabilityOrdering,
    Hooks,
    Instrumentation,
    ModelFallback,
)
from pydantic_ai.exceptions import SkipModelRequest
from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.test import TestModel

from chatomon.conformance.server import Reply, ToolCall
from tests.pydantic_ai.helpers import BAN, MASK, REWRITE, WAYS, run, run_stream_events

FIND = Reply(tool_calls=[ToolCall("find")])


class Skips(AbstractCapability):
    async def before_model_request(self, ctx, request_context):
        raise SkipModelRequest(ModelResponse([TextPart("A cached walrus.")]))


class Answers(AbstractCapability):
    def get_ordering(self):
        return CapabilityOrdering(position="outermost")

    async def wrap_model_request(self, ctx, *, request_context, handler):
        return ModelResponse([TextPart("A cached walrus.")])


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("cache", [Skips(), Answers(), lambda ctx: Answers()])
@pytest.mark.parametrize("per_run", [False, True])
async def test_a_cached_reply_passes_the_output_chain(bot, way, cache, per_run):
    given = {"capabilities": [cache]}
    agent = bot.build(agent={} if per_run else given, output_orbitals=[MASK])
    output, seen = await way(agent, "Hi", **given if per_run else {})
    assert output == "A cached ***."
    assert "walrus" not in repr(seen)


async def test_the_model_rewrites_a_cached_reply_that_is_rejected(bot):
    agent = bot.build("A seal.", agent={"capabilities": [Skips()]}, output_orbitals=[REWRITE])
    result = await agent.run("Hi")
    assert (result.output, result.usage.total_tokens) == ("A seal.", 15)


async def test_a_cached_tool_call_is_checked_before_it_is_stored(bot):
    class CallsOnce(AbstractCapability):
        async def before_model_request(self, ctx, request_context):
            raise SkipModelRequest(ModelResponse([ToolCallPart("find", {"what": "walrus"})]))

    agent = bot.build("No.", agent={"capabilities": [CallsOnce()]}, tool_call_orbitals=[BAN])
    output, seen = await run_stream_events(agent, "Hi")
    assert output == "No."
    assert "walrus" not in repr(seen)


async def test_the_result_of_a_run_that_was_skipped_is_checked(bot):
    class SkipsRun(AbstractCapability):
        async def wrap_run(self, ctx, *, handler):
            return AgentRunResult("A cached walrus.")

    agent = bot.build(agent={"capabilities": [SkipsRun()]}, output_orbitals=[MASK])
    assert (await agent.run("Hi")).output == "A cached ***."
    assert bot.outcomes == ["answered"]


@pytest.mark.parametrize("way", WAYS)
async def test_hooks_see_only_checked_text_and_cost_no_second_check(bot, way):
    seen = []

    def after_model(ctx, *, request_context, response):
        seen.append((ctx.prompt, request_context.messages, response))
        return response

    def after_tool(ctx, *, call, tool_def, args, result):
        seen.append(result)
        return result

    def find() -> str:
        return "One walrus."

    hooks = Hooks(after_model_request=after_model, after_tool_execute=after_tool)
    agent = bot.build(
        *(FIND, "A walrus.", "A seal."),
        agent={"capabilities": [hooks], "tools": [find]},
        input_orbitals=[MASK],
        output_orbitals=[REWRITE],
        tool_result_orbitals=[MASK],
    )
    await way(agent, "Any walrus?")
    assert "One ***." in seen
    assert "walrus" not in repr(seen)
    assert (len(bot.reports[0].output), len(bot.reports[0].tool_results)) == (2, 1)


@pytest.mark.parametrize("way", WAYS)
async def test_the_model_that_a_capability_falls_back_on_is_guarded(bot, way):
    options = {"capabilities": [ModelFallback(bot.model())]}
    script = Reply(error="down", status=404), "A walrus.", "A seal."
    output, seen = await way(bot.build(*script, agent=options, output_orbitals=[REWRITE]), "Hi")
    assert output == "A seal."
    assert "walrus" not in repr(seen)


async def test_compaction_reads_only_checked_history(bot):
    given = []

    class Compacts(AbstractCapability):
        async def compact_history(self, ctx, request):
            given.extend(request.messages)

    history = [ModelRequest.user_text_prompt("A walrus"), ModelResponse([TextPart("Yes.")])]
    agent = bot.build(agent={"capabilities": [Compacts()]}, input_orbitals=[MASK])
    await agent.compact_history(history)
    assert given[0].parts[0].content == "A ***"


@pytest.mark.parametrize("way", [run, run_stream_events])
@pytest.mark.parametrize("priority", ["asap", "when_idle"])
async def test_an_enqueued_message_passes_the_input_chain(bot, way, priority):
    agent = bot.build(FIND, "One.", "Two.", input_orbitals=[MASK])

    @agent.tool
    def find(ctx: RunContext) -> str:
        ctx.enqueue("And a walrus?", priority=priority)
        return "Found."

    _, seen = await way(agent, "Hi")
    assert bot.sent("And a ***?")
    assert "walrus" not in repr(seen)


async def test_a_blocked_message_from_outside_the_run_ends_the_turn(bot):
    agent = bot.build(input_orbitals=[BAN], refusal="No.")
    async with agent.iter("Hi") as running:
        async for node in running:
            if Agent.is_model_request_node(node):
                running.enqueue("walrus")
    assert (running.result.output, bot.outcomes) == ("No.", ["blocked"])
    assert "walrus" not in repr(running.result.all_messages())


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("others", [[], [Hooks()]])
async def test_pydantic_ais_spans_hold_only_checked_text(bot, way, others):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))

    def find(what: str) -> str:
        return "One walrus."

    tracing = Instrumentation(InstrumentationSettings(tracer_provider=provider))
    agent = bot.build(
        *(Reply(tool_calls=[ToolCall("find", {"what": "walrus"})]), "A walrus.", "A seal."),
        agent={"capabilities": [tracing, *others], "tools": [find]},
        output_orbitals=[REWRITE],
        **{f"{side}_orbitals": [MASK] for side in ("input", "tool_call", "tool_result")},
    )
    await way(agent, "Any walrus?")
    spans = "".join(span.to_json() for span in exporter.get_finished_spans())
    assert "One ***." in spans
    assert "walrus" not in spans


async def test_the_steps_in_a_cached_result_give_way_to_this_runs_own_messages(bot):
    def find() -> str:
        return "One walrus."

    cached = await Agent(TestModel(custom_output_text="A cached walrus."), tools=[find]).run("Old")

    class SkipsRun(AbstractCapability):
        async def wrap_run(self, ctx, *, handler):
            return cached

    agent = bot.build(agent={"capabilities": [SkipsRun()]}, output_orbitals=[MASK])
    first = await agent.run("Hi")
    result = await agent.run("Again", message_history=first.all_messages())

    texts = [part.content for message in result.all_messages() for part in message.parts]
    assert texts == ["Hi", "A cached ***.", "Again", "A cached ***."]
    assert (len(result.new_messages()), len(cached.all_messages())) == (2, 4)
