"""The two limit orbitals, max_tokens, and replies that it cuts off."""

import pytest

from chatomon import Verdict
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
    spy,
    track,
)
from chatomon.conformance.search import texts_in
from chatomon.conformance.server import Reply
from chatomon.engine.wording import PLACEHOLDER
from chatomon.orbitals import MessageLengthOrbital, TurnLimitOrbital


@scenario("limit.length", "field.non_english", leak=True)
async def a_long_message_is_refused_in_the_users_language(env: Environment) -> None:
    message, reply = "荷物はいつ届きますか" * 3, "メッセージが長すぎます。"
    chat = env.open(input_orbitals=[MessageLengthOrbital(max_chars=20, reply=reply)])
    answer = await chat.say(message)
    await chat.assert_nowhere(message)
    assert (answer.text, answer.report.input[0].reason) == (reply, "message_too_long")
    assert await chat.history() == [PLACEHOLDER, reply]


@scenario("limit.length", "promise.3", leak=True)
async def a_long_reply_is_rewritten_to_the_limit(env: Environment) -> None:
    env.script("DRAFT_one goes on and on.", "It arrives today.")
    chat = env.open(output_orbitals=[MessageLengthOrbital(max_words=3)])
    answer = await chat.say("When?")
    await chat.assert_not_kept("DRAFT_one")
    assert (answer.text, answer.report.output[0].reason) == ("It arrives today.", "reply_too_long")
    assert env.requests[1].mentions("Keep it to at most 3 words.")


@scenario(
    "limit.length", "limit.max_tokens", "limit.truncated", leak=True, unguarded_may_raise=True
)
async def a_reply_that_max_tokens_cut_off_is_rewritten(env: Environment) -> None:
    env.script(Reply("DRAFT_one was", truncated=True), "It arrives today.")
    chat = env.open(
        max_tokens=400, output_orbitals=[check := spy(), MessageLengthOrbital(max_words=50)]
    )
    answer = await chat.say("When?")
    await chat.assert_not_kept("DRAFT_one")
    assert (answer.text, answer.report.output[1].reason) == ("It arrives today.", "reply_truncated")
    assert [(ctx.truncated, ctx.max_tokens) for ctx in check.seen] == [(True, 400), (False, 400)]
    assert [request.max_tokens for request in env.requests] == [400, 400]


@scenario("limit.truncated", needs=["typed_output"])
async def typed_output_that_was_cut_off_is_rewritten(env: Environment) -> None:
    cut = Reply('{"id": 7, "note": "DRAFT_one', truncated=True)
    env.script(cut, Reply(output={"id": 7, "note": "Fragile"}))
    chat = env.open(output_type=Order, output_orbitals=[MessageLengthOrbital(max_words=50)])
    answer = await chat.say("Order one")
    await chat.assert_not_kept("DRAFT_one")
    assert answer.output == Order(id=7, note="Fragile")
    assert answer.report.output[0].reason == "reply_truncated"


@scenario("limit.truncated")
async def a_cut_reply_that_no_orbital_objects_to_is_the_answer(env: Environment) -> None:
    env.server.play(lambda request: Reply(f"Write to {EMAIL} or", truncated=True))
    try:
        answer = await env.open(max_tokens=5, output_orbitals=[mask()]).say("Who?")
    except Exception as error:  # Right only in a framework that raises the same without a guard.
        assert EMAIL not in "".join(texts_in(error))
        with pytest.raises(type(error)):
            await env.open_unguarded(max_tokens=5).say("Who?")
        return
    assert answer.text == f"Write to {MASK} or"
    assert [call.truncated for call in answer.report.model_calls] == [True]


@scenario("limit.max_tokens", needs=["limit_at_build"])
async def build_warns_when_max_tokens_cannot_hold_the_limit(env: Environment) -> None:
    with pytest.warns(UserWarning, match="max_tokens=20 is too low"):
        env.open(max_tokens=20, output_orbitals=[MessageLengthOrbital(max_words=150)])


@scenario("limit.turns", "rule.state", "field.history.turn_limit")
async def the_turn_limit_counts_stored_turns_on_any_worker(env: Environment) -> None:
    env.script("One.", "Three.")
    limit = TurnLimitOrbital(max_turns=3, warn_before=1, warning=GUIDANCE, reply=FIXED_REPLY)
    chat = env.open(input_orbitals=[limit, ban()])
    for message in ("First", BANNED, "Third", "Fourth"):
        chat = await chat.on_another_worker()
        answer = await chat.say(message)
    assert (answer.text, answer.report.outcome) == (FIXED_REPLY, "orbital_response")
    reasons = [report.input[0].reason for report in chat.reports]
    assert reasons == [None, None, "turn_limit_warning", "turn_limit"]
    assert [request.mentions(GUIDANCE) for request in env.requests] == [False, True]
    await chat.assert_not_kept(GUIDANCE)


@scenario("limit.turns", needs=["tools"])
async def tool_steps_and_rewrites_are_not_turns(env: Environment) -> None:
    env.script(calls(track()), BANNED, "Found it.")
    chat = env.open(
        tools=ParcelTools().functions,
        input_orbitals=[TurnLimitOrbital(max_turns=2, reply=FIXED_REPLY)],
        output_orbitals=[ban(Verdict.block(guidance=GUIDANCE))],
    )
    await chat.say("Where is it?")
    await chat.assert_next_turn_works()
    assert (await chat.say("And now?")).text == FIXED_REPLY
