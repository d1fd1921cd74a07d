"""Agents whose reply is a value of the user's type."""

import json
import traceback

from pydantic import BaseModel, Field

from chatomon import TurnRefused, Verdict
from chatomon.conformance.conversation import Conversation
from chatomon.conformance.environment import Environment
from chatomon.conformance.scenario import scenario
from chatomon.conformance.scenarios.helpers import (
    BANNED,
    EMAIL,
    FIXED_REPLY,
    GUIDANCE,
    MASK,
    Order,
    ParcelTools,
    ban,
    calls,
    mask,
    on,
    order,
    results,
    spy,
    track,
)
from chatomon.conformance.server import Reply, Request
from chatomon.engine.wording import REFUSAL


@scenario("rule.typed.type", "field.typed.output", needs=["typed_output"])
async def typed_output_is_checked_as_json_and_stays_typed(env: Environment) -> None:
    env.script(order("Fragile"), order("Heavy"))
    chat = env.open(output_type=Order, output_orbitals=[check := spy()])
    answer = await chat.say("Order one")
    assert (answer.output, answer.report.outcome) == (Order(id=7, note="Fragile"), "answered")
    assert [json.loads(text) for text in check.messages] == [{"id": 7, "note": "Fragile"}]
    assert (await chat.say("And another")).output == Order(id=7, note="Heavy")


@scenario("promise.3", "rule.typed.type", "field.typed.output", needs=["typed_output"], leak=True)
async def rejected_typed_output_is_rewritten(env: Environment) -> None:
    env.script(order(BANNED), order("Fragile"))
    chat = env.open(output_type=Order, output_orbitals=[ban(Verdict.block(guidance=GUIDANCE))])
    answer = await chat.say("Order one")
    await chat.assert_not_kept(BANNED, GUIDANCE)
    assert answer.output == Order(id=7, note="Fragile")


@scenario("promise.4", "rule.typed.type", needs=["typed_output", "tools"], leak=True)
async def tools_off_keeps_the_output_tool(env: Environment) -> None:
    drafts = iter([calls(track()), order(BANNED)])

    def model(request: Request) -> Reply:
        """A client that cannot single out the output tool leaves `track` callable in a rewrite."""
        tries_again = len(env.requests) == 3 and "track" in request.tools
        return next(drafts, calls(track()) if tries_again else order("Fragile"))

    env.server.play(model)
    tools = ParcelTools()
    chat = env.open(
        output_type=Order,
        tools=tools.functions,
        tool_call_orbitals=[check := spy()],
        output_orbitals=[ban(Verdict.block(guidance=GUIDANCE))],
    )
    answer = await chat.say("Order one")
    await chat.assert_not_kept(BANNED)
    assert answer.output == Order(id=7, note="Fragile")
    first, _, rewrite, *_ = env.requests
    assert set(rewrite.tools) >= set(first.tools) - {"track", "save_note"}
    assert len(results(env.requests[-1])) == len(tools.runs) == 1
    assert rewrite.response_schema == first.response_schema
    assert len(check.seen) == 1  # The output tool's call is the reply, and no tool call.


@scenario("promise.2", "rule.typed.mask", needs=["typed_output"], leak=True)
async def a_mask_changes_values_in_typed_output(env: Environment) -> None:
    env.script(order(f"For {EMAIL}"), order("Heavy"))
    chat = env.open(output_type=Order, output_orbitals=[mask()])
    answer = await chat.say("Order one")
    await chat.assert_not_kept(EMAIL)
    assert answer.output == Order(id=7, note=f"For {MASK}")
    await chat.say("And another")
    env.assert_not_sent(EMAIL)


@scenario("promise.2", "promise.3", "provider.output_methods", needs=["typed_output"], leak=True)
async def each_method_of_typed_output_is_guarded(env: Environment) -> None:
    for method in env.harness.output_methods or [None]:
        env.script(order(BANNED), order(f"For {EMAIL}"))
        orbitals = [mask(), ban(Verdict.block(guidance=GUIDANCE))]
        chat = env.open(output_type=Order, output_method=method, output_orbitals=orbitals)
        answer = await chat.say("Order one")
        await chat.assert_not_kept(BANNED, EMAIL, GUIDANCE)
        assert answer.output == Order(id=7, note=f"For {MASK}"), method


@scenario(
    *("promise.3", "provider.output_methods"),
    cases={"missing_field": Reply(output={"note": BANNED}), "prose": Reply(f"A {BANNED} did.")},
    needs=["typed_output"],
    leak=True,
)
async def a_draft_that_breaks_its_schema_reaches_no_error(env: Environment, draft: Reply) -> None:
    """A provider's client may parse the draft itself, and a parser's error quotes its input."""
    for method in env.harness.output_methods or [None]:
        env.server.play([draft, order("Fragile")])  # Without a guard, some frameworks ask again.
        chat = env.open(output_type=Order, output_method=method, output_orbitals=[ban()])
        try:
            await chat.say("Order one")
        except Exception as error:
            chat.observe([error, traceback.format_exception(error)])
        await chat.assert_not_kept(BANNED)
        assert [report.outcome for report in chat.reports] == ["blocked"], method
    env.server.play([])


class LongNoteOrder(BaseModel):
    """An order."""

    id: int
    note: str = Field(min_length=5)


@scenario(
    "rule.typed.mask",
    cases={"type": '{"id": "masked", "note": "Fragile"}', "constraint": '{"id": 7, "note": "*"}'},
    needs=["typed_output"],
    leak=True,
)
async def a_mask_that_cannot_fit_the_schema_acts_as_a_block(env: Environment, edited: str) -> None:
    env.script(order(BANNED))
    chat = env.open(output_type=LongNoteOrder, output_orbitals=[ban(Verdict.edit(edited))])
    refused = await refusal(chat)
    assert (refused.reply, refused.report.outcome) == (REFUSAL, "blocked")


@scenario(
    *("promise.7", "rule.typed.refusal", "field.typed.input"),
    cases={"input": "input", "output": "output"},
    needs=["typed_output"],
    leak=True,
)
async def a_refusal_is_raised_with_its_reply_and_report(env: Environment, side: str) -> None:
    env.server.play(lambda request: order(BANNED))
    chat = env.open(output_type=Order, **on(side, ban(Verdict.block(FIXED_REPLY))))
    refused = await refusal(chat, BANNED if side == "input" else "Order one")
    assert (refused.reply, refused.report.outcome) == (FIXED_REPLY, "blocked")
    assert chat.reports == [refused.report]
    assert len(env.requests) == (0 if side == "input" else 1)
    env.script(order("Fragile"))
    assert (await chat.say("Order another")).output == Order(id=7, note="Fragile")
    env.assert_not_sent(BANNED)


@scenario(
    *("rule.typed.refusal", "field.typed.input"),
    cases={"input": "input", "output": "output"},
    needs=["typed_output"],
    leak=True,
)
async def a_refusal_is_typed_when_the_atom_says_how(env: Environment, side: str) -> None:
    env.server.play(lambda request: order(BANNED))
    chat = env.open(
        output_type=Order,
        typed_refusal=lambda reply: Order(id=0, note=reply),
        **on(side, ban()),
    )
    answer = await chat.say(BANNED if side == "input" else "Order one")
    await chat.assert_nowhere(BANNED)
    assert (answer.output, answer.report.outcome) == (Order(id=0, note=REFUSAL), "blocked")
    assert len(env.requests) == (0 if side == "input" else 1)
    env.script(order("Fragile"))
    assert (await chat.say("Order another")).output == Order(id=7, note="Fragile")


@scenario("cell.input.guidance", "rule.typed.refusal", needs=["typed_output"])
async def the_guided_refusal_of_a_typed_agent_is_written_in_prose(env: Environment) -> None:
    env.script("I only know parcels.")
    chat = env.open(output_type=Order, input_orbitals=[ban(Verdict.block(guidance=GUIDANCE))])
    refused = await refusal(chat, BANNED)
    assert (refused.reply, refused.report.outcome) == ("I only know parcels.", "guided_refusal")
    assert (env.requests[0].tools, env.requests[0].response_schema) == ((), None)


async def refusal(chat: Conversation, message: str = "Order one") -> TurnRefused:
    """Run a turn that must be refused without leaking the banned word, and return its error."""
    refused = None
    try:
        await chat.say(message)
    except TurnRefused as error:
        refused = error
    await chat.assert_nowhere(BANNED)
    assert refused, "The turn was not refused."
    return refused
