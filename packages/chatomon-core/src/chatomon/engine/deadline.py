"""A timeout that costs nothing for a check that never waits."""

import asyncio
import types
from collections.abc import Coroutine, Generator
from time import perf_counter
from typing import Any, TypeVar

T = TypeVar("T")


async def by(deadline: float, work: Coroutine[Any, Any, T]) -> T:
    """Await `work`, and raise `TimeoutError` unless it ends by `deadline`, a `perf_counter` time.

    Arming a timer costs more than most checks do, so the first step runs without one. The work
    stays in the caller's task: under `wait_for`, its own timeouts and cancel scopes would break.
    """
    value: T
    try:
        awaited = work.send(None)
    except StopIteration as finished:
        value = finished.value
    else:
        async with asyncio.timeout(deadline - perf_counter()):
            value = await _carry_on(work, awaited)
    if perf_counter() > deadline:  # It held the loop up, or swallowed its cancellation.
        raise TimeoutError
    return value


@types.coroutine
def _carry_on(work: Coroutine[Any, Any, T], awaited: Any) -> Generator[Any, Any, T]:
    """What `await work` does, for a coroutine that has already yielded `awaited`."""
    try:
        while True:
            try:
                sent = yield awaited
            except BaseException as thrown:
                awaited = work.throw(thrown)
            else:
                awaited = work.send(sent)
    except StopIteration as finished:
        value: T = finished.value
        return value
