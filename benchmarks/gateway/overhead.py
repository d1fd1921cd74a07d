"""What the gateway and LiteLLM's proxy each add to a request, with an email mask on the input."""

from collections.abc import Callable
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from statistics import median
from time import perf_counter

import aiohttp

from benchmarks.figures import MS, Estimate, judged, table
from benchmarks.gateway import client, servers
from benchmarks.gateway.servers import KEY, Server

TARGET = 0.1
POLICY = """\
version: 1
name: benchmark
orbitals:
  pii: {types: [EMAIL]}
input: [pii]
"""
_WARM_UP = 20
_EACH = 10


def message(number: int) -> dict[str, str]:
    """No two are the same, so that no cache answers for a new message."""
    text = (
        f"Hello, my parcel {number} was due on Monday and has not come. Could you look into it, "
        f"and write to me at kim{number}@example.org when you know more? Thank you."
    )
    return {"role": "user", "content": text}


def conversation(number: int) -> list[dict[str, str]]:
    reply = {"role": "assistant", "content": "I am looking into it, and will write to you."}
    return [*(m for turn in range(20) for m in (message(turn), reply)), message(number)]


CASES: dict[str, Callable[[int], dict]] = {
    "One message": lambda number: {"messages": [message(number)]},
    "Streamed, 30 words": lambda number: {"messages": [message(number)], "stream": True},
    "After 40 messages": lambda number: {"messages": conversation(number)},
}
_numbers = count(100)


async def _time(http: aiohttp.ClientSession, server: Server, case: str, masks: bool) -> float:
    body = {"model": "echo", **CASES[case](next(_numbers))}
    began = perf_counter()
    reply = await client.post(http, server, KEY, body)
    seconds = perf_counter() - began
    heard = client.text_of(reply)
    if not heard.endswith("Thank you.") or ("@example.org" not in heard) != masks:
        raise RuntimeError(f"Through {server.url}, the model heard: {heard}")
    return seconds


async def _row(
    http: aiohttp.ClientSession, case: str, model: Server, proxies: list[Server], rounds: int
) -> list[str]:
    """The servers take turns. A round's added time is its median less the model's own median."""
    medians: dict[Server, list[float]] = {server: [] for server in (model, *proxies)}

    async def batch(server: Server, size: int) -> list[float]:
        return [await _time(http, server, case, server is not model) for _ in range(size)]

    for server in medians:
        await batch(server, _WARM_UP)
    cpu_before = [proxy.cpu_seconds() for proxy in proxies]
    for number in range(rounds):
        for server in reversed(medians) if number % 2 else medians:
            medians[server].append(median(await batch(server, _EACH)))
    ours, theirs = (
        Estimate.of(
            through - direct for through, direct in zip(medians[p], medians[model], strict=True)
        )
        for p in proxies
    )
    our_cpu, their_cpu = (
        (proxy.cpu_seconds() - before) / (rounds * _EACH)
        for proxy, before in zip(proxies, cpu_before, strict=True)
    )
    return [
        *(case, f"{median(medians[model]) * MS:.2f}", ours.show(MS, 2), theirs.show(MS, 1)),
        *judged(ours.over(theirs), TARGET, digits=3),
        *(f"{our_cpu * MS:.2f}", f"{their_cpu * MS:.1f}", f"{our_cpu / their_cpu:.3f}"),
    ]


async def measure(model: Server, folder: Path, rounds: int) -> str:
    with ExitStack() as stack:
        proxies = [
            stack.enter_context(servers.gateway(model, POLICY, {"benchmark": KEY}, folder)),
            stack.enter_context(servers.litellm(model, folder)),
        ]
        async with client.session() as http:
            rows = [await _row(http, case, model, proxies, rounds) for case in CASES]
    wall = "Request", "Direct ms", "Gateway adds ms", "LiteLLM adds ms", "Ratio", "Target", "Result"
    return table([*wall, "Gateway CPU ms", "LiteLLM CPU ms", "CPU ratio"], rows)
