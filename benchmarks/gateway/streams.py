"""Waves of streams that are all open at once. Each reply must be its own request's, masked.

Memory grows with each new message until the bounded cache of decisions is full. So the cache is
filled first. It then drops its older half every 30 waves or so, and memory is highest just before
that. Any growth after the first 30 waves would be a leak.
"""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from itertools import accumulate, count, islice
from pathlib import Path
from time import perf_counter

import aiohttp

from benchmarks.figures import table
from benchmarks.gateway import client, servers
from benchmarks.gateway.servers import Server

# Each tenant masks another type, so a reply also shows whose chains its request went through.
POLICY = """\
version: 1
name: crowd
orbitals:
  pii: {types: [EMAIL]}
input: [pii]
output: [pii]
tenants:
  odd:
    orbitals:
      pii: {types: [IP]}
"""
KEYS = {"even": "even-0123456789abcdef", "odd": "odd-0123456789abcdef"}
_FILLING_STEPS, _HISTORIES_IN_A_STEP, _HISTORY_LENGTH = 4, 150, 100
"""Together, four times the messages that fill one of the cache's two generations."""


@dataclass(frozen=True)
class Step:
    name: str
    messages: int
    wrong_replies: int
    seconds: float
    cpu_seconds: float
    megabytes: float
    """The gateway's resident memory after the step."""


class Crowd:
    """Sends messages of which no two are the same, as clients of both tenants."""

    def __init__(self, http: aiohttp.ClientSession, gateway: Server) -> None:
        self._http, self._gateway = http, gateway
        self._numbers = count()
        self.steps: list[Step] = []

    async def wave(self, size: int) -> None:
        with self._step(f"{size} streams at once", size) as right:
            options = {"model": f"crowd:{size}", "stream": True}
            right += await asyncio.gather(*(self._is_right(1, options) for _ in range(size)))

    async def fill_cache(self) -> None:
        """Waves would take minutes to send as many messages as these long histories hold."""
        name = f"{_HISTORIES_IN_A_STEP} histories of {_HISTORY_LENGTH} messages"
        for _ in range(_FILLING_STEPS):
            with self._step(name, _HISTORIES_IN_A_STEP * _HISTORY_LENGTH) as right:
                for _ in range(_HISTORIES_IN_A_STEP):
                    right.append(await self._is_right(_HISTORY_LENGTH, {"model": "echo"}))

    @contextmanager
    def _step(self, name: str, messages: int) -> Iterator[list[bool]]:
        gateway, right = self._gateway, []
        began, cpu_before = perf_counter(), gateway.cpu_seconds()
        yield right
        seconds, cpu = perf_counter() - began, gateway.cpu_seconds() - cpu_before
        wrong = right.count(False)
        self.steps.append(Step(name, messages, wrong, seconds, cpu, gateway.megabytes()))

    async def _is_right(self, length: int, options: dict) -> bool:
        *earlier, number = islice(self._numbers, length)
        messages = [{"role": "user", "content": _text(each)} for each in (*earlier, number)]
        tenant = "odd" if number % 2 else "even"
        body = {"messages": messages, **options}
        reply = await client.post(self._http, self._gateway, KEYS[tenant], body)
        masked = (_address(number), "[IP]") if tenant == "odd" else (_email(number), "[EMAIL]")
        return client.text_of(reply) == _text(number).replace(*masked)


def _email(number: int) -> str:
    return f"kim{number}@example.org"


def _address(number: int) -> str:
    return f"203.0.113.{number % 250 + 1}"


def _text(number: int) -> str:
    words = " ".join(f"word{number}x{position}" for position in range(14))
    return f"{words} from {_email(number)} at {_address(number)} and {words}"


@asynccontextmanager
async def crowd(model: Server, folder: Path) -> AsyncIterator[Crowd]:
    with servers.gateway(model, POLICY, KEYS, folder) as gateway:
        async with client.session() as http:
            yield Crowd(http, gateway)


async def measure(model: Server, folder: Path, size: int, waves: int) -> str:
    """One wave on an empty cache, then the filling of the cache, and then `waves` more."""
    async with crowd(model, folder) as clients:
        await clients.wave(size)
        await clients.fill_cache()
        first_wave = len(clients.steps)
        for _ in range(waves):
            await clients.wave(size)
    steps = clients.steps
    if wrong := sum(step.wrong_replies for step in steps):
        raise RuntimeError(f"{wrong} replies were not their own request's.")
    shown = {1, *(waves * eighth // 8 for eighth in range(1, 9))}
    totals = accumulate(step.messages for step in steps)
    rows = [
        [s.name, f"{total:,}", f"{s.seconds:.2f}", f"{s.cpu_seconds:.2f}", f"{s.megabytes:.1f}"]
        for wave, (s, total) in enumerate(zip(steps, totals, strict=True), 1 - first_wave)
        if wave < 1 or wave in shown
    ]
    return table(("Step", "New messages so far", "Seconds", "Gateway CPU s", "Gateway MB"), rows)
