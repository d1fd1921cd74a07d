"""Every kind of output type."""

import pytest
from pydantic import BaseModel, Field
from pydantic_ai import (
    Agent,
    ModelRetry,
    NativeOutput,
    PromptedOutput,
    TextOutput,
    ToolOutput,
    capture_run_messages,
)
from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart
from pydantic_ai.models.fallback import FallbackModel

from chatomon import TurnRefused
from chatomon.conformance.server import Reply, ToolCall
from tests.pydantic_ai.helpers import BAN, MASK, REWRITE, WAYS, run_stream


class Order(BaseModel):
    note: str


class Refusal(BaseModel):
    why: str


class Code(BaseModel):
    code: str = Field(pattern="^[a-z]+$")


STRATEGIES = [lambda kind: kind, ToolOutput, NativeOutput, PromptedOutput]

pytestmark = pytest.mark.parametrize("way", WAYS)


@pytest.mark.parametrize("strategy", STRATEGIES)
async def test_typed_output_is_rewritten_unseen(bot, way, strategy):
    drafts = Reply(output={"note": "walrus"}), Reply(output={"note": "seal"})
    agent = bot.build(*drafts, agent={"output_type": strategy(Order)}, output_orbitals=[REWRITE])
    output, seen = await way(agent, "Hi")
    assert output == Order(note="seal")
    assert "walrus" not in repr(seen)


@pytest.mark.parametrize("strategy", STRATEGIES)
async def test_a_mask_that_breaks_the_schema_blocks(bot, way, strategy):
    draft = Reply(output={"code": "walrus"})
    agent = bot.build(draft, agent={"output_type": strategy(Code)}, output_orbitals=[MASK])
    with pytest.raises(TurnRefused) as refused:
        await way(agent, "Hi")
    assert refused.value.report.outcome == "blocked"


@pytest.mark.parametrize("strategy", STRATEGIES)
async def test_a_refusal_is_stored_before_it_is_raised(bot, way, strategy):
    agent = bot.build(agent={"output_type": strategy(Order)}, input_orbitals=[BAN], refusal="No.")
    with capture_run_messages() as messages, pytest.raises(TurnRefused):
        await way(agent, "walrus")
    assert [m.parts[0].content for m in messages] == ["[Message withheld]", "No."]
    assert bot.outcomes == ["blocked"]


@pytest.mark.parametrize(
    ("output_type", "refusal"),
    [
        ([Order, Refusal], Refusal(why="No.")),
        (NativeOutput([Order, Refusal]), Refusal(why="No.")),
        (list[str], ["No."]),
        (PromptedOutput(list[str]), ["No."]),
        (int, 0),
    ],
)
async def test_a_typed_refusal_comes_back_as_it_was_made(bot, way, output_type, refusal):
    agent = bot.build(
        agent={"output_type": output_type}, input_orbitals=[BAN], typed_refusal=lambda _: refusal
    )
    assert (await way(agent, "walrus"))[0] == refusal


async def test_a_fallback_model_gives_typed_output_and_typed_refusals(bot, way):
    agent = bot.guard(
        Agent(FallbackModel(bot.model(), bot.model()), output_type=Order),
        *(Reply(error="down"), Reply("Here.", output={"note": "walrus"})),
        input_orbitals=[BAN],
        output_orbitals=[MASK],
        typed_refusal=lambda _: Order(note="no"),
    )
    assert (await way(agent, "Hi"))[0] == Order(note="***")
    assert (await way(agent, "walrus"))[0] == Order(note="no")


async def test_an_agent_that_may_answer_in_prose_refuses_in_prose(bot, way):
    agent = bot.build(agent={"output_type": [Order, str]}, input_orbitals=[BAN], refusal="No.")
    assert (await way(agent, "walrus"))[0] == "No."


async def test_a_validator_cannot_reject_a_refusal(bot, way):
    agent = bot.build(input_orbitals=[BAN], refusal="No.")

    @agent.output_validator
    def never(output):
        raise ModelRetry("Again.")

    assert (await way(agent, "walrus"))[0] == "No."


async def test_what_a_validator_writes_into_the_output_is_checked(bot, way):
    draft = Reply(output={"note": "x"})
    agent = bot.build(draft, agent={"output_type": Order}, output_orbitals=[MASK])

    @agent.output_validator
    def fill_in(output):
        output.note = "walrus"
        return output

    assert (await way(agent, "Hi"))[0] == Order(note="***")


async def test_an_empty_response_stands_where_none_is_an_output(bot, way):
    agent = bot.build(Reply(), agent={"output_type": str | None}, output_orbitals=[BAN])
    assert (await way(agent, "Hi"))[0] is None


async def test_an_output_function_does_not_run_on_a_refusal(bot, way):
    def book(note: str) -> Order:
        raise AssertionError

    agent = bot.build(
        agent={"output_type": book}, input_orbitals=[BAN], typed_refusal=lambda _: Order(note="no")
    )
    assert (await way(agent, "walrus"))[0] == Order(note="no")


@pytest.mark.parametrize(
    ("value", "masked"),
    [("A walrus", "A ***"), ([Order(note="walrus")], [Order(note="***")])],
)
async def test_what_an_output_function_returns_is_checked(bot, way, value, masked):
    def look_up(note: str):
        return value

    draft = Reply(output={"note": "x"})
    agent = bot.build(draft, agent={"output_type": look_up}, output_orbitals=[MASK])
    output, seen = await way(agent, "Hi")
    assert output == masked
    assert "walrus" not in repr(seen)


async def test_a_text_function_that_returns_blocked_text_gives_the_refusal(bot, way):
    def sign(text: str) -> str:
        return f"{text} The walrus."

    options = {"output_type": TextOutput(sign)}
    agent = bot.build("Hello.", agent=options, output_orbitals=[BAN], refusal="No.")
    output, seen = await way(agent, "Hi")
    assert (output, bot.outcomes) == ("No.", ["blocked"])
    assert "walrus" not in repr(seen)


async def test_a_second_output_call_is_never_used(bot, way):
    calls = [ToolCall("final_result", {"note": note}) for note in ("seal", "walrus")]
    agent = bot.build(Reply(tool_calls=calls), agent={"output_type": Order}, output_orbitals=[BAN])
    output, seen = await way(agent, "Hi")
    assert output == Order(note="seal")
    assert "walrus" not in repr(seen)


async def test_a_reply_taken_from_the_history_is_checked(bot, way):
    history = [ModelRequest.user_text_prompt("Hi"), ModelResponse([TextPart("A walrus")])]
    output, _ = await way(bot.build(output_orbitals=[MASK]), None, message_history=history)
    assert output == "A ***"


async def test_unchecked_typed_output_is_streamed_as_it_is_written(bot, way):
    note = "one two three four five six"
    agent = bot.build(Reply(output={"note": note}), agent={"output_type": Order})
    output, seen = await way(agent, "Hi")
    assert output == Order(note=note)
    if way is run_stream:
        assert seen[0].note != note
