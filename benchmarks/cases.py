"""The timed cases, as a worker runs them. Every turn, timed or not, is verified."""

import asyncio
import gc
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from itertools import count
from time import perf_counter, process_time
from typing import Any, Literal

from benchmarks.subjects.base import Bot, Check, Feature, Guards, History, Model

QUESTION = "Where is my parcel? It should have come on Monday."
EMAIL = "kim@example.org"
HISTORY_LENGTH = 1000
STREAM_LENGTH = 10_000

_SENTENCE = "Your parcel left our depot and will reach you soon."
_serial = count()

Measure = Callable[[Bot, str], Awaitable[tuple[float, Any]]]


def verify(holds: object, claim: str) -> None:
    if not holds:
        raise RuntimeError(f"The case is void, since this is untrue: {claim}.")


def paced_reply(special: str, length: int = 40) -> list[str]:
    """Sentences of ten words, a word a chunk, with `special` as word 25 of every 40."""
    words = _SENTENCE.split() * 4
    words[24] = special
    return [f" {words[i % 40]}" if i else words[0] for i in range(length)]


async def cpu(bot: Bot, text: str) -> tuple[float, Any]:
    began = process_time()
    reply = await bot.send(text)
    return process_time() - began, reply


async def cpu_sync(bot: Bot, text: str) -> tuple[float, Any]:
    def without_a_loop() -> tuple[float, Any]:
        began = process_time()
        reply = bot.send_sync(text)
        return process_time() - began, reply

    return await asyncio.to_thread(without_a_loop)


async def cpu_streamed(bot: Bot, text: str) -> tuple[float, Any]:
    began = process_time()
    pieces = [piece async for piece in bot.stream(text)]
    return process_time() - began, "".join(pieces)


async def wall(bot: Bot, text: str) -> tuple[float, Any]:
    began = perf_counter()
    reply = await bot.send(text)
    return perf_counter() - began, reply


def checks(side: str, number: int = 3, seconds: float = 0) -> list[Check]:
    return [Check(f"{side}_{i}", seconds) for i in range(number)]


def six(**more: Any) -> Guards:
    return Guards(input=checks("input"), output=checks("output"), **more)


@dataclass
class Case:
    guards: Callable[[], Guards] = six
    model: Model = field(default_factory=Model)
    measure: Measure = cpu
    needs: Feature | None = None
    history: Literal["stored", "seen", "unseen"] | None = None
    length: int = HISTORY_LENGTH
    message: str = QUESTION


CASES = {
    "six": Case(),
    "pii": Case(
        lambda: Guards(mask=["input", "output"]),
        Model([f"I have written to {EMAIL} about it."], listens=True),
        message=f"Where is my parcel? Write to {EMAIL} about it.",
    ),
    "parallel": Case(
        lambda: Guards(input=checks("input", seconds=0.1), parallel=True), Model(seconds=0.3), wall
    ),
    "stored": Case(needs="store", history="stored"),
    "seen": Case(needs="passed", history="seen"),
    "unseen": Case(needs="passed", history="unseen"),
    "short stored": Case(needs="store", history="stored", length=2),
    "short seen": Case(needs="passed", history="seen", length=2),
    "sync API": Case(measure=cpu_sync, needs="sync"),
    "sync orbitals": Case(lambda: six(sync=True)),
    "tool": Case(
        lambda: six(tool_call=checks("call", 1), tool_result=checks("result", 1)),
        Model(calls_tool=True),
        needs="tools",
    ),
    "typed": Case(model=Model([json.dumps({"text": _SENTENCE})], typed=True), needs="typed"),
    "held stream": Case(six, Model(paced_reply("today", STREAM_LENGTH)), cpu_streamed),
    "masked stream": Case(
        lambda: Guards(mask=["output"]), Model(paced_reply(EMAIL, STREAM_LENGTH)), cpu_streamed
    ),
}


class Pair:
    """A subject's bare and guarded agents, which take turns to go first."""

    def __init__(self, subject: type[Bot], case: Case) -> None:
        self.case, self.warm = case, False
        self.bots = [subject(replace(case.model, prompts=[]), g) for g in (Guards(), case.guards())]
        self.order = [0, 1]

    async def sample(self) -> list[float]:
        """Seconds for the bare turn, and for the guarded one."""
        self.order.reverse()
        seconds = {index: await self._turn(self.bots[index]) for index in self.order}
        self.warm = True
        return [seconds[0], seconds[1]]

    def _history(self) -> History:
        if not self.case.history:
            return ()
        tag = next(_serial) if self.case.history == "unseen" else 0
        roles = "user", "assistant"
        return [(roles[i % 2], f"{_SENTENCE} {tag}.{i}") for i in range(self.case.length)]

    async def _turn(self, bot: Bot) -> float:
        case, model, guards, history = self.case, bot.model, bot.guards, self._history()
        await bot.begin(**{"stored" if case.history == "stored" else "passed": history})
        model.reset()
        for check in guards.checks:
            check.runs = 0
        if history:
            gc.collect()  # Or the turn would pay for collecting what `begin` has made.

        seconds, reply = await case.measure(bot, case.message)

        old = case.history == "unseen" or (case.history == "seen" and not self.warm)
        for check in guards.checks:
            expected = 1 + (len(history) // 2 if old and check in guards.input else 0)
            verify(check.runs == expected, f"{check.name} ran {expected} times, not {check.runs}")
        verify(model.prompt_length >= len(history), "the model is sent the whole history")
        verify(model.tool_runs == model.calls_tool, "a tool that is called runs once")
        if "input" in guards.mask:
            verify(EMAIL not in model.prompts[0], "the message is masked")
        if "output" in guards.mask:
            rest = model.text().split(EMAIL)
            verify(EMAIL not in reply and all(p in reply for p in set(rest)), "the reply is masked")
        else:
            verify(reply.text == _SENTENCE if model.typed else reply == model.text(), "it replies")
        return seconds


class FirstText:
    """A masked stream of 40 words, one every 10 ms, in which word 25 is an email address."""

    def __init__(self, subject: type[Bot]) -> None:
        self.bot = subject(Model(paced_reply(EMAIL), seconds=0.01), Guards(mask=["output"]))

    async def sample(self) -> list[float]:
        """Seconds to the first text, and how many words the model had written by then."""
        bot, first, shown = self.bot, [], ""
        await bot.begin()
        bot.model.reset()
        began = perf_counter()
        async for piece in bot.stream(QUESTION):
            if piece.strip() and not first:
                first = [perf_counter() - began, bot.model.chunks_sent]
            shown += piece
        verify(shown.startswith("Your parcel") and bot.model.chunks_sent >= 25, "it streams")
        verify(not any(part in shown for part in EMAIL.split("@")), "the address is withheld")
        return first
