"""Data that comes with a text and can repeat it: citations, log probabilities, artifacts."""

from dataclasses import replace
from typing import Any

from chatomon import OrbitalContext, Verdict, orbital
from chatomon.conformance.conversation import Conversation
from chatomon.conformance.environment import Environment
from chatomon.conformance.scenario import scenario
from chatomon.conformance.scenarios.helpers import (
    BANNED,
    EMAIL,
    GUIDANCE,
    MASK,
    ban,
    calls,
    mask,
    results,
)
from chatomon.conformance.server import Citation, Reply, ToolCall

SOURCE = "conformance://pages/SOURCE_one"


def cited(text: str, quote: str) -> Reply:
    return Reply(text, citations=[Citation(quote, title=quote, url=SOURCE)])


async def places_of(chat: Conversation, text: str) -> dict[str, bool]:
    return {"shown": chat.shows(text), "stored": text in await chat.stored()}


@scenario(
    *("promise.2", "provider.side_data"),
    cases={
        "citations": cited(f"Write to {EMAIL} today", f"Contact {EMAIL} here"),
        "logprobs": Reply(f"Write to {EMAIL} today", logprobs=True),
    },
    leak=True,
    provider_sends_case=True,
)
async def a_masked_value_is_not_in_the_data_beside_the_reply(
    env: Environment, reply: Reply
) -> None:
    env.script(reply)
    chat = env.open(output_orbitals=[mask()])
    answer = await chat.say("Who?")
    await chat.assert_not_kept(EMAIL)
    assert answer.text == f"Write to {MASK} today"
    await chat.assert_next_turn_works(EMAIL)


@scenario(
    *("promise.3", "provider.side_data"),
    cases={"citations": cited("", "A page"), "logprobs": Reply(logprobs=True)},
    leak=True,
    provider_sends_case=True,
)
async def the_data_beside_a_rejected_draft_goes_with_it(env: Environment, reply: Reply) -> None:
    env.script(replace(reply, text=f"A {BANNED} took it."), "It arrives today.")
    chat = env.open(output_orbitals=[ban(Verdict.block(guidance=GUIDANCE))])
    answer = await chat.say("Where is it?")
    await chat.assert_not_kept(BANNED, SOURCE)
    assert answer.text == "It arrives today."


@scenario(
    *("promise.2", "provider.side_data"),
    cases={
        "nothing_to_mask": cited("Write to us today", "Contact us here"),
        "masked_citation": cited("Write to us today", f"Contact {EMAIL} here"),
        "masked_reply": cited(f"Write to {EMAIL} today", "Contact us here"),
    },
    provider_sends_case=True,
)
async def a_citation_is_checked_and_keeps_its_source(env: Environment, reply: Reply) -> None:
    env.script(reply)
    chat = env.open(output_orbitals=[mask()])
    await chat.say("Who?")
    await chat.assert_not_kept(EMAIL)
    guarded = await places_of(chat, SOURCE)
    await chat.assert_next_turn_works(EMAIL)
    env.script(reply)
    await (bare := env.open_unguarded()).say("Who?")
    lost = [place for place, had in (await places_of(bare, SOURCE)).items() if had > guarded[place]]
    assert not lost, f"Without a guard, the citation's source is {lost}."


async def search(env: Environment, text: str, artifact: Any, *orbitals: Any) -> Conversation:
    def find() -> Any:
        """Find the customer."""
        return text, artifact

    env.script(calls(ToolCall("find")), "Found them.")
    chat = env.open(tools=[find], artifacts=["find"], tool_result_orbitals=orbitals)
    await chat.say("Who is it?")
    return chat


@scenario(
    *("promise.2", "provider.side_data"),
    cases={"in_both": f"It is {EMAIL}", "in_the_artifact_only": "One customer"},
    needs=["tools", "tool_artifacts"],
    leak=True,
)
async def an_artifact_is_masked_in_place(env: Environment, text: str) -> None:
    chat = await search(env, text, {"rows": [{"owner": EMAIL, "source": SOURCE}]}, mask())
    await chat.assert_nowhere(EMAIL)
    assert text.replace(EMAIL, MASK) in results(env.requests[1])[0]
    assert SOURCE in await chat.stored(), "The rest of the artifact is lost."
    await chat.assert_next_turn_works(EMAIL, SOURCE)


@scenario("promise.2", "provider.side_data", needs=["tools", "tool_artifacts"], leak=True)
async def an_artifact_goes_with_a_withheld_result(env: Environment) -> None:
    chat = await search(env, f"A {BANNED}", {"source": SOURCE}, ban())
    await chat.assert_nowhere(BANNED, SOURCE)


@scenario("provider.side_data", provider_sends=cited("It arrives today.", "A page"))
async def an_orbital_that_signs_every_text_only_loses_the_citations(env: Environment) -> None:
    @orbital
    async def sign(ctx: OrbitalContext) -> Verdict:
        return Verdict.edit(f"{ctx.message} Your courier.")

    env.script(cited("It arrives today.", "A page"))
    chat = env.open(output_orbitals=[sign])
    assert (await chat.say("When?")).text == "It arrives today. Your courier."
