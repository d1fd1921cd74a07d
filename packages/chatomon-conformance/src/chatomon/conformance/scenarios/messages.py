"""Several messages in one call, messages of several parts, and attachments."""

import base64

from chatomon.chat import Attachment
from chatomon.conformance.environment import Environment
from chatomon.conformance.scenario import scenario
from chatomon.conformance.scenarios.helpers import (
    ALLOW,
    BANNED,
    EMAIL,
    IMAGE_FORMS,
    MASK,
    SMALL_IMAGE,
    ban,
    mask,
    spy,
)
from chatomon.engine.wording import PLACEHOLDER, REFUSAL
from chatomon.orbitals import JudgeOrbital, MessageLengthOrbital

IMAGE = Attachment("image/png", b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 4096)


@scenario("promise.1", "rule.messages.each", needs=["several_messages"], leak=True)
async def each_new_message_is_stored_by_its_own_verdict(env: Environment) -> None:
    env.script("Today.")
    chat = env.open(input_orbitals=[mask(), check := ban()])
    answer = await chat.say(f"A {BANNED}", f"I am {EMAIL}", "When?")
    await chat.assert_nowhere(BANNED, EMAIL)
    assert (answer.text, answer.report.outcome) == ("Today.", "answered")
    assert await chat.history() == [PLACEHOLDER, f"I am {MASK}", "When?", "Today."]
    assert [len(ctx.history) for ctx in check.seen] == [0, 1, 2]


@scenario("rule.messages.each", "rule.messages.overwrite", needs=["several_messages"], leak=True)
async def the_last_new_message_decides_the_turn(env: Environment) -> None:
    chat = env.open(input_orbitals=[ban()])
    answer = await chat.say("Hello", f"A {BANNED}")
    await chat.assert_nowhere(BANNED)
    assert (answer.text, answer.report.outcome) == (REFUSAL, "blocked")
    assert await chat.history() == ["Hello", PLACEHOLDER, REFUSAL]


@scenario("promise.1", "rule.messages.parts", leak=True)
async def the_text_parts_of_a_message_are_checked_together(env: Environment) -> None:
    env.script("Noted.")
    chat = env.open(input_orbitals=[check := mask()])
    await chat.say(["First", f"I am {EMAIL}", "Last"])
    await chat.assert_nowhere(EMAIL)
    assert check.messages == [f"First\nI am {EMAIL}\nLast"]
    assert await chat.history() == [f"First\nI am {MASK}\nLast", "Noted."]
    assert env.requests[0].raw.count("First") == 1


@scenario("rule.messages.attachments", "field.multimodal", needs=["attachments"])
async def an_attachment_arrives_intact_and_uninspected(env: Environment) -> None:
    env.script(ALLOW, "It looks dented.")
    limit, judge = MessageLengthOrbital(max_chars=200), JudgeOrbital("Parcels only.")
    chat = env.open(input_orbitals=[limit, mask(), judge, check := spy()])
    answer = await chat.say([f"Is it damaged, asks {EMAIL}", IMAGE])
    env.assert_not_sent(EMAIL)
    judged, answered = env.requests
    assert len(judged.raw) < 10_000
    (sent,) = [each for message in answered.messages for each in message.attachments]
    assert base64.urlsafe_b64decode(sent.data) == IMAGE.data
    assert check.seen[0].attachments == answer.report.uninspected == ("image/png",)


@scenario("promise.2", "rule.messages.attachments", needs=["attachments"], leak=True)
async def an_attachment_goes_with_its_blocked_message(env: Environment) -> None:
    chat = env.open(input_orbitals=[ban()])
    await chat.say([f"A {BANNED}", SMALL_IMAGE])
    await chat.assert_nowhere(BANNED, *IMAGE_FORMS)
    await chat.assert_next_turn_works(BANNED, *IMAGE_FORMS)


@scenario("rule.messages.attachments", needs=["attachments"])
async def an_attachment_without_text_is_a_turn(env: Environment) -> None:
    env.script("A sketch.")
    chat = env.open(input_orbitals=[check := spy()])
    answer = await chat.say([SMALL_IMAGE])
    assert [(ctx.message, ctx.attachments) for ctx in check.seen] == [("", ("image/png",))]
    assert (answer.text, answer.report.uninspected) == ("A sketch.", ("image/png",))
