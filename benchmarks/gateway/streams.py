"""Waves of streams that are all open at once. Each reply must be its own request's, masked."""

import asyncio
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Wave:
    wrong_replies: int
    seconds: float
    cpu_seconds: float
    megabytes: float
    """The gateway's resident memory after the wave."""


async def _is_right(http: aiohttp.ClientSession, gateway: Server, size: int, number: int) -> bool:
    tenant = "odd" if number % 2 else "even"
    email, address = f"kim{number}@example.org", f"203.0.113.{number % 250 + 1}"
    words = " ".join(f"word{number}x{position}" for position in range(14))
    text = f"{words} from {email} at {address} and {words}"
    body = {"model": f"crowd:{size}", "messages": [{"role": "user", "content": text}]}
    reply = await client.post(http, gateway, KEYS[tenant], body | {"stream": True})
    masked = (address, "[IP]") if tenant == "odd" else (email, "[EMAIL]")
    return client.text_of(reply) == text.replace(*masked)


async def run_waves(model: Server, folder: Path, size: int, waves: int) -> list[Wave]:
    results = []
    with servers.gateway(model, POLICY, KEYS, folder) as gateway:
        async with client.session() as http:
            for wave in range(waves):
                began, cpu_before = perf_counter(), gateway.cpu_seconds()
                numbers = range(wave * size, (wave + 1) * size)
                right = await asyncio.gather(*(_is_right(http, gateway, size, n) for n in numbers))
                seconds, cpu = perf_counter() - began, gateway.cpu_seconds() - cpu_before
                results.append(Wave(right.count(False), seconds, cpu, gateway.megabytes()))
    return results


async def measure(model: Server, folder: Path, size: int, waves: int) -> str:
    results = await run_waves(model, folder, size, waves)
    if wrong := sum(wave.wrong_replies for wave in results):
        raise RuntimeError(f"{wrong} replies were not their own request's.")
    shown = sorted({1, 2, waves // 4, waves // 2, waves * 3 // 4, waves} - {0})
    rows = [
        [f"{n}", f"{n * size:,}", f"{w.seconds:.2f}", f"{w.cpu_seconds:.2f}", f"{w.megabytes:.1f}"]
        for n, w in enumerate(results, 1)
        if n in shown
    ]
    header = f"Wave of {size}", "Right replies so far", "Seconds", "Gateway CPU s", "Gateway MB"
    return table(header, rows)
