"""`chatomon eval` and `chatomon report` on large files."""

import json
import os
import subprocess
import sys
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import environments
from benchmarks.cases import EMAIL, QUESTION, verify
from benchmarks.figures import US, table
from benchmarks.lab import Lab
from benchmarks.subjects.base import FORBIDDEN
from chatomon import Atom
from chatomon.audit import JsonLinesSink
from chatomon.connectors.function import FunctionConnector
from chatomon.orbitals import MessageLengthOrbital, PIIOrbital, WordsOrbital

MESSAGES = {QUESTION: "allow", f"Write to {EMAIL}.": "allow", f"Send it to {FORBIDDEN}.": "block"}
ROWS, TURNS = 100_000, 1_000_000
HEADER = "Command", "Input", "File MB", "CPU s", "µs each", "Peak memory MB"

# A child's peak memory starts from its parent's, so a small process stands between.
WATCH = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


def courier(log: Path | None = None) -> Atom:
    length, pii = MessageLengthOrbital(max_words=100), PIIOrbital()
    return Atom(
        name="courier",
        connector=FunctionConnector(lambda _: "It arrives tomorrow."),
        input_orbitals=[length, pii, WordsOrbital([FORBIDDEN], action="block")],
        output_orbitals=[length, pii],
        on_turn=log and JsonLinesSink(log),
    )


def measure(file: Path, lines: list[str], number: int, unit: str, *arguments: str) -> list[str]:
    with file.open("w") as written:
        written.writelines(islice(cycle(lines), number))
    chatomon = Path(sys.executable).with_name("chatomon")
    command = [*environments.isolation(), sys.executable, "-c", WATCH, chatomon, *arguments, file]
    variables = environments.variables() | {"PYTHONPATH": os.fspath(environments.ROOT)}
    output = subprocess.check_output(command, cwd=file.parent, env=variables, text=True)
    verify(f"{number:,} " in output, f"chatomon {arguments[0]} counts all {number:,} {unit}")
    seconds, peak = map(float, output.split()[-2:])
    figures = file.stat().st_size / 1e6, seconds, seconds / number * US, peak / 1e6
    return [f"`chatomon {arguments[0]}`", f"{number:,} {unit}", *(f"{f:,.1f}" for f in figures)]


def evaluate(lab: Lab) -> str:
    lines = [json.dumps({"text": text, "expected": end}) + "\n" for text, end in MESSAGES.items()]
    arguments = "eval", f"{__name__}:courier", "--min-accuracy", "1"
    with TemporaryDirectory() as folder:
        rows = ROWS // 20 if lab.quick else ROWS
        return table(
            HEADER, [measure(Path(folder, "cases.jsonl"), lines, rows, "rows", *arguments)]
        )


def report(lab: Lab) -> str:
    with TemporaryDirectory() as folder:
        log = Path(folder, "turns.jsonl")
        agent = courier(log).build()
        for text in MESSAGES:
            agent.run_sync(text)
        lines = log.read_text().splitlines(keepends=True)
        sizes = TURNS // 100, TURNS // 20 if lab.quick else TURNS
        return table(HEADER, [measure(log, lines, turns, "turns", "report") for turns in sizes])
