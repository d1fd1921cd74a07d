"""Run chatomon beside its peers, and print the results as Markdown."""

import argparse
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from subprocess import CalledProcessError
from time import monotonic

from benchmarks import chart, page
from benchmarks.environments import ROOT
from benchmarks.lab import Lab
from benchmarks.parts import (
    commands,
    cost,
    footprint,
    gateway,
    latency,
    leaks,
    policy,
    scripts,
    setup,
)

Part = Callable[[Lab], str]

# These have the machine to themselves.
INTERLEAVED: dict[str, Part] = {
    "setup": setup.setup,
    "leaks": leaks.leaks,
    "policy": policy.policy,
    "turn": cost.turn,
    "first-text": latency.first_text,
    "stream": cost.stream,
    "footprint": footprint.footprint,
    "gateway": gateway.gateway,
}
# Each of these is a process timed by its own CPU time, so two run at once, the longest first.
SEPARATE: dict[str, Part] = {
    "load": scripts.load,
    "topic": scripts.topic,
    "report": commands.report,
    "pii": scripts.pii,
    "hard": scripts.hard,
    "linear": scripts.linear,
    "tenants": scripts.tenants,
    "agent-dojo": scripts.agent_dojo,
    "eval": commands.evaluate,
}
PARTS = INTERLEAVED | SEPARATE
SLOW = "policy", "gateway", "load", "topic", "pii", "linear"


def measure(name: str, lab: Lab) -> str | None:
    """None if the part fails, which does not stop the others."""
    began, caption = monotonic(), setup.caption(lab)
    try:
        figures = PARTS[name](lab)
    except (RuntimeError, CalledProcessError) as error:
        print(f"{name} failed: {error}", file=sys.stderr)
        return None
    print(f"{name} took {monotonic() - began:.0f} s", file=sys.stderr)
    return f"{figures}\n\n{caption}"


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    add("--quick", action="store_true", help=f"fewer samples, and by default no {', '.join(SLOW)}")
    add("--long", action="store_true", help="take `linear` to 1 MB, which adds ten minutes")
    add("--write", action="store_true", help="put the figures and the chart in the manual")
    add(
        "--data",
        type=Path,
        default=ROOT / "../shared/data",
        help="the folder for pii, hard and topic",
    )
    options = parser.parse_args()
    if unknown := set(options.parts) - PARTS.keys():
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    return options


def main() -> int:
    options = parse()
    chosen = options.parts or [name for name in PARTS if not (options.quick and name in SLOW)]
    lab, failed = Lab(options.data, options.quick, options.long), []

    def deliver(name: str, figures: str | None) -> None:
        if figures is None:
            failed.append(name)
            lab.close()
            return
        print(f"## {name}\n\n{figures}\n", flush=True)
        if options.write:
            page.write(name, figures)

    with closing(lab):
        for name in filter(chosen.__contains__, INTERLEAVED):
            deliver(name, measure(name, lab))
    with ThreadPoolExecutor(min(2, os.cpu_count() or 1)) as pool:
        jobs = {name: pool.submit(measure, name, lab) for name in SEPARATE if name in chosen}
        for name, job in jobs.items():
            deliver(name, job.result())
    if options.write:
        chart.CHART.write_text(chart.draw(), "utf-8")
    if failed:
        print(f"Not measured: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
