"""Puts chatomon under load and faults, on loopback. Exits with 1 if anything goes wrong.

python -m benchmarks.load                    # every part, which takes some minutes
python -m benchmarks.load adk endurance      # some parts
"""

import argparse
import asyncio
import logging
import sys
from time import process_time

import tests.conftest  # noqa: F401 - It turns the frameworks' telemetry off, and hides real keys.
from benchmarks.load import crowd, endurance, sync_checks
from benchmarks.load.connectors import CONNECTORS

PARTS = ("endurance", "sync", *CONNECTORS, "together")


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", help=", ".join(PARTS))
    parser.add_argument("--conversations", type=int, default=1000)
    parser.add_argument("--turns", type=int, default=4, help="in each conversation")
    parser.add_argument("--engine-turns", type=int, default=100_000)
    parser.add_argument("--every-mode", action="store_true", help="not only async and streamed")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--verbose", action="store_true", help="also count outcomes and markers")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    for name in ("chatomon", "google_adk", "agent_framework"):  # They log each planned failure.
        logging.getLogger(name).setLevel(logging.CRITICAL)

    failed = False
    for part in options.parts or PARTS:
        print(part)
        began = process_time()
        faults = _run(part, options)
        for fault in faults:
            print(f"  FAULT: {fault}")
        print(f"  {len(faults)} kinds of fault, {process_time() - began:.0f} s of CPU", flush=True)
        failed = failed or bool(faults)
    return int(failed)


def _run(part: str, options: argparse.Namespace) -> list[str]:
    if part == "endurance":
        life = asyncio.run(endurance.run(options.engine_turns, options.seed))
        for sample in life.warm, life.end:
            print(f"  after {sample.turns:,} turns: {sample.peak_kilobytes / 1000:.0f} MB at peak")
        return life.faults
    if part == "sync":
        runs = {"tasks": sync_checks.from_tasks(200), "threads": sync_checks.from_threads(200)}
        for callers, run in runs.items():
            print(f"  200 {callers}: {run.timeouts} timeouts, slowest {run.slowest * 1000:.0f} ms")
        return [f"false timeouts from {callers}" for callers, run in runs.items() if run.timeouts]
    result = asyncio.run(
        crowd.run(
            list(CONNECTORS.values()) if part == "together" else [CONNECTORS[part]],
            conversations=options.conversations,
            turns=options.turns,
            seed=options.seed,
            every_mode=options.every_mode,
        )
    )
    print(f"  {sum(result.outcomes.values()):,} turns")
    if options.verbose:
        print(f"  outcomes: {dict(result.outcomes)}\n  aborted by: {dict(result.aborted_by)}")
        print(f"  markers followed: {dict(result.audit.searched)}")
    return result.audit.summary()


if __name__ == "__main__":
    sys.exit(main())
