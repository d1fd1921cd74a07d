"""The sync driver.

The rules of a turn are written once, as coroutines. An async caller awaits them. A sync caller
gives them to `run` or `iterate`, which step them on the caller's own thread with no event loop:
there, a connector's model call is an ordinary blocking call inside an `async def`. The few steps
that do need a loop, such as users' checks, go through `on_loop`, which sends them to one
long-lived background loop and waits. So sync use works on a thread that already runs a loop, and
an async client that a check keeps between turns always meets the same loop.
"""

import asyncio
import atexit
import os
import sys
import threading
from collections.abc import (
    AsyncGenerator,
    AsyncIterator,
    Awaitable,
    Callable,
    Coroutine,
    Generator,
    Iterator,
)
from contextlib import suppress
from contextvars import ContextVar
from inspect import isawaitable
from typing import Any, TypeVar
from weakref import WeakSet

from chatomon._threads import Workers

T = TypeVar("T")
Value = TypeVar("Value")


class _Background:
    """An event loop on a daemon thread, started on first use."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._pid = 0

    def call(self, work: Coroutine[Any, Any, T]) -> T:
        if sys.is_finalizing():  # The thread has stopped, and would never answer.
            work.close()
            raise RuntimeError("A guarded stream was still open at exit. Close it before then.")
        with self._lock:
            if self._loop is None or self._pid != os.getpid():  # A fork leaves the thread behind.
                self._loop, self._pid = asyncio.new_event_loop(), os.getpid()
                threading.Thread(
                    target=_serve, args=(self._loop,), name="chatomon-loop", daemon=True
                ).start()
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        except BaseException:
            future.cancel()
            raise


class _ThisThread(threading.local):
    driving = False
    """Whether `run` is on the stack."""
    loop_outside: asyncio.AbstractEventLoop | None = None
    """The loop that was running when `run` was called. Any other was started by its steps."""
    background = _Background()


_thread = _ThisThread()
_workers = Workers()


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    # A check that makes a sync call of its own must not wait for the loop that it is holding up.
    _thread.background = _Background()
    while True:
        # These two stop a loop. Its task has kept the exception for the caller who is waiting.
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()


def is_blocking() -> bool:
    """Whether the calling coroutine is being stepped by `run` or `iterate`."""
    return _thread.driving and _running_loop() is _thread.loop_outside


def held_loop() -> asyncio.AbstractEventLoop | None:
    """The event loop that cannot go on until the calling coroutine has been stepped to its end."""
    return _thread.loop_outside if is_blocking() else None


def _running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def on_loop(work: Awaitable[T]) -> Awaitable[T]:
    """Await this for work that needs an event loop, whichever driver is running the caller."""
    return _in_background(work) if is_blocking() else work


async def _in_background(work: Awaitable[T]) -> T:
    return _thread.background.call(awaited(work))


async def off_loop(steps: Awaitable[T]) -> T:
    """Await this for steps that block, such as a sync client's call, so that no loop is held up."""
    return await (steps if is_blocking() else _workers.run(run, steps))


async def awaited(work: Awaitable[T]) -> T:
    """Any awaitable as a coroutine."""
    return await work


async def resolved(result: Any) -> Any:
    """What a sync function has returned, or what its async twin returns once it is awaited."""
    return await result if isawaitable(result) else result


async def with_value(variable: ContextVar[Value], value: Value, step: Awaitable[T]) -> T:
    """Await one step of a run with the variable set. Between steps, a stream's reader runs."""
    token = variable.set(value)
    try:
        return await step
    finally:
        variable.reset(token)


def as_async(function: Callable[..., T]) -> Callable[..., Awaitable[T]]:
    """A framework's sync function, in the form of its async twin. It still blocks."""

    async def call(*args: Any, **kwargs: Any) -> T:
        return function(*args, **kwargs)

    return call


def as_stream(source: Iterator[T] | AsyncIterator[T]) -> AsyncGenerator[T, None]:
    """`as_async`, for either kind of stream. Closing the result closes the source."""
    return source if isinstance(source, AsyncGenerator) else _as_stream(source)


async def _as_stream(source: Iterator[T] | AsyncIterator[T]) -> AsyncGenerator[T, None]:
    try:
        if isinstance(source, Iterator):
            for item in source:
                yield item
        else:
            async for item in source:
                yield item
    finally:
        if close := getattr(source, "close", None):
            close()


async def cancel_next_wait(
    stream: AsyncIterator[Any], most_chunks: int, after_seconds: float = 0
) -> None:
    """End a model's stream. Some clients hang up only if cancelled while they wait for data.

    Up to `most_chunks` are read and dropped, since a client that has chunks in hand does not wait.
    """
    with suppress(Exception):  # Nobody wants the rest of the stream, or its errors.
        async with asyncio.timeout(after_seconds) as reading:
            for _ in range(most_chunks):
                await anext(stream)
                if reading.expired():  # The client has swallowed the cancellation.
                    return


def run(steps: Awaitable[T]) -> T:
    """Run, on this thread, steps that wait for nothing but `on_loop`."""
    stepper = steps.__await__()
    before = _thread.driving, _thread.loop_outside
    _thread.driving, _thread.loop_outside = True, _running_loop()
    try:
        next(stepper)
    except StopIteration as finished:
        value: T = finished.value
        return value
    finally:
        _thread.driving, _thread.loop_outside = before
    stepper.close()
    raise RuntimeError("A sync run tried to wait for an event loop. Pass that step to on_loop().")


def iterate(steps: AsyncGenerator[T, None]) -> Generator[T, None, None]:
    """`run`, for a stream."""
    stream = _iterate(steps)
    _streams.add(stream)
    return stream


def _iterate(steps: AsyncGenerator[T, None]) -> Generator[T, None, None]:
    try:
        while True:
            yield run(anext(steps))
    except StopAsyncIteration:
        return
    finally:
        run(steps.aclose())


_streams: WeakSet[Generator[Any, None, None]] = WeakSet()


@atexit.register
def _close_streams() -> None:
    """While the background loop still runs, so that their turns can report."""
    for stream in list(_streams):
        with suppress(ValueError):  # It is running, on a daemon thread.
            stream.close()
