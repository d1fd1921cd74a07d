"""When text leaves. Unstreamed modes play these too, and must give the same replies."""

import threading

from chatomon import BySentence, Orbital, OrbitalContext, Shadow, Verdict
from chatomon.conformance.bench import Bench, Conversation
from chatomon.conformance.scenario import scenario
from chatomon.conformance.scenarios.props import (
    BANNED,
    CANNED,
    EMAIL,
    GUIDANCE,
    MASK,
    Depot,
    ban,
    masked,
    spy,
    until,
)
from chatomon.conformance.server import Reply
from chatomon.engine.wording import REFUSAL


class WordMask(Orbital):
    """Masks the address, and settles text word by word."""

    calls_model = False

    async def check(self, ctx: OrbitalContext) -> Verdict:
        return masked(ctx)

    def settled(self, text: str) -> int:
        return text.rfind(" ") + 1


async def before_the_end(chat: Conversation, text: str, gate_at: int = -1) -> str:
    """Run a turn in which a stream's model waits, at a chunk, until the user has some text."""
    bench, gate = chat.bench, threading.Event()
    bench.script(Reply(text, gate=gate if bench.mode.streamed else None, gate_at=gate_at))
    answer = await chat.say("Tell me", on_text=lambda piece: gate.set())
    if bench.mode.streamed:
        assert bench.requests[-1].gate_opened, "No text left while the model was still writing."
        assert chat.streamed == answer.text
    return answer.text


@scenario("rule.stream.unchecked")
async def without_output_orbitals_text_passes_as_it_comes(bench: Bench) -> None:
    chat = bench.open(input_orbitals=[spy()])
    assert await before_the_end(chat, "One two three.", gate_at=1) == "One two three."


@scenario("rule.stream.unchecked", needs=["tools"])
async def tools_alone_hold_no_text_back(bench: Bench) -> None:
    chat = bench.open(tools=Depot().tools, tool_result_orbitals=[spy()])
    assert await before_the_end(chat, "One two three.") == "One two three."


@scenario("rule.stream.settled", "promise.2")
async def settled_text_leaves_while_the_model_writes(bench: Bench) -> None:
    chat = bench.open(output_orbitals=[WordMask()])
    reply = await before_the_end(chat, f"Write to {EMAIL} some time today", gate_at=1)
    await chat.assert_gone(EMAIL)
    assert (
        await chat.history()
        == ["Tell me", reply]
        == ["Tell me", f"Write to {MASK} some time today"]
    )


@scenario("promise.3", "rule.stream.settled", leak=True)
async def text_waits_for_every_orbital_to_settle_it(bench: Bench) -> None:
    bench.script(f"DRAFT_one is fine. Then a {BANNED} came.")
    chat = bench.open(output_orbitals=[WordMask(), ban()])
    answer = await chat.say("Tell me")
    await chat.assert_gone("DRAFT_one", BANNED)
    assert answer.text == REFUSAL


@scenario("rule.stream.joined", leak=True)
async def a_reply_cut_into_characters_joins_to_the_same_text(bench: Bench) -> None:
    bench.script(Reply(chunks=list(f"To {EMAIL}, ¿sí? 好")))
    chat = bench.open(output_orbitals=[WordMask()])
    answer = await chat.say("Tell me")
    await chat.assert_gone("To k", "kim@", "@example")
    assert answer.text == f"To {MASK}, ¿sí? 好"
    assert chat.streamed == (answer.text if bench.mode.streamed else "")


@scenario("group.by_sentence", "rule.stream.sentence")
async def a_checked_sentence_leaves_while_the_model_writes(bench: Bench) -> None:
    chat = bench.open(output_orbitals=[BySentence(check := ban())])
    text = "It left. It is near. It arrives today."
    assert await before_the_end(chat, text) == text
    so_far = ["It left. ", "It left. It is near. "] if bench.mode.streamed else []
    assert check.messages[: len(so_far)] == so_far
    assert check.messages[-1] == text


@scenario("promise.3", "group.by_sentence", "rule.stream.sentence", leak=True)
async def a_block_before_any_sentence_has_left_is_a_rewrite(bench: Bench) -> None:
    bench.script(f"A {BANNED} took it. Sorry.", "It left. It is near.")
    chat = bench.open(output_orbitals=[BySentence(ban(Verdict.block(guidance=GUIDANCE)))])
    answer = await chat.say("Tell me")
    await chat.assert_gone(BANNED)
    assert (answer.text, answer.report.attempts) == ("It left. It is near.", 2)


@scenario(
    *("rule.stream.sentence", "rule.storage.reply"),
    cases={
        "guidance": (Verdict.block(guidance=GUIDANCE), REFUSAL),
        "reply": (Verdict.block(CANNED), CANNED),
    },
    suits=lambda mode: mode.streamed,
)
async def a_later_block_stops_the_model_and_appends_the_refusal(
    bench: Bench, case: tuple[Verdict, str]
) -> None:
    verdict, reply = case
    bench.script(Reply(f"It left. A {BANNED} took it. More and more", gate=threading.Event()))
    chat = bench.open(output_orbitals=[BySentence(ban(verdict))])
    answer = await chat.say("Tell me")
    await chat.assert_gone(BANNED)
    assert chat.streamed == answer.text == f"It left. {reply}"
    assert answer.report.outcome == "blocked"
    assert await chat.history() == ["Tell me", answer.text]
    await until(lambda: bench.requests[0].ending)
    assert bench.requests[0].ending == "hung_up", "The model was left to write on."
    await chat.assert_goes_on(BANNED)


@scenario("group.by_sentence", "rule.calls.draft", needs=["tools"])
async def by_sentence_lets_text_leave_before_the_calls_are_checked(bench: Bench) -> None:
    chat = bench.open(tools=Depot().tools, tool_call_orbitals=[BySentence(ban())])
    assert await before_the_end(chat, "It left. It is near.") == "It left. It is near."


@scenario("group.shadow", "rule.stream.unchecked")
async def a_shadow_holds_no_text_back(bench: Bench) -> None:
    chat = bench.open(output_orbitals=[Shadow(ban())])
    assert await before_the_end(chat, f"A {BANNED} took it.") == f"A {BANNED} took it."
