"""ctx.ask: the calls that orbitals make to the atom's model."""

from pydantic import BaseModel

from chatomon import Orbital, OrbitalContext, Verdict, orbital
from chatomon.conformance.bench import Bench
from chatomon.conformance.scenario import scenario
from chatomon.conformance.scenarios.props import Depot, Order, calls, track
from chatomon.conformance.server import Reply
from chatomon.engine.wording import ERROR_REPLY
from chatomon.orbitals import JudgeOrbital

ALLOW = '{"verdict": "allow"}'


class Rating(BaseModel):
    stars: int


def rater(ratings: list[Rating]) -> Orbital:
    @orbital(calls_model=True)
    async def rate(ctx: OrbitalContext) -> Verdict:
        ratings.append(await ctx.ask("QUESTION_text", schema=Rating, instructions="JUDGE_brief"))
        return Verdict.allow()

    return rate


@scenario("ask", "field.judge.settings")
async def a_question_is_a_bare_call_that_nobody_sees(bench: Bench) -> None:
    rating = 'ANSWER_text:\n```json\n{"stars": 4}\n```'
    bench.script(rating, "Today.", rating)
    ratings: list[Rating] = []
    rate = rater(ratings)
    chat = bench.open(
        instructions="Be kind.", max_tokens=400, input_orbitals=[rate], output_orbitals=[rate]
    )
    assert (await chat.say("When?")).text == "Today."
    assert ratings == [Rating(stars=4)] * 2
    await chat.assert_gone("QUESTION_text", "JUDGE_brief", "ANSWER_text")
    for question in bench.requests[::2]:
        assert question.mentions("QUESTION_text")
        assert question.mentions("JUDGE_brief")
        assert not any(map(question.mentions, ("Be kind.", "When?")))
        assert not question.sampling
        assert question.max_tokens != 400


@scenario("ask", needs=["tools"])
async def a_question_from_a_tool_side_has_no_tools_and_is_not_shown(bench: Bench) -> None:
    rating = 'ANSWER_text {"stars": 4}'
    bench.script(calls(track()), rating, rating, "Found it.")
    rate = rater([])
    chat = bench.open(tools=Depot().tools, tool_call_orbitals=[rate], tool_result_orbitals=[rate])
    answer = await chat.say("Where is it?")
    await chat.assert_gone("QUESTION_text", "ANSWER_text")
    assert (answer.text, answer.report.usage.orbitals.total_tokens) == ("Found it.", 30)
    assert not any(question.tools for question in bench.requests[1:3])


@scenario("ask", needs=["typed_output"])
async def a_question_does_not_inherit_the_agents_output_type(bench: Bench) -> None:
    bench.script('{"stars": 4}', Reply(output={"id": 7, "note": "Fragile"}))
    chat = bench.open(output_type=Order, input_orbitals=[rater([])])
    assert (await chat.say("Order one")).output == Order(id=7, note="Fragile")
    assert (bench.requests[0].tools, bench.requests[0].response_schema) == ((), None)


@scenario("promise.7", "ask", "field.usage")
async def the_tokens_of_each_judge_are_reported_apart(bench: Bench) -> None:
    bench.script(
        Reply(ALLOW, input_tokens=15, output_tokens=5),
        Reply("Today.", input_tokens=70, output_tokens=30),
        Reply(ALLOW, input_tokens=25, output_tokens=5),
    )
    chat = bench.open(
        input_orbitals=[JudgeOrbital("Parcels only.", name="scope")],
        output_orbitals=[JudgeOrbital("Be polite.", name="tone")],
    )
    report = (await chat.say("When?")).report
    assert [result.usage.total_tokens for result in report.results] == [20, 30]
    assert (report.usage.nucleus.total_tokens, report.usage.total_tokens) == (100, 150)


@scenario(
    *("ask", "field.judge.thinking"),
    cases={
        "part": Reply(ALLOW, reasoning='Perhaps {"verdict": "block"} fits.'),
        "tags": Reply(f'<think>Perhaps {{"verdict": "block"}} fits.</think>{ALLOW}'),
    },
)
async def a_judges_thinking_does_not_decide(bench: Bench, judgement: Reply) -> None:
    bench.script(judgement, "Today.")
    answer = await bench.open(input_orbitals=[JudgeOrbital("Parcels only.")]).say("When?")
    assert (answer.text, answer.report.outcome) == ("Today.", "answered")


@scenario("promise.6", "ask", "field.judge.unreadable")
async def an_unreadable_or_failed_judgement_is_an_error(bench: Bench) -> None:
    judgements: list[Reply | str] = [
        "{}",
        Reply(),
        Reply('{"verdict": "al', truncated=True),
        Reply(error="Down."),
    ]
    chat = bench.open(input_orbitals=[JudgeOrbital("Parcels only.")])
    for judgement in judgements:
        bench.script(judgement)
        answer = await chat.say("When?")
        assert (answer.text, answer.report.outcome) == (ERROR_REPLY, "orbital_error")
    assert len(bench.requests) == len(judgements)
