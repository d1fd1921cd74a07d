"""Tool steps that no model call of the run has made: a cache's, and those that a caller resends."""

import re

import pytest
from agent_framework import (
    AgentResponse,
    AgentSession,
    Content,
    Message,
    ResponseStream,
    agent_middleware,
    tool,
)

from chatomon import Verdict, orbital
from chatomon.orbitals import PIIOrbital
from chatomon.vault import MemoryVault
from tests.maf.support import REFUSAL, calling, everything_in, mask, no_walrus, said

EMAIL = "kim@example.org"


def caching(*messages):
    @agent_middleware
    async def cache(context, call_next):
        response = AgentResponse(messages=list(messages))

        async def updates():
            for update in response.to_updates():
                yield update

        streamed = ResponseStream(updates(), finalizer=AgentResponse.from_updates)
        context.result = streamed if context.stream else response

    return [cache]


def steps(result, parcel="P1"):
    call = Content.from_function_call("c1", "find", arguments={"parcel": parcel})
    answer = Content.from_function_result("c1", result=result)
    return Message("assistant", [call]), Message("tool", [answer])


@pytest.mark.parametrize("reply", ["Found.", ""])
@pytest.mark.parametrize(
    ("result", "shown"), [(f"Ask {EMAIL}", "Ask [EMAIL]"), ("A walrus", "withheld"), ("Ok", "Ok")]
)
async def test_a_result_in_a_cached_response_passes_its_chain(bench, result, shown, reply):
    seen = []

    @orbital
    async def watch(ctx):
        seen.append(ctx.tool.name)
        return Verdict.allow()

    cached = *steps(result), *[Message("assistant", [reply])] * bool(reply)
    connector = bench.connector(middleware=caching(*cached))
    agent = bench.build(connector, tool_result_orbitals=[watch, mask, no_walrus])

    response = await bench.run(agent, "hi")

    assert (said(response), seen) == (reply, ["find"])
    assert shown in response.messages[1].contents[0].result
    assert not (bench.kept(EMAIL) or bench.kept("walrus"))
    assert cached[1].contents[0].result == result


@orbital
async def end_on_walrus(ctx):
    return Verdict.block(REFUSAL) if "walrus" in ctx.message else Verdict.allow()


@pytest.mark.parametrize(
    "cached",
    [
        (*steps("Ok"), Message("assistant", ["A walrus."])),
        (*steps("A walrus"), Message("assistant", ["Found."])),
        steps("A walrus"),
        steps("Ok", parcel="walrus"),
    ],
    ids=["reply", "result", "last result", "call"],
)
async def test_a_cached_response_ends_the_turn_wherever_it_is_blocked(bench, cached):
    sides = {f"{side}_orbitals": [end_on_walrus] for side in ("output", "tool_call", "tool_result")}
    agent = bench.build(bench.connector(middleware=caching(*cached)), **sides)

    response = await bench.run(agent, "hi")

    assert (said(response), bench.outcomes) == (REFUSAL, ["blocked"])
    assert not bench.kept("walrus")


async def test_the_call_in_a_cached_approval_request_passes_its_chain(bench):
    call = Content.from_function_call("c1", "find", arguments={"parcel": EMAIL})
    request = Content.from_function_approval_request("c1", call)
    connector = bench.connector(middleware=caching(Message("assistant", [call, request])))

    response = await bench.run(bench.build(connector, tool_call_orbitals=[mask]), "hi")

    (asked,) = response.user_input_requests
    assert asked.function_call.parse_arguments() == {"parcel": "[EMAIL]"}
    assert not bench.kept(EMAIL)


async def test_a_real_value_in_a_resent_approval_is_masked_again(bench):
    sent, seen = [], []

    @tool(approval_mode="always_require")
    def send(to: str) -> str:
        sent.append(to)
        return "Sent."

    @agent_middleware
    async def watch(context, call_next):
        seen.append(everything_in(context.messages))
        await call_next()

    def model(request):
        if any(message.tool_result for message in request.messages):
            return "Done."
        return calling("send", to=re.search(r"\[EMAIL_\w+]", request.messages[-1].text)[0])

    bench.server.play(model)
    pii = PIIOrbital(vault=MemoryVault(), reveal={"send": ["to"]})
    agent = bench.build(bench.connector(tools=[send], middleware=[watch]), input_orbitals=[pii])
    paused = await bench.run(agent, EMAIL)
    bench.events.clear()
    shown = AgentResponse.from_dict(paused.to_dict())
    (request,) = shown.user_input_requests
    request.function_call.arguments = {"to": EMAIL}  # As a front end shows it to the approver.
    decision = Message("user", [request.to_function_approval_response(True)])

    response = await bench.run(agent, decision)

    assert (response.text, sent) == ("Done.", [EMAIL])
    assert not (bench.kept(EMAIL) or bench.sent(EMAIL) or EMAIL in seen[-1])
    assert decision.contents[0].function_call.arguments == {"to": EMAIL}

    bench.session = AgentSession(session_id=bench.session.session_id)
    history = [EMAIL, *shown.messages, decision, *response.messages]
    assert (await bench.run(agent, [*history, "Thanks."])).text == "Done."
    assert not (bench.kept(EMAIL) or bench.sent(EMAIL) or EMAIL in seen[-1])
