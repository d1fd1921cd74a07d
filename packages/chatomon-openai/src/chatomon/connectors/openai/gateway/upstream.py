"""Calls the model's endpoint. Nothing in a request can change its address, key or headers."""

import asyncio
import logging
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from functools import cached_property
from time import monotonic
from typing import Any
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

from chatomon.connectors.openai.gateway.codec import decode, encode
from chatomon.connectors.openai.gateway.errors import Headers, UpstreamError, unreadable_reply
from chatomon.connectors.openai.gateway.events import DONE, read_events
from chatomon.connectors.openai.gateway.settings import KEY_VARIABLE
from chatomon.connectors.openai.protocol import Json

logger = logging.getLogger("chatomon.gateway")

MAX_REPLY_BYTES = 50_000_000
MAX_STREAM_BYTES = 250_000_000
_CONNECT_SECONDS = 10
_LOOK_SECONDS = 0.25
_END_OF_STREAM_SECONDS = 0.05
_MOST_ERROR_CHARS = 2_000
_PASSED_HEADERS = ("retry-after", "x-should-retry", "x-request-id", "x-ratelimit-")
"""The beginnings of the names of the upstream's headers that the client gets."""


class Endpoint:
    """A worker's connections to the upstream. `timeout` is the longest silence, in seconds."""

    def __init__(self, url: str, key: str | None, timeout: float) -> None:
        self._base, self.key, self.timeout = URL(url), key, timeout
        self.completions, self.models = self._url_of("chat/completions"), self._url_of("models")

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        """It is made on first use, since it needs the running event loop."""
        headers = {"Content-Type": "application/json", "User-Agent": "chatomon"}
        if self.key:
            headers["Authorization"] = f"Bearer {self.key}"
        proxy = None if proxy_bypass(self._base.host or "") else getproxies().get(self._base.scheme)
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),  # The gateway limits the requests itself.
            cookie_jar=aiohttp.DummyCookieJar(),  # One client's cookie must not reach the next.
            headers=headers,
            proxy=proxy,  # With `trust_env`, aiohttp would look the proxy up for each request.
            timeout=aiohttp.ClientTimeout(connect=_CONNECT_SECONDS),
        )

    def _url_of(self, path: str) -> URL:
        return (self._base / path).with_query(self._base.query)

    @asynccontextmanager
    async def open(self, url: URL, body: Json | None) -> AsyncIterator[aiohttp.ClientResponse]:
        """Post the body, or get the URL if there is none. Leaving early hangs up."""
        method, data = ("GET", None) if body is None else ("POST", encode(body))
        try:
            async with (
                asyncio.timeout(self.timeout) as until_headers,
                self._session.request(method, url, data=data, allow_redirects=False) as response,
            ):
                until_headers.reschedule(None)
                yield response
        except TimeoutError:
            logger.warning("The upstream timed out.")
            raise UpstreamError(504, "upstream_timeout", "The upstream timed out.") from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError) as error:
            # The exception's text may quote the upstream's address, or the bytes of a reply.
            message = f"The connection to the upstream failed with {type(error).__name__}."
            logger.warning(message)
            raise UpstreamError(502, "upstream_connection_error", message) from None

    async def aclose(self) -> None:
        await self._session.close()


class UpstreamCalls:
    """The calls to the upstream that one client's request leads to."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._count = 0
        self.headers: Headers = ()
        """Those of the latest response that the client may have."""

    async def list_models(self) -> Json:
        async with self._endpoint.open(self._endpoint.models, None) as response:
            await self._check_status(response)
            return self._parse(await self._read(response))

    async def complete(self, body: Json) -> Json:
        async with self._endpoint.open(self._endpoint.completions, body) as response:
            await self._check_status(response)
            return self._parse(await self._read(response))

    async def stream(self, body: Json) -> AsyncGenerator[Json, None]:
        async with self._endpoint.open(self._endpoint.completions, body) as response:
            await self._check_status(response)
            has_chunks = False
            blocks = self._blocks(response, MAX_STREAM_BYTES)
            async with aclosing(blocks), aclosing(read_events(blocks)) as events:
                async for data in events:
                    if data == DONE:
                        await _wait_for_end(response)
                        break
                    has_chunks = True
                    yield self._parse(data)
            if not has_chunks:
                raise unreadable_reply("a stream was asked for, and no chunk came")

    async def _check_status(self, response: aiohttp.ClientResponse) -> None:
        self._count += 1
        self.headers = [
            (name.encode(), self._cleaned(value).encode())
            for name, value in response.headers.items()
            if name.lower().startswith(_PASSED_HEADERS) and value.isprintable()
        ]
        if 400 <= response.status < 600:
            raise self._error(response.status, await self._read(response))
        if not 200 <= response.status < 300:
            raise unreadable_reply(f"its status is {response.status}, and no redirect is followed")

    async def _blocks(
        self, response: aiohttp.ClientResponse, limit: int
    ) -> AsyncGenerator[bytes, None]:
        size = 0
        while block := await _next_block(response, self._endpoint.timeout):
            if (size := size + len(block)) > limit:
                raise unreadable_reply(f"it is longer than {limit:,} bytes")
            yield block

    async def _read(self, response: aiohttp.ClientResponse) -> bytes:
        return b"".join([block async for block in self._blocks(response, MAX_REPLY_BYTES)])

    def _parse(self, data: bytes) -> Json:
        value = _json_or_none(data)
        if not isinstance(value, dict):
            raise unreadable_reply("it is not a JSON object")
        if value.get("error"):  # An error can come after the status 200 has been sent.
            raise self._error(502, data)
        return value

    def _error(self, status: int, body: bytes) -> UpstreamError:
        """The upstream's error in OpenAI's four fields. Other fields can hold unchecked text."""
        fields = _error_fields(body)
        texts = {name: self._cleaned(v) for name, v in fields.items() if isinstance(v, str)}
        message, kind, param, code = map(texts.get, ("message", "type", "param", "code"))
        if status == 401:  # Providers quote the ends of the key, which no search would find.
            message = f"The upstream refused the gateway's own key. Check {KEY_VARIABLE}."
        elif status in (400, 422) and self._count > 1:  # It may quote the rejected draft.
            message = "The upstream refused the gateway's request for a rewritten reply."
        number = fields.get("code")
        message = message or f"The upstream answered with the status {status}."
        return UpstreamError(
            status,
            number if isinstance(number, int) else code,
            message,
            kind=kind,
            param=param,
            headers=self.headers,
        )

    def _cleaned(self, text: str) -> str:
        """A text of the upstream's, without the key and of a bounded length."""
        key = self._endpoint.key
        return (text.replace(key, "[key]") if key else text)[:_MOST_ERROR_CHARS]


def _error_fields(body: bytes) -> Json:
    """Reads the shapes in which OpenAI-compatible servers write an error."""
    match _json_or_none(body):
        case {"error": dict(fields)} | [{"error": dict(fields)}]:
            return fields
        case {"message": str()} as fields:
            return dict(fields)
        case {"error": str(message)} | {"detail": str(message)}:
            return {"message": message}
    return {}


def _json_or_none(data: bytes) -> Any:
    try:
        return decode(data)
    except (ValueError, RecursionError):
        return None


async def _next_block(response: aiohttp.ClientResponse, seconds: float) -> bytes:
    """The next bytes of the body, or none at its end.

    If the framing of a body breaks, aiohttp closes the connection, drops its own timeout and
    wakes no reader. So this has its own timeout, and waits in short steps.
    """
    content, deadline = response.content, monotonic() + seconds
    while not (block := content.read_nowait()) and not content.is_eof():
        if (left := deadline - monotonic()) <= 0:
            raise TimeoutError
        try:
            async with asyncio.timeout(min(left, _LOOK_SECONDS)):
                return await content.readany()
        except TimeoutError:
            continue
        except RuntimeError:  # aiohttp raises this for a wait on a closed connection.
            raise aiohttp.ClientPayloadError from None
    return block


async def _wait_for_end(response: aiohttp.ClientResponse) -> None:
    """A connection can be used again only if its response has ended, just after `[DONE]`."""
    if not response.content.is_eof():
        with suppress(TimeoutError, aiohttp.ClientError):
            async with asyncio.timeout(_END_OF_STREAM_SECONDS):
                await response.content.wait_eof()
