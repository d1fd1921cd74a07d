"""Keeps what was loaded from a file up to date, while requests go on."""

import asyncio
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Generic, NoReturn, TypeVar

from chatomon.errors import ChatomonError

logger = logging.getLogger("chatomon.gateway")

T = TypeVar("T")

POLL_SECONDS = 0.25


class Reloading(Generic[T]):
    """The last good value of a file. A request reads `value` once, and keeps that to its end."""

    def __init__(self, path: Path, load: Callable[[Path], T]) -> None:
        self._path, self._load = path, load
        self._tried = self._version()
        self.value = load(path)
        self.is_current = True
        """False while the file is broken or missing."""

    async def watch(self) -> NoReturn:
        earlier = self._tried
        while True:
            await asyncio.sleep(POLL_SECONDS)
            version = self._version()
            # The first lines of a file can be a valid, weaker policy. So wait until it is at rest.
            if version != self._tried and version == earlier:
                await self._reload(version)
            earlier = version

    async def _reload(self, version: object) -> None:
        try:
            value = await asyncio.to_thread(self._load, self._path)
        except Exception as error:
            self._tried, self.is_current = version, False
            cause = str(error) if isinstance(error, ChatomonError) else repr(error)
            logger.error("%s was not loaded, so its last good version stays: %s", self._path, cause)
            return
        if self._version() == version:
            self.value, self._tried, self.is_current = value, version, True
            logger.info("%s was loaded again.", self._path)

    def _version(self) -> object:
        try:
            status = self._path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
