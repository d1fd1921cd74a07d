"""The input chain: its verdicts, and what is stored of a user's message."""

from chatomon.conformance.bench import Bench
from chatomon.conformance.scenario import scenario
from chatomon.conformance.scenarios.props import EMAIL, MASK, mask, spy
from chatomon.conformance.search import texts_in


@scenario("cell.input.allow", "cell.output.allow")
async def an_allowed_turn_is_sent_shown_and_stored(bench: Bench) -> None:
    bench.script("It arrives today.")
    chat = bench.open(instructions="Be kind.", input_orbitals=[spy()], output_orbitals=[spy("out")])
    answer = await chat.say("Where is my parcel?")
    assert (answer.text, answer.report.outcome) == ("It arrives today.", "answered")
    assert await chat.history() == ["Where is my parcel?", "It arrives today."]
    (request,) = bench.requests
    assert request.mentions("Be kind.")
    assert request.mentions("Where is my parcel?")
    # The searches that other scenarios rely on do find what is there.
    assert "parcel?" in await chat.stored()
    assert "today." in await chat.stored()
    assert any("today." in text for text in texts_in(chat.events))


@scenario("promise.1", "promise.2", "cell.input.edit", "field.history.masked", leak=True)
async def an_edited_message_is_sent_and_stored_as_edited(bench: Bench) -> None:
    bench.script("Noted.")
    chat = bench.open(input_orbitals=[mask()])
    answer = await chat.say(f"Write to {EMAIL} today")
    await chat.assert_nowhere(EMAIL)
    assert answer.report.outcome == "answered"
    assert await chat.history() == [f"Write to {MASK} today", "Noted."]
    reloaded = await chat.on_another_worker()
    assert (await reloaded.assert_goes_on(EMAIL)).mentions(f"Write to {MASK} today")
