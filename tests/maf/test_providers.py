"""What the clients of Claude, Bedrock and Gemini need from the guard."""

import json
from dataclasses import replace

import pytest
from agent_framework import AgentSession, Content, tool
from agent_framework.exceptions import ResponseInvalidatedException

from chatomon import ChatomonConfigError
from chatomon.conformance.server import Citation, HostedStep, Reply
from chatomon.connectors.maf import MAFConnector
from chatomon.orbitals import ProvenanceOrbital
from tests.harnesses import maf
from tests.maf.support import REFUSAL, Bench, calling, mask, rewrite_walrus


def find() -> str:
    """Find the parcel."""
    return "Found."


@pytest.mark.parametrize(
    ("model", "fields"),
    [
        (f"us.anthropic.{maf.CLAUDE}", {"top_level": 1, "tool_choice": {"type": "none"}}),
        ("amazon.nova-pro-v1:0", {"top_level": 1}),
    ],
    ids=["Claude", "another model"],
)
async def test_a_rewrite_after_a_tool_keeps_bedrocks_tools_declared(
    server, streamed, model, fields
):
    bench = Bench(server, "bedrock", streamed)
    options = {"model": model, "additionalModelRequestFields": {"top_level": 1}}
    connector = bench.connector(tools=[find], default_options=options)
    server.play([calling("find"), "A walrus.", "A seal."])

    response = await bench.run(bench.build(connector, output_orbitals=[rewrite_walrus]), "Find")

    first, _, rewrite = (request.body for request in server.requests)
    assert response.text == "A seal."
    assert rewrite["toolConfig"]["tools"] == first["toolConfig"]["tools"]
    assert rewrite["additionalModelRequestFields"] == fields


async def test_gemini_gets_the_signature_of_a_call_whose_reasoning_was_dropped(server, streamed):
    bench = Bench(server, "gemini", streamed)

    def on_a_new_client():
        connector = bench.connector(tools=[tool(find, approval_mode="always_require")])
        return bench.build(connector, output_orbitals=[mask])

    server.play([calling("find", reasoning="Ask kim@example.org"), Reply("Found.")])
    (request,) = (await bench.run(on_a_new_client(), "Find")).user_input_requests
    bench.session = AgentSession.from_dict(json.loads(json.dumps(bench.session.to_dict())))

    response = await bench.run(on_a_new_client(), request.to_function_approval_response(True))

    assert response.text == "Found."
    assert not bench.kept("kim@example.org")


def test_a_model_is_named_by_its_client_and_its_own_name(server):
    client = maf.chat_client("responses", server)
    connectors = (
        MAFConnector(client),
        MAFConnector(client, default_options={"model": "big"}),
        maf.connector("foundry_agent", server),
    )

    assert [connector.model_name for connector in connectors] == [
        "OpenAIChatClient:scripted",
        "OpenAIChatClient:big",
        "_FoundryAgentChatClient:scripted",
    ]


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("chat_completions", {"modalities": ["text", "audio"]}),
        ("gemini", {"response_modalities": ["AUDIO"]}),
    ],
)
async def test_a_spoken_reply_is_refused_before_any_request(server, kind, options):
    bench = Bench(server, kind, streamed=False)

    with pytest.raises(ChatomonConfigError, match="spoken reply"):
        await bench.run(bench.build(), "hi", options=options)

    assert not server.requests


async def test_reasoning_that_a_client_keeps_as_json_passes_the_output_chain(server):
    def add_details(message, contents):
        details = json.dumps([{"type": "reasoning.text", "text": "Ask kim@example.org"}])
        return [*contents, Content.from_text_reasoning(protected_data=details)]

    bench = Bench(server, "chat_completions", streamed=False)
    client = maf.chat_client(bench.kind, server, response_parser=add_details)
    server.play([calling("find"), "Found."])

    await bench.run(bench.build(MAFConnector(client, tools=[find]), output_orbitals=[mask]), "Find")

    assert not bench.kept("kim@example.org")


async def test_claudes_refusal_inside_a_call_blocks_the_turn(server, streamed):
    bench = Bench(server, "anthropic", streamed)
    server.play([replace(calling("find"), stop="refusal"), "Hello."])
    agent = bench.build(bench.connector(tools=[find]), output_orbitals=[mask])

    assert (await bench.run(agent, "Find")).text == REFUSAL

    (report,) = bench.reports
    assert (report.outcome, report.results[-1].reason) == ("blocked", "provider_refusal")
    assert report.usage.total_tokens == 15
    assert (await bench.run(agent, "Hi")).text == "Hello."


async def test_claudes_refusal_is_found_wherever_its_client_raises(server, monkeypatch):
    def fail():
        raise ResponseInvalidatedException("Invalidated.")

    bench = Bench(server, "anthropic", False)
    server.play([replace(calling("find"), stop="refusal")])
    agent = bench.build(bench.connector(tools=[find]))
    monkeypatch.setattr(agent.client, "_process_message", lambda *_, **__: fail())

    assert (await bench.run(agent, "Find")).text == REFUSAL
    assert bench.reports[0].usage.total_tokens == 15


async def test_a_call_of_claudes_that_is_cut_off_raises_as_without_a_guard(server, streamed):
    bench = Bench(server, "anthropic", streamed)
    server.play([replace(calling("find"), truncated=True)])

    with pytest.raises(ResponseInvalidatedException):
        await bench.run(bench.build(bench.connector(tools=[find])), "Find")

    assert bench.outcomes == ["aborted"]


@pytest.mark.parametrize(("trusted", "runs"), [([], []), (["search"], ["Oslo"])])
async def test_a_hosted_tool_can_be_trusted_by_its_name(server, streamed, trusted, runs):
    sent = []

    def send(to: str) -> str:
        sent.append(to)
        return "Sent."

    bench = Bench(server, "responses", streamed)
    server.play(
        [
            Reply("Oslo.", hosted_step=HostedStep("depot", "Oslo")),
            calling("send", to="Oslo"),
            "Done.",
        ]
    )
    provenance = ProvenanceOrbital(arguments={"send": ["to"]}, trusted=trusted)
    agent = bench.build(bench.connector(tools=[send]), tool_call_orbitals=[provenance])

    await bench.run(agent, "Which depot?")
    await bench.run(agent, "Send it there.")

    assert sent == runs


async def test_geminis_search_counts_as_untrusted_beside_a_call_without_text(server, streamed):
    def send(to: str) -> str:
        raise AssertionError("The call must be refused.")

    bench = Bench(server, "gemini", streamed)
    server.play([replace(calling("send", to="Oslo"), citations=[Citation()]), "Where to?"])
    provenance = ProvenanceOrbital(arguments={"send": ["to"]})

    await bench.run(
        bench.build(bench.connector(tools=[send]), tool_call_orbitals=[provenance]), "Go"
    )

    assert [result.reason for result in bench.reports[0].tool_calls] == ["untrusted_value"]
