"""From a cold start to the first checked message, and the size of a plain install."""

import subprocess
from pathlib import Path
from time import perf_counter

from benchmarks import environments
from benchmarks.cases import verify
from benchmarks.environments import CORE, PEERS
from benchmarks.figures import MS, Estimate, table
from benchmarks.lab import Lab

PROGRAMS = Path(__file__).parent.parent / "cold_start"


def cold_start(name: str) -> float:
    """Until the program prints its verdict: its exit is not timed."""
    program = PROGRAMS / f"with_{name.replace('-', '_')}.py"
    command = [*environments.isolation(), environments.python(name), program]
    variables = environments.variables()
    began = perf_counter()
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True) as process:
        verdict = process.stdout.readline()
        seconds = perf_counter() - began
        process.kill()
    verify(verdict == "blocked\n", f"{name} blocks the message")
    return seconds


def installed(name: str) -> tuple[int, float]:
    """Packages, and megabytes without bytecode."""
    site = environments.site_packages(name)
    files = (path for path in site.rglob("*") if path.suffix != ".pyc" and path.is_file())
    return len(environments.packages(name)), sum(path.stat().st_size for path in files) / 1e6


def footprint(lab: Lab) -> str:
    names = [*PEERS, CORE]
    rounds = [{name: cold_start(name) for name in names} for _ in range(1 if lab.quick else 3)]
    starts = {name: Estimate.of(found[name] for found in rounds) for name in names}
    sizes = {name: installed(name) for name in names}
    fastest_peer = min(starts[peer].value for peer in PEERS)
    rows = [[n, starts[n].show(MS), str(sizes[n][0]), f"{sizes[n][1]:.1f}"] for n in names]
    rows[-1].append(f"{starts[CORE].value / fastest_peer:.2f}")
    return table(("Install", "Cold start ms", "Packages", "MB", "Ratio to the fastest peer"), rows)
