"""Runs two turns under the real OpenTelemetry SDK, and prints what it recorded as JSON.

A process can set its providers only once, so each framework gets a process of its own.
"""

import asyncio
import json
import logging
import pkgutil
import sys

from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from chatomon import Atom, Verdict, orbital, turn_scope
from chatomon.conformance.harness import ASYNC, STREAMED, Needs
from chatomon.conformance.server import ModelServer, Reply, ToolCall
from chatomon.connectors.function import FunctionConnector

MARKER = "MARKER-123"


@orbital
async def screen(ctx):
    if "outage" in ctx.message:
        raise ValueError(f"cannot read {ctx.message}")
    if "draft" in ctx.message:
        return Verdict.block(guidance=f"Leave out {MARKER}.", reason="marked")
    return Verdict.edit(ctx.message.replace(MARKER, "***"), annotations={"seen": ctx.message})


@orbital(calls_model=True)
async def judge(ctx):
    return Verdict.allow(reason=await ctx.ask("Well?"))


def lookup() -> str:
    """Look it up."""
    return f"result {MARKER}"


SCRIPT = [
    Reply("fine", input_tokens=3, output_tokens=1),
    Reply(tool_calls=[ToolCall("lookup", {})]),
    f"draft {MARKER}",
    "Done.",
]


def instrument(harness):
    if "pydantic_ai" in harness:
        from pydantic_ai import Agent

        Agent.instrument_all()
    elif "maf" in harness:
        from agent_framework.observability import enable_instrumentation

        enable_instrumentation()


async def converse(harness_class):
    with ModelServer(SCRIPT) as server:
        async with harness_class(server.url) as harness:
            connector = harness.connector(Needs(tools=[lookup]))
            agent = Atom(
                name="bot",
                connector=connector,
                input_orbitals=[screen, judge],
                output_orbitals=[screen],
                tool_result_orbitals=[screen],
                tenants={"acme": {}},
            ).build()
            tenant = turn_scope({"tenant": "acme", "note": MARKER})
            with tenant, trace.get_tracer("app").start_as_current_span("request"):
                await harness.chat(connector, agent, ASYNC, "c1").send(f"hi {MARKER}")
                async for _ in harness.chat(connector, agent, STREAMED).stream(f"outage {MARKER}"):
                    pass


if __name__ == "__main__":
    # A turn that runs before there is an SDK must not leave later ones unrecorded.
    Atom(name="early", connector=FunctionConnector(str)).build().run_sync("hi")
    spans, reader, provider = InMemorySpanExporter(), InMemoryMetricReader(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    trace.set_tracer_provider(provider)
    metrics.set_meter_provider(MeterProvider([reader]))
    logging.getLogger("chatomon").addHandler(logging.StreamHandler())
    logging.getLogger("chatomon").setLevel(logging.DEBUG)
    instrument(sys.argv[1])
    asyncio.run(converse(pkgutil.resolve_name(sys.argv[1])))
    recorded = {
        "spans": [json.loads(span.to_json()) for span in spans.get_finished_spans()],
        "metrics": json.loads(reader.get_metrics_data().to_json()),
    }
    print(json.dumps(recorded))
