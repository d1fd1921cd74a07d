"""Starts the workers, and asks them for rounds in turn, so that drift reaches all sides alike."""

import json
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks import environments
from benchmarks.subjects import SUBJECTS

Job = tuple[str, str]  # A subject and a case.
Samples = list[list[float]]


class Worker:
    def __init__(self, environment: str) -> None:
        self._process = subprocess.Popen(
            [
                *environments.isolation(),
                environments.python(environment),
                "-m",
                "benchmarks.worker",
            ],
            cwd=environments.ROOT,
            env=environments.variables(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def ask(self, *request: object) -> Any:
        print(json.dumps(request), file=self._process.stdin, flush=True)
        if answer := self._process.stdout.readline():
            return json.loads(answer)
        raise RuntimeError(f"A worker failed on {request}. Its error is above.")

    def close(self) -> None:
        self._process.kill()
        self._process.wait()


@dataclass
class Lab:
    """The options of a run, and its workers."""

    data: Path
    quick: bool = False
    long: bool = False
    _workers: dict[str, Worker] = field(default_factory=dict)

    def worker(self, subject: str) -> Worker:
        return self.worker_in(SUBJECTS[subject].environment)

    def worker_in(self, environment: str) -> Worker:
        if environment not in self._workers:
            self._workers[environment] = Worker(environment)
        return self._workers[environment]

    def interleave(
        self, jobs: Iterable[Job], *, rounds: int, each: int = 1, warm_up: int = 1
    ) -> dict[Job, Samples]:
        """`each` samples of every job in every round."""
        taken: dict[Job, Samples] = {job: [] for job in jobs}
        for job in taken:
            self.worker(job[0]).ask("samples", *job, warm_up)
        # A short job first refills the processor's caches, which the last worker has emptied.
        spare = 2 if each > 1 else 0
        for number in range(max(1, rounds // 4) if self.quick else rounds):
            for job in reversed(taken) if number % 2 else taken:
                taken[job] += self.worker(job[0]).ask("samples", *job, spare + each)[spare:]
        return taken

    def close(self) -> None:
        while self._workers:
            self._workers.popitem()[1].close()
