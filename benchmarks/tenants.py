"""What a policy file's tenants cost: the time to load, the memory, and the time of a turn.

Each tenant has a word list, a reply and a link list of its own. With --local, each also has its own
thresholds for the injection and harm orbitals, which share one model.

    python benchmarks/tenants.py [--local] [--quick]
"""

import argparse
import asyncio
import gc
import tempfile
import tracemalloc
from pathlib import Path
from statistics import median
from time import process_time

from chatomon import Atom, turn_scope
from chatomon.connectors.function import FunctionAgent, FunctionConnector

BASE = """\
version: 1
orbitals:
  message_length: {max_chars: 4000}
  rivals: {type: words, words: [SpeedyPost]}
  links: {allow: [example.com]}
input: [message_length, invisible_text, secrets, pii, rivals%s]
output: [pii, links]
tenants:
"""
TENANT = """\
  shop-{n}:
    orbitals:
      rivals:
        words: [Rival{n}, Other{n}, Third{n}]
        reply: Shop {n} can only help with its own parcels.
      links: {{allow: [shop{n}.example.com]}}
"""
LOCAL = "      injection: {{threshold: 0.5{n}}}\n      harm: {{threshold: 0.5{n}}}\n"
ROUNDS, TURNS = 15, 1000


def load(file: Path) -> FunctionAgent:
    connector = FunctionConnector(lambda prompt: "Your parcel arrives tomorrow.")
    return Atom.from_policy(file, connector=connector).build()


def seconds_to_load(file: Path) -> float:
    began = process_time()
    load(file)
    return process_time() - began


def megabytes(file: Path) -> float:
    """What a loaded agent keeps on Python's heap."""
    tracemalloc.start()
    agent = load(file)
    gc.collect()
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    del agent
    return size / 1e6


async def microseconds(agent: FunctionAgent, tenants: int) -> float:
    """The tenants take turns, so that no tenant's orbitals stay in the processor's cache."""
    began = process_time()
    for number in range(TURNS):
        with turn_scope({"tenant": f"shop-{number % max(tenants, 1)}"}):
            result = await agent.run("Where is my parcel? I am kim@example.org.")
        assert result.report.outcome == "answered"
    return (process_time() - began) / TURNS * 1e6


async def main(options: argparse.Namespace, folder: Path) -> None:
    files = {count: folder / f"{count}.yaml" for count in (0, 1, 100, 1000)}
    for count, file in files.items():
        tenants = ((TENANT + LOCAL * options.local).format(n=n) for n in range(count))
        file.write_text(BASE % (", injection, harm" * options.local) + "".join(tenants))
    agents = {count: load(file) for count, file in files.items()}
    turns: dict[int, list[float]] = {count: [] for count in files}
    for _ in range(3 if options.quick else ROUNDS):
        for count, agent in agents.items():
            turns[count].append(await microseconds(agent, count))
    print("| Tenants | File | Load and build | Memory | A turn |\n|--:|--:|--:|--:|--:|")
    for count, file in files.items():
        loading = median(seconds_to_load(file) for _ in range(3))
        print(
            f"| {count:,} | {file.stat().st_size / 1000:.1f} kB | {loading * 1000:,.0f} ms "
            f"| {megabytes(file):.2f} MB | {median(turns[count]):.0f} µs |"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--local", action="store_true", help="add the local detectors")
    parser.add_argument("--quick", action="store_true", help="take fewer rounds")
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(parser.parse_args(), Path(scratch)))
