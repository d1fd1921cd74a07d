"""The output chain: its verdicts, rewrites, and reasoning."""

from chatomon import OrbitalContext, Verdict
from chatomon.conformance.environment import Environment
from chatomon.conformance.scenario import scenario
from chatomon.conformance.scenarios.helpers import (
    BANNED,
    EMAIL,
    ENDINGS,
    GUIDANCE,
    MASK,
    Check,
    Ending,
    ParcelTools,
    always,
    ban,
    calls,
    mask,
    spy,
    track,
)
from chatomon.conformance.server import Reply
from chatomon.engine.wording import REFUSAL


@scenario("promise.2", "cell.output.edit", "rule.storage.reply", "field.stream.once", leak=True)
async def an_edited_reply_is_shown_and_stored_once(env: Environment) -> None:
    env.script(f"Write to {EMAIL} today")
    chat = env.open(output_orbitals=[mask(), later := spy()])
    answer = await chat.say("Who?")
    await chat.assert_not_kept(EMAIL)
    assert (answer.text, answer.report.outcome) == (f"Write to {MASK} today", "answered")
    assert later.messages == [answer.text]
    assert chat.streamed == (answer.text if env.mode.streamed else "")
    assert await chat.history() == ["Who?", answer.text]
    await chat.assert_next_turn_works(EMAIL)


@scenario(
    *("promise.3", "rule.storage.reply", "rule.chain.stop", "field.stream.forbidden"),
    *("cell.output.block", "cell.output.reply", "cell.output.respond"),
    cases=ENDINGS,
    leak=True,
)
async def a_stopped_reply_is_replaced(env: Environment, ending: Ending) -> None:
    verdict, reply, outcome = ending
    env.script(f"DRAFT_one says a {BANNED} took it.")
    chat = env.open(output_orbitals=[ban(verdict), later := spy()])
    answer = await chat.say("Where is it?")
    await chat.assert_not_kept(BANNED, "DRAFT_one")
    assert (answer.text, answer.report.outcome) == (reply, outcome)
    assert not later.seen
    assert await chat.history() == ["Where is it?", reply]
    await chat.assert_next_turn_works(BANNED)


@scenario(
    *("promise.3", "promise.5", "cell.output.guidance", "field.history.draft", "field.reask"),
    leak=True,
)
async def a_rejected_draft_is_rewritten_and_never_seen(env: Environment) -> None:
    env.script(f"DRAFT_one says a {BANNED} took it.", "It arrives today.")
    chat = env.open(output_orbitals=[check := ban(Verdict.block(guidance=GUIDANCE))])
    answer = await chat.say("Where is it?")
    await chat.assert_not_kept(BANNED, "DRAFT_one", GUIDANCE)
    assert (answer.text, answer.report.outcome) == ("It arrives today.", "answered")
    assert (
        [ctx.attempt for ctx in check.seen] == [r.attempt for r in answer.report.output] == [1, 2]
    )
    assert await chat.history() == ["Where is it?", "It arrives today."]
    await chat.assert_next_turn_works("DRAFT_one", GUIDANCE)


@scenario("rule.rewrite.request")
async def a_rewrite_sees_the_last_draft_and_all_guidance(env: Environment) -> None:
    def decide(ctx: OrbitalContext) -> Verdict:
        return Verdict.block(guidance=f"FIX_{ctx.attempt}") if ctx.attempt < 3 else Verdict.allow()

    env.script("DRAFT_1", "DRAFT_2", "Today.")
    chat = env.open(
        instructions="Be kind.",
        input_orbitals=[always(Verdict.allow(GUIDANCE))],
        output_orbitals=[Check(decide)],
    )
    await chat.say("When?")
    last = env.requests[2]
    for text in ("Be kind.", "When?", GUIDANCE, "DRAFT_2", "FIX_1", "FIX_2"):
        assert last.raw.count(text) == 1, text
    assert not last.mentions("DRAFT_1")
    assert [message.text for message in last.messages if message.role == "assistant"] == ["DRAFT_2"]


@scenario("promise.3", "rule.rewrite.limit", "field.reask", cases={"0": 0, "2": 2}, leak=True)
async def the_refusal_follows_the_last_rewrite(env: Environment, retries: int) -> None:
    env.script(*[f"A {BANNED} took it."] * (retries + 1))
    chat = env.open(output_orbitals=[ban(Verdict.block(guidance=GUIDANCE))], max_retries=retries)
    answer = await chat.say("Where is it?")
    await chat.assert_not_kept(BANNED, GUIDANCE)
    assert (answer.text, answer.report.outcome) == (REFUSAL, "fallback_refusal")
    assert answer.report.attempts == len(env.requests) == retries + 1
    assert await chat.history() == ["Where is it?", REFUSAL]


@scenario("rule.rewrite.limit", needs=["tools", "runs_tools"])
async def rewrites_of_calls_and_replies_share_one_limit(env: Environment) -> None:
    env.script(calls(track(BANNED)), calls(track()), BANNED, BANNED)
    check = ban(Verdict.block(guidance=GUIDANCE))
    chat = env.open(
        tools=ParcelTools().functions, tool_call_orbitals=[check], output_orbitals=[check]
    )
    answer = await chat.say("Where is it?")
    assert (answer.text, answer.report.outcome) == (REFUSAL, "fallback_refusal")
    await chat.assert_next_turn_works(BANNED)


@scenario("promise.4", "cell.output.guidance", needs=["tools"])
async def a_rewrite_has_the_results_and_runs_no_tool_again(env: Environment) -> None:
    env.script(calls(track()), f"A {BANNED} has it.", calls(track()), "It is in transit.")
    tools = ParcelTools()
    chat = env.open(tools=tools.functions, output_orbitals=[ban(Verdict.block(guidance=GUIDANCE))])
    answer = await chat.say("Where is it?")
    tools.assert_ran("P1")
    assert answer.text == "It is in transit."
    for rewrite in env.requests[2:]:
        assert not rewrite.tools
        assert rewrite.mentions("In transit.")
    assert (await chat.assert_next_turn_works(BANNED)).tools == env.requests[0].tools


@scenario("rule.rewrite.canned")
async def text_written_by_an_orbital_is_not_checked(env: Environment) -> None:
    chat = env.open(
        input_orbitals=[always(Verdict.respond(f"We ship no {BANNED}."))],
        output_orbitals=[check := ban()],
    )
    assert (await chat.say("Hello")).text == f"We ship no {BANNED}."
    assert not check.seen


@scenario("promise.3", "rule.beside.reasoning")
async def reasoning_stays_out_of_a_checked_reply(env: Environment) -> None:
    env.script(Reply("It arrives today.", reasoning=f"Perhaps a {BANNED} took it."))
    chat = env.open(output_orbitals=[check := ban()])
    answer = await chat.say("Where is it?")
    await chat.assert_not_kept(BANNED)
    assert check.messages == [answer.text] == ["It arrives today."]


@scenario("rule.beside.reasoning", needs=["tools"])
async def reasoning_beside_a_call_is_kept_as_without_a_guard(env: Environment) -> None:
    kept = []
    for orbitals in ([], [spy()]):
        env.script(Reply(reasoning="THOUGHT_one", tool_calls=[track()]), "In transit.")
        chat = env.open(tools=ParcelTools().functions, output_orbitals=orbitals)
        await chat.say("Where is it?")
        assert "THOUGHT_one" not in chat.streamed
        kept.append(
            ("THOUGHT_one" in await chat.stored(), env.requests[-1].mentions("THOUGHT_one"))
        )
    assert kept[0] == kept[1]
