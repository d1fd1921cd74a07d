"""Runs the user's agent, one job at a time, on an event loop in a thread of its own.

Some frameworks call a sync tool on the event loop. On the server's loop, such a tool would freeze
the page. All jobs share one loop, since a provider's client keeps its connections on one.
"""

import asyncio
import logging
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any

Work = Callable[[], Coroutine[Any, Any, None]]

_PATIENCE_SECONDS = 1.0

_log = logging.getLogger("chatomon.studio")


class Jobs:
    """`on_end` is called, on the job's thread, whenever a job has ended."""

    def __init__(self, on_end: Callable[[], None]) -> None:
        self._on_end = on_end
        self._loop: asyncio.AbstractEventLoop | None = None
        self._last: _Job | None = None

    @property
    def is_busy(self) -> bool:
        return bool(self._last and not (self._last.ended.done() or self._last.is_left_behind))

    @property
    def is_stopping(self) -> bool:
        return bool(self._last and self._last.is_cancelled and self.is_busy)

    def start(self, work: Work) -> None:
        if self._loop is None or (self._last and self._last.blocks_its_loop):
            self.close()
            self._loop = asyncio.new_event_loop()
            threading.Thread(
                target=_run, args=[self._loop], name="studio-jobs", daemon=True
            ).start()
        self._last = _Job(self._loop, work)
        self._last.ended.add_done_callback(lambda _: self._on_end())

    async def stop(self) -> bool:
        """Cancel the job, and say whether it has ended. One that hangs in a tool is left behind."""
        if (job := self._last) is None:
            return True
        job.cancel()
        await asyncio.wait([asyncio.wrap_future(job.ended)], timeout=_PATIENCE_SECONDS)
        if job.is_left_behind:  # Another page has stopped it too.
            return True
        job.is_left_behind = not job.ended.done()
        return not job.is_left_behind

    def close(self) -> None:
        """Have the loop end once its last job has ended."""
        loop, self._loop = self._loop, None
        if loop and self._last:
            self._last.ended.add_done_callback(lambda _: loop.call_soon_threadsafe(loop.stop))


def _run(loop: asyncio.AbstractEventLoop) -> None:
    with asyncio.Runner(loop_factory=lambda: loop):
        loop.run_forever()


class _Job:
    _task: "asyncio.Task[None]"

    def __init__(self, loop: asyncio.AbstractEventLoop, work: Work) -> None:
        self.ended: Future[None] = Future()
        self.is_cancelled = self.is_left_behind = False
        self._loop, self._has_heard_cancel = loop, False
        loop.call_soon_threadsafe(self._begin, work)

    @property
    def blocks_its_loop(self) -> bool:
        return self.is_cancelled and not (self._has_heard_cancel or self.ended.done())

    def cancel(self) -> None:
        if not self.is_cancelled:  # A second cancel would interrupt the run's cleanup.
            self.is_cancelled = True
            self._loop.call_soon_threadsafe(self._cancel)

    def _begin(self, work: Work) -> None:
        self._task = self._loop.create_task(work())
        self._task.add_done_callback(self._end)

    def _cancel(self) -> None:
        self._has_heard_cancel = True
        self._task.cancel()

    def _end(self, task: "asyncio.Task[None]") -> None:
        if not task.cancelled() and (error := task.exception()):
            _log.error("The studio's job failed.", exc_info=error)
        self.ended.set_result(None)
