"""A timeout that costs nothing for a check that never waits.

Arming a timer costs more than most checks do, so the chain takes a check's first step itself and
comes here only if the check then waits. It stays in the caller's task: under `wait_for`, its own
timeouts and cancel scopes would break.
"""

import asyncio
import types
from collections.abc import Coroutine, Generator
from typing import Any, TypeVar

T = TypeVar("T")


async def finish_within(seconds: float, work: Coroutine[Any, Any, T], awaited: Any) -> T:
    """Await the rest of `work`, whose first step has yielded `awaited`, or raise `TimeoutError`."""
    async with asyncio.timeout(seconds):
        return await _carry_on(work, awaited)


@types.coroutine
def _carry_on(work: Coroutine[Any, Any, T], awaited: Any) -> Generator[Any, Any, T]:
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
