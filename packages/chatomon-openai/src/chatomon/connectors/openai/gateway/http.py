"""One HTTP request and its response, over ASGI."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterator, MutableMapping
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from chatomon.connectors.openai.gateway.codec import decode, encode
from chatomon.connectors.openai.gateway.errors import Headers, HTTPError, too_large
from chatomon.connectors.openai.gateway.events import DONE, event
from chatomon.engine.deadline import finish_within

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Coroutine[Any, Any, None]]
T = TypeVar("T")

MAX_BRACKETS = 1_000_000
"""In a body. Once parsed, an empty object or array takes twenty times its bytes."""
CLIENT_SECONDS = 60
"""How long a client may take to send its body, or to make room for the next chunk of a stream."""

_MOST_UNSENT_BYTES = 64_000
_JSON = (b"content-type", b"application/json")
_STREAM_HEADERS = (
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),  # Or nginx holds the chunks back.
)


class ClientLeft(Exception):
    """The client has hung up or has stopped reading, so nothing more can be sent."""


class Request:
    """What a client has sent, and the means to answer it once."""

    def __init__(self, scope: Message, receive: Receive, send: Send) -> None:
        self.method: str = scope["method"]
        self.path: str = scope["path"]
        self.headers: dict[str, str] = {
            name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]
        }
        self._receive, self._send = receive, send
        self._has_responded = False
        self._unsent = bytearray()
        self._writer: asyncio.Task[None] | None = None

    async def read_json(self, most_bytes: int) -> object:
        media_type = self.headers.get("content-type", "").partition(";")[0].strip().lower()
        if media_type != "application/json" or "content-encoding" in self.headers:
            message = "Send uncompressed JSON, with the header Content-Type: application/json."
            raise HTTPError(415, "unsupported_media_type", message)
        try:
            body = await _in_time(self._read_body(most_bytes))
        except TimeoutError:
            message = f"The body did not arrive within {CLIENT_SECONDS} seconds."
            raise HTTPError(408, "request_timeout", message) from None
        if len(body) > MAX_BRACKETS and body.count(b"{") + body.count(b"[") > MAX_BRACKETS:
            raise too_large(f"{MAX_BRACKETS:,} opening brackets and braces")
        try:
            return decode(body)
        except ValueError as error:
            raise HTTPError(400, "invalid_json", f"The body is not JSON: {error}.") from None

    async def _read_body(self, most_bytes: int) -> bytearray:
        body = bytearray()
        stated = int(self.headers.get("content-length", 0))
        while max(stated, len(body)) <= most_bytes:
            message = await self._receive()
            if message["type"] == "http.disconnect":
                raise ClientLeft
            body += message["body"]
            if not message.get("more_body") and len(body) <= most_bytes:
                return body
        raise too_large(f"{most_bytes:,} bytes")

    @contextmanager
    def cancelled_if_client_leaves(self) -> Iterator[None]:
        """Cancel the block, and raise `ClientLeft`, if the client hangs up. Read the body first."""
        work = asyncio.current_task()
        assert work

        async def watch() -> None:
            while (await self._receive())["type"] != "http.disconnect":
                pass
            work.cancel()

        watcher = asyncio.create_task(watch())
        try:
            yield
        except asyncio.CancelledError:
            if watcher.done() and work.uncancel() == 0:
                raise ClientLeft from None
            raise
        finally:
            watcher.cancel()

    async def send_json(self, value: object, status: int = 200, headers: Headers = ()) -> None:
        body = encode(value)
        await self._start(status, [_JSON, (b"content-length", b"%d" % len(body)), *headers])
        await self._write(body, is_last=True)

    async def send_chunk(self, chunk: object, headers: Headers) -> None:
        """Send an event, and wait if the client is behind. The first one takes the headers.

        A task writes the event as soon as this one waits for anything. So chunks that arrive
        together leave in one write, and none waits for a later one.
        """
        self._unsent += event(encode(chunk))
        if not self._has_responded:
            await self._start(200, [*_STREAM_HEADERS, *headers])
        if self._writer is None:
            self._writer = asyncio.create_task(self._write_unsent())
        if len(self._unsent) > _MOST_UNSENT_BYTES:
            await self._wait_for_writer()

    async def end_stream(self, last: bytes = DONE) -> None:
        await self._wait_for_writer()
        await self._write(event(last), is_last=True)

    async def send_error(self, error: HTTPError) -> None:
        """Answer with the error. In a stream that has begun, it is the last event."""
        if self._has_responded:
            await self.end_stream(encode(error.body))
        else:
            await self.send_json(error.body, error.status, error.headers)

    async def _write_unsent(self) -> None:
        """If the client is dropped, the task stays in `_writer`, for the next wait to find."""
        with suppress(ClientLeft):
            while self._unsent:
                events, self._unsent = bytes(self._unsent), bytearray()
                await self._write(events)
            self._writer = None

    async def _wait_for_writer(self) -> None:
        if self._writer:
            await asyncio.shield(self._writer)
        if self._writer:
            raise ClientLeft

    async def _start(self, status: int, headers: Headers) -> None:
        self._has_responded = True
        await self._emit({"type": "http.response.start", "status": status, "headers": headers})

    async def _write(self, body: bytes, is_last: bool = False) -> None:
        await self._emit({"type": "http.response.body", "body": body, "more_body": not is_last})

    async def _emit(self, message: Message) -> None:
        try:
            await _in_time(self._send(message))
        except TimeoutError:
            raise ClientLeft from None


async def _in_time(work: Coroutine[Any, Any, T]) -> T:
    """Give the client `CLIENT_SECONDS`. Most reads and writes never wait, and so need no timer."""
    try:
        awaited = work.send(None)
    except StopIteration as finished:
        value: T = finished.value
        return value
    return await finish_within(CLIENT_SECONDS, work, awaited)
