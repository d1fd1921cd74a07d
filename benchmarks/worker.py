"""A long-lived process in one environment, which answers a line of JSON with a line of JSON."""

import asyncio
import gc
import json
import logging
import os
import sys
from functools import cache
from importlib import import_module
from typing import Any

from benchmarks import cases, scenarios
from benchmarks.subjects.base import Bot


@cache
def load(subject: str) -> type[Bot]:
    module = import_module(f"benchmarks.subjects.{subject}")
    gc.freeze()  # A subject should not pay for collections over the others' imports.
    return module.Subject


@cache
def sampler(subject: str, case: str) -> cases.Pair | cases.FirstText:
    bot = load(subject)
    if case == "first text":
        return cases.FirstText(bot)
    return cases.Pair(bot, cases.CASES[case])


async def samples(subject: str, case: str, number: int) -> list[list[float]]:
    source = sampler(subject, case)
    return [await source.sample() for _ in range(number)]


async def leaks(subject: str) -> dict[str, scenarios.Leaked | None]:
    return await scenarios.leaks(load(subject))


@cache
def trial(subject: str) -> Any:
    return import_module("benchmarks.policy.trial").Trial(subject)


async def policy(subject: str, step: str, argument: object) -> Any:
    return await getattr(trial(subject), step)(argument)


def main() -> None:
    # Whatever a library prints must not get in among the answers.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    logging.disable(logging.ERROR)
    commands: dict[str, Any] = {f.__name__: f for f in (samples, leaks, policy)}
    with asyncio.Runner() as runner:
        for line in sys.stdin:
            command, *arguments = json.loads(line)
            print(json.dumps(runner.run(commands[command](*arguments))), file=answers)


if __name__ == "__main__":
    main()
