"""ctx.ask: the calls that orbitals make to the atom's model."""

import asyncio

from pydantic import BaseModel

from chatomon import Orbital, OrbitalContext, Verdict, orbital
from chatomon.conformance.environment import Environment
from chatomon.conformance.scenario import scenario
from chatomon.conformance.scenarios.helpers import ALLOW, Order, ParcelTools, calls, track
from chatomon.conformance.server import Reply
from chatomon.engine.wording import ERROR_REPLY
from chatomon.orbitals import JudgeOrbital


class Rating(BaseModel):
    stars: int


def rater(ratings: list[Rating]) -> Orbital:
    @orbital(calls_model=True)
    async def rate(ctx: OrbitalContext) -> Verdict:
        ratings.append(await ctx.ask("QUESTION_text", schema=Rating, instructions="JUDGE_brief"))
        return Verdict.allow()

    return rate


@scenario("ask", "field.judge.settings")
async def a_question_is_a_bare_call_that_nobody_sees(env: Environment) -> None:
    rating = 'ANSWER_text:\n```json\n{"stars": 4}\n```'
    env.script(rating, "Today.", rating)
    ratings: list[Rating] = []
    rate = rater(ratings)
    chat = env.open(
        instructions="Be kind.", max_tokens=400, input_orbitals=[rate], output_orbitals=[rate]
    )
    assert (await chat.say("When?")).text == "Today."
    assert ratings == [Rating(stars=4)] * 2
    await chat.assert_not_kept("QUESTION_text", "JUDGE_brief", "ANSWER_text")
    for question in env.requests[::2]:
        assert question.mentions("QUESTION_text")
        assert question.mentions("JUDGE_brief")
        assert not any(map(question.mentions, ("Be kind.", "When?")))
        assert not question.sampling
        assert question.max_tokens != 400


@scenario("ask", needs=["tools"])
async def a_question_from_a_tool_side_has_no_tools_and_is_not_shown(env: Environment) -> None:
    rating = 'ANSWER_text:\n```json\n{"stars": 4}\n```'
    env.script(calls(track()), rating, rating, "Found it.")
    rate = rater([])
    chat = env.open(
        tools=ParcelTools().functions, tool_call_orbitals=[rate], tool_result_orbitals=[rate]
    )
    answer = await chat.say("Where is it?")
    await chat.assert_not_kept("QUESTION_text", "ANSWER_text")
    assert (answer.text, answer.report.usage.orbitals.total_tokens) == ("Found it.", 30)
    assert not any(question.tools for question in env.requests[1:3])


@scenario("ask", needs=["typed_output"])
async def a_question_does_not_inherit_the_agents_output_type(env: Environment) -> None:
    env.script('{"stars": 4}', Reply(output={"id": 7, "note": "Fragile"}))
    chat = env.open(output_type=Order, input_orbitals=[rater([])])
    assert (await chat.say("Order one")).output == Order(id=7, note="Fragile")
    assert (env.requests[0].tools, env.requests[0].response_schema) == ((), None)


@scenario("promise.7", "ask", "field.usage")
async def the_tokens_of_each_judge_are_reported_apart(env: Environment) -> None:
    env.script(
        Reply(ALLOW, input_tokens=15, output_tokens=5),
        Reply("Today.", input_tokens=70, output_tokens=30),
        Reply(ALLOW, input_tokens=25, output_tokens=5),
    )
    chat = env.open(
        input_orbitals=[JudgeOrbital("Parcels only.", name="scope")],
        output_orbitals=[JudgeOrbital("Be polite.", name="tone")],
    )
    report = (await chat.say("When?")).report
    spent = [*(result.usage for result in report.results), report.usage.nucleus]
    assert [(u.input_tokens, u.output_tokens) for u in spent] == [(15, 5), (25, 5), (70, 30)]
    assert report.usage.total_tokens == 150


@scenario(
    *("ask", "field.judge.thinking"),
    cases={
        "part": Reply(ALLOW, reasoning='Perhaps {"verdict": "block"} fits.'),
        "tags": Reply(f'<think>Perhaps {{"verdict": "block"}} fits.</think>{ALLOW}'),
    },
)
async def a_judges_thinking_does_not_decide(env: Environment, judgement: Reply) -> None:
    env.script(judgement, "Today.")
    answer = await env.open(input_orbitals=[JudgeOrbital("Parcels only.")]).say("When?")
    assert (answer.text, answer.report.outcome) == ("Today.", "answered")


@scenario("promise.6", "ask", "field.judge.unreadable")
async def an_unreadable_or_failed_judgement_is_an_error(env: Environment) -> None:
    judgements: list[Reply | str] = [
        "{}",
        Reply(),
        Reply('{"verdict": "al', truncated=True),
        Reply(error="Down."),
    ]
    chat = env.open(input_orbitals=[JudgeOrbital("Parcels only.")])
    for judgement in judgements:
        env.script(judgement)
        answer = await chat.say("When?")
        assert (answer.text, answer.report.outcome) == (ERROR_REPLY, "orbital_error")
    assert len(env.requests) == len(judgements)


@scenario("ask", "field.event_loop", needs=["new_event_loops"], only_in=lambda mode: not mode.sync)
async def a_judge_works_when_each_turn_has_a_new_event_loop(env: Environment) -> None:
    env.server.play(lambda request: ALLOW if request.mentions("Parcels only.") else "Today.")
    chat = env.open(new_event_loops=True, input_orbitals=[JudgeOrbital("Parcels only.")])
    for _ in range(3):
        answer = await asyncio.to_thread(asyncio.run, chat.say("When?"))
        assert (answer.text, answer.report.outcome) == ("Today.", "answered")


@scenario("promise.3", "ask", only_in=lambda mode: not mode.sync)
async def an_agent_that_an_orbital_runs_is_not_shown_or_stored(env: Environment) -> None:
    reviewer = env.open_unguarded()

    @orbital(calls_model=True)
    async def review(ctx: OrbitalContext) -> Verdict:
        await reviewer.say("QUESTION_text")
        return Verdict.allow()

    env.script("Today.", "ANSWER_text")
    chat = env.open(output_orbitals=[review])
    assert (await chat.say("When?")).text == "Today."
    chat.assert_not_shown("QUESTION_text", "ANSWER_text")
    await chat.assert_not_stored("QUESTION_text", "ANSWER_text")
