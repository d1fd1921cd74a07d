"""Guidance and rewrites leave a conversation valid for prompt caches and signed reasoning."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pytest

from chatomon import TurnRefused, Verdict
from chatomon.conformance.conversation import Conversation
from chatomon.conformance.environment import Environment
from chatomon.conformance.scenario import scenario
from chatomon.conformance.scenarios.helpers import (
    ALLOW,
    BANNED,
    EMAIL,
    GUIDANCE,
    MASK,
    Order,
    ParcelTools,
    ban,
    calls,
    mask,
    on,
    order,
    track,
)
from chatomon.conformance.server import Reply, Request
from chatomon.engine.wording import REFUSAL, REVIEW
from chatomon.orbitals import JudgeOrbital

DONE = "It arrives today."


@dataclass(frozen=True)
class Steering:
    """A turn in which an orbital acts."""

    orbitals: Callable[[], dict[str, Any]]
    replies: Sequence[Reply]
    message: str = "And now?"
    outcome: str = "answered"
    answer: str = DONE
    hidden: Sequence[str] = (GUIDANCE,)
    """What must not be shown or stored."""


def guiding(side: str) -> Callable[[], dict[str, Any]]:
    return lambda: on(side, ban(Verdict.block(guidance=GUIDANCE)))


def guided(reply: Reply) -> Reply:
    """The reply of a model that has read guidance, and repeats that guidance in its reasoning."""
    return replace(reply, reasoning=f"I was told {GUIDANCE} now.")


GUIDED = {
    "guided_refusal": Steering(guiding("input"), [guided(Reply(DONE))], BANNED, "guided_refusal"),
    "guidance": Steering(
        lambda: on("input", ban(Verdict.allow(GUIDANCE))),
        [guided(calls(track())), guided(calls(track("P2"))), guided(Reply(DONE))],
        message=BANNED,
    ),
    "rewrite": Steering(guiding("output"), [Reply(BANNED), guided(Reply(DONE))]),
    "rewrite_after_a_call": Steering(
        guiding("output"), [calls(track()), Reply(BANNED), guided(Reply(DONE))]
    ),
    "refused_call": Steering(
        guiding("tool_call"), [calls(track(BANNED)), guided(calls(track())), Reply(DONE)]
    ),
}
EDITED = {
    "dropped_reasoning": Steering(
        lambda: on("output", mask()),
        [
            calls(track()),
            Reply(tool_calls=[track("P2")], reasoning=f"It is for {EMAIL} then."),
            calls(track("P3")),
            Reply(DONE),
        ],
        hidden=[EMAIL],
    ),
    "masked_call": Steering(
        lambda: on("tool_call", check := mask()) | on("output", check),
        [calls(track(EMAIL), text=f"Asking {EMAIL} now."), Reply(DONE)],
        hidden=[EMAIL],
    ),
    "blocked_message": Steering(lambda: on("input", ban()), [], BANNED, "blocked", REFUSAL),
}
BUDGET_CASES = ("guidance", "rewrite_after_a_call", "refused_call", "dropped_reasoning")


async def steer_between_two_turns(
    env: Environment, steering: Steering, reasoning: str, **needs: Any
) -> Conversation:
    """Run a turn with a tool call, the steered turn, and another turn with a tool call."""
    plain = [calls(track()), Reply("It is in transit.")]
    script = [*plain, *steering.replies, *plain]
    for number, reply in enumerate(script):
        thought = reasoning and (reply.reasoning or f"{reasoning} {number}.")
        is_silent = reply.tool_calls and "text_before_calls" in env.mode.lacks
        env.script(replace(reply, reasoning=thought, text="" if is_silent else reply.text))
    tools = ParcelTools().functions
    chat = env.open(instructions="Be kind.", tools=tools, **steering.orbitals(), **needs)
    await chat.say("Where is it?")
    answer = await chat.say(steering.message)
    assert (answer.text, answer.report.outcome) == (steering.answer, steering.outcome)
    assert (await chat.say("And my other parcel?")).report.outcome == "answered"
    assert len(env.requests) == len(script), "A request was sent again."
    return chat


def assert_prefixes_kept(requests: Sequence[Request]) -> None:
    """Each request begins with the latest earlier one that held no guidance."""
    earlier = requests[0]
    for number, request in enumerate(requests):
        changed = request.prefix.changes_from(earlier.prefix)
        assert not changed, f"Request {number} changed {changed}: {request.raw} {earlier.raw}"
        earlier = earlier if request.mentions(REVIEW) else request


@scenario("provider.prefix", cases=GUIDED, needs=["tools"])
async def guidance_and_rewrites_only_add_to_the_request(env: Environment, case: Steering) -> None:
    await steer_between_two_turns(env, case, reasoning="")
    assert any(request.mentions(GUIDANCE) for request in env.requests)
    assert_prefixes_kept(env.requests)


@scenario("provider.prefix", needs=["typed_output", "tools"])
async def the_refusal_and_rewrite_of_a_typed_agent_only_add_to_the_request(
    env: Environment,
) -> None:
    env.script(calls(track()), order(BANNED), order("Fragile"), "No.", order("Heavy"))
    check = ban(Verdict.block(guidance=GUIDANCE))
    chat = env.open(
        output_type=Order,
        tools=ParcelTools().functions,
        input_orbitals=[check],
        output_orbitals=[check],
    )
    await chat.say("Order one")
    with pytest.raises(TurnRefused):
        await chat.say(BANNED)
    await chat.say("Order another")
    assert_prefixes_kept(env.requests)


@scenario(
    *("promise.5", "provider.signed_reasoning"),
    cases=GUIDED | EDITED,
    needs=["tools"],
    provider_sends=Reply(reasoning="Some."),
)
async def a_conversation_with_reasoning_in_every_reply_goes_on(
    env: Environment, case: Steering
) -> None:
    chat = await steer_between_two_turns(env, case, reasoning="Thought")
    await chat.assert_not_kept(*case.hidden)


@scenario(
    "provider.signed_reasoning",
    cases={name: (GUIDED | EDITED)[name] for name in BUDGET_CASES},
    needs=["tools", "thinking_budget"],
)
async def a_conversation_with_a_thinking_budget_goes_on(env: Environment, case: Steering) -> None:
    chat = await steer_between_two_turns(env, case, reasoning="Thought", thinking_budget=True)
    await chat.assert_not_kept(*case.hidden)
    assert all("budget_tokens" in request.raw for request in env.requests)
    assert env.requests[1].mentions("Thought 0."), "Without that reasoning, Claude stops thinking."


@scenario("ask", "provider.signed_reasoning", needs=["thinking_budget"])
async def a_judge_works_on_a_model_with_a_thinking_budget(env: Environment) -> None:
    env.script(Reply(ALLOW, reasoning="Fine."), Reply(DONE, reasoning="Soon."))
    chat = env.open(thinking_budget=True, input_orbitals=[JudgeOrbital("Parcels only.")])
    assert (await chat.say("When?")).text == DONE


@scenario(
    *("promise.2", "promise.3", "rule.beside.call_reasoning"),
    cases={"edit": EMAIL, "block": BANNED},
    needs=["tools"],
    provider_sends=Reply(reasoning="Some."),
    leak=True,
)
async def reasoning_beside_a_call_passes_the_output_chain(env: Environment, found: str) -> None:
    env.script(Reply(reasoning=f"Perhaps {found} has it.", tool_calls=[track()]), f"Ask {EMAIL}")
    tools = ParcelTools()
    chat = env.open(tools=tools.functions, output_orbitals=[mask(), ban()])
    answer = await chat.say("Where is it?")
    await chat.assert_nowhere(found, EMAIL)
    tools.assert_ran("P1")
    assert (answer.text, answer.report.outcome) == (f"Ask {MASK}", "answered")
    await chat.assert_next_turn_works(found)
