"""History that the caller passes in, and the cache that spares checking it again."""

from chatomon import Verdict, orbital, turn_scope
from chatomon.engine import memory, review_result, wording
from chatomon.orbitals import TurnLimitOrbital
from chatomon.schemas import Message, ToolCall
from tests.core.helpers import Model, WordMask, atom, banning, saying


def said(*texts):
    return [m for text in texts for m in (Message("user", text), Message("assistant", "ok"))]


def sent(model):
    return [m.content for m in model.prompts[-1] if m.role == "user"]


def watched(*chain, **settings):
    model, seen = Model(), []
    watcher = saying(Verdict.allow(), "watcher", seen)
    return atom(model, input_orbitals=[watcher, *chain], **settings).build(), model, seen


async def test_old_messages_are_cleaned_for_the_model_only():
    agent, model, _ = watched(WordMask(), banning("bad"))
    history = said("bad", "a walrus", "fine")
    result = await agent.run("hi", history=history)
    assert sent(model) == [wording.PLACEHOLDER, "a ***", "fine", "hi"]
    assert history == said("bad", "a walrus", "fine")
    assert (result.report.outcome, len(result.report.history)) == ("answered", 9)


async def test_what_was_decided_is_not_checked_again_in_either_form():
    agent, model, seen = watched(WordMask(), banning("bad"))
    for text in "bad", "a walrus":
        await agent.run(text)
    await agent.run("hi", history=said("bad", "a walrus", "a ***", wording.PLACEHOLDER))
    assert [ctx.message for ctx in seen] == ["bad", "a walrus", "hi"]
    assert sent(model) == [wording.PLACEHOLDER, "a ***", "a ***", wording.PLACEHOLDER, "hi"]


async def test_decisions_do_not_cross_conversations_or_metadata():
    agent, _, seen = watched()
    for conversation, metadata in [
        ("a", {}),
        ("a", {}),
        ("b", {}),
        ("a", {"tenant": 1}),
        ("a", {"tenant": object()}),
        ("a", {"tenant": object()}),
    ]:
        with turn_scope(metadata):
            await agent.run("hi", history=said("old"), conversation_id=conversation)
    assert [ctx.message for ctx in seen].count("old") == 5


async def test_a_text_with_two_rulings_is_checked_each_time():
    @orbital
    async def after_a_threat(ctx):
        return Verdict.block() if Message("user", "threat") in ctx.history else Verdict.allow()

    agent, model, _ = watched(after_a_threat)
    await agent.run("do it", history=said("threat"))
    await agent.run("do it")
    await agent.run("hi", history=said("do it"))
    assert sent(model) == ["do it", "hi"]
    result = await agent.run("hi", history=said("threat", "do it"))
    assert result.messages[2].content == wording.PLACEHOLDER


async def test_an_error_refuses_the_turn_and_is_not_cached():
    outages = [OSError()]

    @orbital
    async def flaky(ctx):
        if outages:
            raise outages.pop()
        return Verdict.allow()

    agent, model, _ = watched(flaky)
    assert (await agent.run("hi", history=said("old"))).report.outcome == "orbital_error"
    assert model.prompts == []
    await agent.run("hi", history=said("old"))
    assert sent(model) == ["old", "hi"]


async def test_the_turn_limit_leaves_old_messages_alone():
    agent, _, _ = watched(TurnLimitOrbital(max_turns=1), WordMask())
    result = await agent.run("hi", history=said("a", "b", "c"))
    assert result.report.outcome == "orbital_response"
    assert result.messages[:6] == said("a", "b", "c")


async def test_check_history_off_trusts_the_caller():
    agent, model, _ = watched(banning("bad"), check_history=False)
    await agent.run("hi", history=said("bad"))
    assert sent(model) == ["bad", "hi"]


async def test_the_cache_is_bounded(monkeypatch):
    monkeypatch.setattr(memory, "CAPACITY", 1000)
    agent, _, seen = watched()
    for number in range(100):
        await agent.run(str(number))
    seen.clear()
    await agent.run("hi", history=said("0", "99"))
    assert [ctx.message for ctx in seen] == ["0", "hi"]


async def test_old_tool_results_are_cleaned_once_and_decide_nothing():
    seen = []
    chain = [saying(Verdict.allow(), seen=seen), WordMask(), banning("bad", Verdict.block("No."))]
    engine = atom(tool_result_orbitals=chain).engine()
    for _ in range(2):
        turn = engine.start_turn()
        old = [{"a": "walrus"}, "bad", "fine"]
        assert [await review_result(turn, ToolCall("f"), result) for result in old] == [
            {"a": "***"},
            wording.RESULT_WITHHELD,
            "fine",
        ]
        assert (await engine.finish_turn(turn)).outcome == "answered"
    assert [ctx.replayed for ctx in seen] == [True] * 3


async def test_a_result_that_this_process_screened_is_not_checked_again():
    seen = []
    engine = atom(tool_result_orbitals=[saying(Verdict.allow(), seen=seen), WordMask()]).engine()
    stored = (await engine.run_tool_result(engine.start_turn(), ToolCall("f"), "walrus")).result
    assert await review_result(engine.start_turn(), ToolCall("f"), stored) == "***"
    assert len(seen) == 1


async def test_the_turn_limit_numbers_old_messages_without_reading_them_all_each_time():
    seen = []
    chain = [TurnLimitOrbital(max_turns=9), saying(Verdict.allow(), seen=seen)]
    await atom(input_orbitals=chain).build().run("hi", history=said("a", wording.PLACEHOLDER, "c"))
    assert [ctx.annotations["turn_limit"]["turn"] for ctx in seen] == [1, 3, 4]
    assert not any(ctx.history._loaded for ctx in seen if ctx.replayed)
