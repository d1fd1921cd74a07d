"""A worker process, from outside."""

import asyncio
import json
import sys
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

News = dict[str, Any]


class Worker:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self.process = process

    async def serve(self, jobs: list[dict[str, Any]]) -> dict[int, list[News]]:
        """What the worker tells of each conversation, until every turn has ended or stalled."""
        assert self.process.stdin and self.process.stdout
        self.process.stdin.writelines(f"{json.dumps(job)}\n".encode() for job in jobs)
        told: dict[int, list[News]] = defaultdict(list)
        waiting = {job["conversation"] for job in jobs}
        while waiting:
            news = json.loads(await self.line())
            told[news["conversation"]].append(news)
            if "reply" in news or "stalled" in news:
                waiting.remove(news["conversation"])
        return told

    async def line(self) -> bytes:
        assert self.process.stdout
        if line := await self.process.stdout.readline():
            return line
        raise RuntimeError(f"A worker ended with status {await self.process.wait()}.")

    async def kill(self) -> None:
        with suppress(ProcessLookupError):
            self.process.kill()
        await self.process.wait()


@asynccontextmanager
async def started(*arguments: str) -> AsyncIterator[Worker]:
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "benchmarks.scale_out.worker", *arguments),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        cwd=Path(__file__).parents[2],
    )
    worker = Worker(process)
    try:
        await worker.line()
        yield worker
    finally:
        await worker.kill()
