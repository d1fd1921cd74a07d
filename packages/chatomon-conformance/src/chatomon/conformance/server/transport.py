"""Just enough HTTP/1.1, served from a background thread.

The standard library's server takes a thread for each connection and polls to stop.
"""

import asyncio
import json
import socket
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from http.client import responses

from chatomon.conformance.server.request import Json

_POLL = 0.005


class Connection:
    """One client. Writing raises ConnectionError, as does waiting, once it has hung up."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    async def receive(self) -> tuple[str, bytes]:
        """The path and the body of the next request."""
        head = await self._reader.readuntil(b"\r\n\r\n")
        start, *lines = head.decode("latin-1").split("\r\n")
        headers = {name.lower(): value for name, _, value in (h.partition(":") for h in lines)}
        body = await self._reader.readexactly(int(headers.get("content-length", 0)))
        return start.split()[1].partition("?")[0], body

    def send_json(self, status: int, body: Json) -> None:
        data = json.dumps(body).encode()
        self._write(_head(status, "application/json", f"content-length: {len(data)}") + data)

    def start_stream(self) -> None:
        self._write(_head(200, "text/event-stream", "transfer-encoding: chunked"))

    def send_events(self, events: str, *, last: bool = False) -> None:
        data = events.encode()
        chunk = b"%x\r\n%b\r\n" % (len(data), data) if data else b""
        self._write(chunk + b"0\r\n\r\n" if last else chunk)

    def close(self) -> None:
        self._writer.close()

    async def wait(self, seconds: float, gate: threading.Event | None = None) -> bool:
        """Wait until the time is up or the gate is open, and say whether it is.

        A loop cannot await a threading.Event, and a thread for each would not scale: so, poll.
        """
        deadline = time.monotonic() + seconds
        while not (gate and gate.is_set()):
            left = deadline - time.monotonic()
            if left <= 0:
                return False
            await asyncio.sleep(min(left, _POLL) if gate else min(left, 10 * _POLL))
            self._check()
        return True

    def _write(self, data: bytes) -> None:
        self._check()
        self._writer.write(data)

    def _check(self) -> None:
        if self._reader.at_eof() or self._writer.is_closing():
            raise ConnectionResetError


class Listener:
    """Listens on a free loopback port, from now until `close`."""

    def __init__(self, handle: Callable[[Connection, str, bytes], Awaitable[None]]) -> None:
        self._handle = handle
        self._socket = socket.create_server(("127.0.0.1", 0), backlog=4096)
        self._socket.setblocking(False)
        self.port: int = self._socket.getsockname()[1]
        self._loop = asyncio.SelectorEventLoop()
        self._closing = asyncio.Event()
        self._thread = threading.Thread(target=self._run, name="model-server", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()

    def _run(self) -> None:
        # Leaving the runner cancels the task of every connection.
        with self._socket, asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._listen())

    async def _listen(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            accepting = tasks.create_task(self._accept())
            await self._closing.wait()
            accepting.cancel()

    async def _accept(self) -> None:
        serving: set[asyncio.Task[None]] = set()
        while True:
            client, _ = await self._loop.sock_accept(self._socket)
            task = asyncio.create_task(self._serve(client))
            serving.add(task)
            task.add_done_callback(serving.discard)
            task.add_done_callback(lambda _, client=client: client.close())  # type: ignore[misc]

    async def _serve(self, client: socket.socket) -> None:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        reader, writer = await asyncio.open_connection(sock=client)
        connection = Connection(reader, writer)
        try:
            with suppress(ConnectionError, asyncio.IncompleteReadError):
                while True:
                    await self._handle(connection, *await connection.receive())
        finally:
            writer.transport.abort()


def _head(status: int, content_type: str, framing: str) -> bytes:
    start = f"HTTP/1.1 {status} {responses.get(status, '')}"
    return f"{start}\r\ncontent-type: {content_type}\r\n{framing}\r\n\r\n".encode()
