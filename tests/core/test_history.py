"""History that the caller passes in, and the cache that spares checking it again."""

import asyncio
import json
from dataclasses import make_dataclass, replace

import pytest
from pydantic import BaseModel, Field, SecretStr

from chatomon import Verdict, orbital, turn_scope
from chatomon.connectors.function import FunctionConnector, Session
from chatomon.engine import ToolOutput, admit, cache, replay, wording
from chatomon.orbitals import JudgeOrbital, PIIOrbital, TurnLimitOrbital
from chatomon.schemas import Message, ToolCall
from chatomon.vault import MemoryVault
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


READS = {
    "a key": lambda ctx: ctx.metadata["tenant"],
    "get": lambda ctx: ctx.metadata.get("tenant"),
    "a copy": lambda ctx: dict(ctx.metadata)["tenant"],
    "unpacked": lambda ctx: {**ctx.metadata}["tenant"],
    "as JSON": lambda ctx: json.loads(json.dumps(ctx.metadata))["tenant"],
    "compiled code": lambda ctx: dict.get(ctx.metadata, "tenant"),
    "compiled code, beside a key": lambda ctx: (
        ctx.metadata.get("other") or dict.get(ctx.metadata, "tenant")
    ),
    "a copy of the context": lambda ctx: replace(ctx, message="").metadata["tenant"],
    "the conversation": lambda ctx: ctx.conversation_id,
}


@pytest.mark.parametrize("read", READS.values(), ids=READS)
async def test_a_decision_does_not_cross_to_where_its_check_would_read_something_else(read):
    @orbital
    async def strict_for_b(ctx):
        return Verdict.block() if ctx.message == "old" and read(ctx) == "b" else Verdict.allow()

    agent, model, seen = watched(strict_for_b)
    for tenant, expected in [("a", "old"), ("b", wording.PLACEHOLDER)] * 2:
        with turn_scope({"tenant": tenant}):
            await agent.run("hi", history=said("old"), conversation_id=tenant)
        assert sent(model) == [expected, "hi"]
    assert [ctx.message for ctx in seen].count("old") == 2


@pytest.mark.parametrize("read", [lambda ctx: ctx.turn_id, replace], ids=["id", "copy"])
async def test_reading_the_turn_id_does_not_defeat_the_cache(read):
    @orbital
    async def logs(ctx):
        read(ctx)
        return Verdict.allow()

    agent, _, seen = watched(logs)
    for _ in range(3):
        await agent.run("hi", history=said("old"))
    assert [ctx.message for ctx in seen].count("old") == 1


class Account(BaseModel):
    key: SecretStr = SecretStr("")
    plan: str = Field("", exclude=True)


ALIKE_AS_JSON = {
    "secrets": (SecretStr("a"), SecretStr("b")),
    "secrets in a model": (Account(key="a"), Account(key="b")),
    "excluded fields": (Account(plan="a"), Account(plan="b")),
    "types": (make_dataclass("Admin", ["id"])(1), make_dataclass("Guest", ["id"])(1)),
}


@pytest.mark.parametrize(("lenient", "strict"), ALIKE_AS_JSON.values(), ids=ALIKE_AS_JSON)
async def test_objects_with_the_same_json_do_not_share_a_decision(lenient, strict):
    @orbital
    async def by_user(ctx):
        return (
            Verdict.block() if ctx.metadata["user"] is strict and ctx.replayed else Verdict.allow()
        )

    agent, model, seen = watched(by_user)
    for user, expected in [(lenient, "old"), (strict, wording.PLACEHOLDER)] * 2:
        with turn_scope({"user": user}):
            await agent.run("hi", history=said("old"))
        assert sent(model) == [expected, "hi"]
    assert [ctx.message for ctx in seen].count("old") == 2


async def test_a_check_that_reads_an_object_in_the_metadata_runs_each_time():
    class Switch:
        on = False

    @orbital
    async def when_on(ctx):
        return Verdict.block() if ctx.replayed and ctx.metadata["switch"].on else Verdict.allow()

    agent, model, _ = watched(when_on)
    with turn_scope({"switch": (switch := Switch())}):
        await agent.run("hi", history=said("old"))
        switch.on = True
        await agent.run("hi", history=said("old"))
    assert sent(model) == [wording.PLACEHOLDER, "hi"]


class Judge:
    """Rejects any request that mentions `rejects`, as a provider's filter does."""

    def __init__(self, rejects="\0", blocks="\0"):
        self.rejects, self.blocks, self.prompts = rejects, blocks, []
        self.at_once = self.most_at_once = 0
        self.orbital = JudgeOrbital("Be nice.", connector=FunctionConnector(self.answer))

    async def answer(self, prompt):
        self.prompts.append(asked := prompt[-1].content)
        self.at_once += 1
        self.most_at_once = max(self.most_at_once, self.at_once)
        await asyncio.sleep(0)
        self.at_once -= 1
        if self.rejects in asked:
            raise ConnectionError
        blocked = self.blocks in json.loads(asked)["text"]
        return json.dumps({"verdict": "block" if blocked else "allow"})


@orbital
async def logs_request(ctx):
    return Verdict.allow(annotations={"request": ctx.metadata.get("request"), "id": ctx.turn_id})


CASES = {
    "plain": {},
    "a request id": {"metadata": lambda n: {"request": n}},
    "a request id that is read": {"metadata": lambda n: {"request": n}, "before": [logs_request]},
    "an object": {"metadata": lambda n: {"db": object()}},
    "no conversation id": {"conversation": lambda n: None},
    "fresh conversation ids": {"conversation": str},
    "a turn limit": {"before": [TurnLimitOrbital(max_turns=200)]},
    "a vault": {"before": [PIIOrbital(vault=MemoryVault())]},
    "a vault after the judge": {"after": [PIIOrbital(vault=MemoryVault())]},
    "a vault, masked history": {"before": [PIIOrbital(vault=MemoryVault())], "masked": True},
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
async def test_a_hundred_turns_take_a_hundred_judge_calls(case):
    judge, history = Judge(blocks="7 "), []
    chain = [*case.get("before", ()), judge.orbital, *case.get("after", ())]
    agent = atom(input_orbitals=chain).build()
    for number in range(100):
        text = f"question {number} from kim@example.org"
        conversation = case.get("conversation", lambda n: "c")(number)
        with turn_scope(case.get("metadata", lambda n: {})(number)):
            result = await agent.run(text, history=history, conversation_id=conversation)
        raw = [*history, Message("user", text), Message("assistant", result.text)]
        history = result.messages if case.get("masked") else raw
    assert len(judge.prompts) == 100


async def test_after_a_restart_old_messages_are_judged_together_and_only_once_masked():
    judge, model = Judge(), Model()
    agent = atom(model, input_orbitals=[WordMask(), banning("bad"), judge.orbital]).build()
    history = said(*(f"walrus {n}" if n % 10 else "bad" for n in range(100)))
    for _ in range(2):
        await agent.run("hi", history=history)
    assert (len(judge.prompts), judge.most_at_once) == (92, replay.MOST_AT_ONCE)
    assert not any("walrus" in asked or "bad" in asked for asked in judge.prompts)


@pytest.mark.parametrize("restarts", [False, True])
async def test_a_message_that_the_judge_cannot_take_costs_only_itself(restarts):
    judge, model, texts, outcomes = Judge(rejects="BAD"), Model(), [], []
    bot = atom(model, input_orbitals=[judge.orbital])
    agent = bot.build()
    for text in "hi", "BAD", "sorry", "hello?", "anyone?":
        agent = bot.build() if restarts else agent
        report = (await agent.run(text, history=said(*texts))).report
        outcomes.append(report.outcome)
        texts.append(text)
    assert outcomes == ["answered", "orbital_error", "answered", "answered", "answered"]
    assert sent(model) == ["hi", wording.PLACEHOLDER, "sorry", "hello?", "anyone?"]
    assert "ConnectionError" in [result.error_type for result in report.history]


@pytest.mark.parametrize("on_error", ["block", "allow"])
async def test_a_service_that_hangs_is_not_waited_for_once_for_each_old_message(on_error):
    tried, texts = [], [str(number) for number in range(500)]

    @orbital(timeout=0.01, on_error=on_error)
    async def hangs(ctx):
        if ctx.replayed:
            tried.append(ctx.message)
            await asyncio.Event().wait()
        return Verdict.allow()

    agent, model, _ = watched(hangs, banning("499"))
    await agent.run("hi", history=said(*texts))
    assert len(tried) < 2 * replay.MOST_AT_ONCE
    passed = texts[:499] if on_error == "allow" else [wording.PLACEHOLDER] * 499
    assert sent(model)[:500] == [*passed, wording.PLACEHOLDER]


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


async def test_an_old_message_whose_check_fails_is_withheld_for_that_turn_only():
    outages = [OSError()]

    @orbital
    async def flaky(ctx):
        if outages:
            raise outages.pop()
        return Verdict.allow()

    agent, model, _ = watched(flaky)
    result = await agent.run("hi", history=said("old"))
    assert result.report.outcome == "answered"
    assert [r.error_type for r in result.report.history] == [None, "OSError"]
    await agent.run("again", session=Session(result.messages))
    assert sent(model) == [wording.PLACEHOLDER, "hi", "again"]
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
    monkeypatch.setattr(cache, "CAPACITY", 1000)
    agent, _, seen = watched()
    for number in range(100):
        await agent.run(str(number))
    seen.clear()
    await agent.run("hi", history=said("0", "99"))
    assert [ctx.message for ctx in seen] == ["0", "hi"]


async def test_each_user_has_decisions_of_their_own():
    seen = []
    engine = atom(input_orbitals=[saying(Verdict.allow(), seen=seen)]).engine()
    for user in "kim", "kim", "sam":
        await admit(engine.start_turn(user_id=user), passed=said("old"), new=said("hi")[:1])
    assert [ctx.message for ctx in seen] == ["old", "hi", "hi", "old", "hi"]


async def resent(turn, *results):
    """What is admitted of these results of an earlier turn."""
    steps = [item for r in results for item in (ToolCall("f", id="1"), ToolOutput("1", r))]
    admission = await admit(turn, passed=steps, new=[Message("user", "hi")])
    return [item.value for item in admission.messages if isinstance(item, ToolOutput)]


async def test_old_tool_results_are_cleaned_once_and_decide_nothing():
    seen = []
    chain = [saying(Verdict.allow(), seen=seen), WordMask(), banning("bad", Verdict.block("No."))]
    engine = atom(tool_result_orbitals=chain).engine()
    for _ in range(2):
        turn = engine.start_turn()
        admitted = await resent(turn, {"a": "walrus"}, "bad", "fine")
        assert admitted == [{"a": "***"}, wording.RESULT_WITHHELD, "fine"]
        assert (await engine.finish_turn(turn)).outcome == "answered"
    assert [ctx.replayed for ctx in seen] == [True] * 3


async def test_a_result_that_this_process_has_checked_is_not_checked_again():
    seen = []
    engine = atom(tool_result_orbitals=[saying(Verdict.allow(), seen=seen), WordMask()]).engine()
    stored = (await engine.run_tool_result(engine.start_turn(), ToolCall("f"), "walrus")).result
    assert await resent(engine.start_turn(), stored, "walrus") == ["***", "***"]
    assert len(seen) == 1


async def test_the_turn_limit_numbers_old_messages():
    seen = []
    chain = [TurnLimitOrbital(max_turns=9), saying(Verdict.allow(), seen=seen)]
    await atom(input_orbitals=chain).build().run("hi", history=said("a", wording.PLACEHOLDER, "c"))
    assert [ctx.annotations["turn_limit"]["turn"] for ctx in seen] == [1, 3, 4]
