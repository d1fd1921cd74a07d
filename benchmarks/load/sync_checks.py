"""Whether slow sync checks, many at once, are timed out for waiting on each other."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from chatomon import Atom, OrbitalContext, TurnReport, Verdict, orbital
from chatomon.connectors.function import FunctionConnector

CHECK_SECONDS = 0.05
TIMEOUT = 1.0
"""Two hundred checks that queued for a pool of six threads, as on two cores, would take 1.7 s."""


@dataclass(frozen=True)
class Result:
    timeouts: int
    slowest: float
    """The seconds of the slowest check, its wait included."""


def from_tasks(count: int) -> Result:
    agent = _agent()

    async def together() -> list[Any]:
        return await asyncio.gather(*(agent.run("Hello") for _ in range(count)))

    return _measured([result.report for result in asyncio.run(together())])


def from_threads(count: int) -> Result:
    agent, start = _agent(), threading.Barrier(count)

    def call(_: int) -> TurnReport:
        start.wait()
        return agent.run_sync("Hello").report

    with ThreadPoolExecutor(count) as callers:
        return _measured(list(callers.map(call, range(count))))


def _agent() -> Any:
    @orbital(timeout=TIMEOUT)
    def slow(ctx: OrbitalContext) -> Verdict:
        time.sleep(CHECK_SECONDS)
        return Verdict.allow()

    connector = FunctionConnector(lambda prompt: "Hello.")
    return Atom(name="sync", connector=connector, input_orbitals=[slow]).build()


def _measured(reports: list[TurnReport]) -> Result:
    checks = [result for report in reports for result in report.input]
    timeouts = sum(check.error_type == "TimeoutError" for check in checks)
    return Result(timeouts, max(check.duration for check in checks))
