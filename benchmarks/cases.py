"""The timed cases, as a worker runs them. Every turn, timed or not, is verified."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from time import perf_counter, process_time
from typing import Any

from benchmarks.subjects.base import Bot, Check, Guards, Model

QUESTION = "Where is my parcel? It should have come on Monday."
EMAIL = "kim@example.org"
STREAM_LENGTH = 10_000

_SENTENCE = "Your parcel left our depot and will reach you soon."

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


async def cpu_streamed(bot: Bot, text: str) -> tuple[float, Any]:
    began = process_time()
    pieces = [piece async for piece in bot.stream(text)]
    return process_time() - began, "".join(pieces)


def six() -> Guards:
    sides = {side: [Check(f"{side}_{i}") for i in range(3)] for side in ("input", "output")}
    return Guards(**sides)


@dataclass
class Case:
    guards: Callable[[], Guards] = six
    model: Model = field(default_factory=Model)
    measure: Measure = cpu
    message: str = QUESTION


CASES = {
    "six": Case(),
    "pii": Case(
        lambda: Guards(mask=["input", "output"]),
        Model([f"I have written to {EMAIL} about it."], listens=True),
        message=f"Where is my parcel? Write to {EMAIL} about it.",
    ),
    "masked stream": Case(
        lambda: Guards(mask=["output"]), Model(paced_reply(EMAIL, STREAM_LENGTH)), cpu_streamed
    ),
}


class Pair:
    """A subject's bare and guarded agents, which take turns to go first."""

    def __init__(self, subject: type[Bot], case: Case) -> None:
        self.case = case
        self.bots = [subject(replace(case.model, prompts=[]), g) for g in (Guards(), case.guards())]
        self.order = [0, 1]

    async def sample(self) -> list[float]:
        """Seconds for the bare turn, and for the guarded one."""
        self.order.reverse()
        seconds = {index: await self._turn(self.bots[index]) for index in self.order}
        return [seconds[0], seconds[1]]

    async def _turn(self, bot: Bot) -> float:
        case, model, guards = self.case, bot.model, bot.guards
        await bot.begin()
        model.reset()
        for check in guards.checks:
            check.runs = 0

        seconds, reply = await case.measure(bot, case.message)

        for check in guards.checks if bot.runs_our_checks else ():
            verify(check.runs == 1, f"{check.name} ran once, not {check.runs} times")
        if "input" in guards.mask:
            verify(EMAIL not in model.prompts[0], "the message is masked")
        if "output" in guards.mask:
            rest = model.text().split(EMAIL)
            verify(EMAIL not in reply and all(p in reply for p in set(rest)), "the reply is masked")
        else:
            verify(reply == model.text(), "it replies")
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
