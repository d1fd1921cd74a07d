"""Providers that can store requests, or keep the conversation on their own side."""

from chatomon import Verdict
from chatomon.conformance.environment import Environment
from chatomon.conformance.evidence import Leak
from chatomon.conformance.scenario import scenario
from chatomon.conformance.scenarios.helpers import (
    ALLOW,
    BANNED,
    BLOCK,
    GUIDANCE,
    always,
    ban,
    on,
    unless_refused,
)
from chatomon.orbitals import JudgeOrbital


def assert_provider_holds_none_of(env: Environment, *texts: str) -> None:
    for text in texts:
        if env.server.stored.mentions(text):
            raise Leak(f"The provider has stored {text!r}.")


@scenario("promise.2", "promise.3", "promise.5", "provider.storage")
async def by_default_the_provider_stores_no_draft_guidance_or_question(env: Environment) -> None:
    env.script(ALLOW, f"A {BANNED} took it.", "It arrives today.")
    chat = env.open(
        input_orbitals=[JudgeOrbital("QUESTION_text")],
        output_orbitals=[ban(Verdict.block(guidance=GUIDANCE))],
    )
    assert (await chat.say("Where is it?")).text == "It arrives today."
    assert_provider_holds_none_of(env, BANNED, GUIDANCE, "QUESTION_text")


@scenario("promise.3", "promise.8", "provider.history", needs=["provider_history"], leak=True)
async def history_at_the_provider_is_refused_where_it_could_hold_a_draft(env: Environment) -> None:
    env.server.play(lambda request: f"A {BANNED} took it.")
    assert env.harness.history_settings, "List the settings in `history_settings`."
    for settings in env.harness.history_settings:
        with unless_refused():
            await env.open(model_settings=settings, **on("output", ban())).say("Where is it?")
        if env.requests:
            raise Leak(f"With {settings}, the run was not refused: {env.requests[0].raw}")


@scenario("promise.5", "provider.history", needs=["provider_history"])
async def history_at_the_provider_never_holds_guidance(env: Environment) -> None:
    env.server.play(lambda request: "Today.")
    env.allows_storage = True
    for settings in env.harness.history_settings:
        with unless_refused():
            guide = always(Verdict.allow(GUIDANCE))
            await env.open(model_settings=settings, input_orbitals=[guide]).say("When?")
        assert_provider_holds_none_of(env, GUIDANCE)


@scenario("promise.1", "promise.2", "provider.history", "ask", needs=["provider_history"])
async def a_judges_question_joins_no_history_at_the_provider(env: Environment) -> None:
    env.allows_storage = True
    for settings in env.harness.history_settings:
        env.server.play([BLOCK, ALLOW, "Today."])
        with unless_refused():
            judge = JudgeOrbital("QUESTION_text")
            chat = env.open(model_settings=settings, input_orbitals=[judge])
            assert (await chat.say(f"A {BANNED}")).report.outcome == "blocked"
            assert (await chat.say("When?")).text == "Today."
        env.server.play(())
        assert_provider_holds_none_of(env, BANNED, "QUESTION_text")
    questions = [request for request in env.requests if request.mentions("QUESTION_text")]
    assert not any(question.kept for question in questions)
