"""The two HTTP sides of a guarded request: the calls to the provider, and the caller's response.

The same code serves both kinds of client. With a sync one, its steps simply block.
"""

import json
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import httpx2
from openai import APIError, AsyncOpenAI, AsyncStream, NotGiven, Omit, OpenAI, Stream
from pydantic import BaseModel

from chatomon import blocking
from chatomon.connectors.openai._compat import Options, take_result_headers
from chatomon.connectors.openai.errors import BODY_HEADERS, remove_drafts
from chatomon.connectors.openai.protocol import InvalidRequest, InvalidResponse, Json

_DONE = b"data: [DONE]\n\n"


def body_of(options: Options) -> Json:
    """The JSON that the client would send, with `extra_body` laid over it."""
    given = options.json_data or {}
    if options.content is not None or options.files or not isinstance(given, Mapping):
        raise InvalidRequest("A guarded request takes its body as a dict, not as bytes or files.")
    body = {**given, **(options.extra_json or {})}
    if isinstance(messages := body.get("messages"), list | tuple):  # A raw `post` converts none.
        body["messages"] = [_plain(message) for message in messages]
    return {key: value for key, value in body.items() if not isinstance(value, Omit | NotGiven)}


def _plain(message: object) -> object:
    if isinstance(message, BaseModel):
        return message.model_dump(mode="json", exclude_unset=True, by_alias=True)
    return message


class ClientUpstream:
    """Calls the provider with the headers, timeout and retries of the caller's request.

    Args:
        request: The `request` method of the client, without the guard.
        hides_drafts: Whether orbitals check what the model writes, so that no error may show it.
    """

    def __init__(
        self,
        client: OpenAI | AsyncOpenAI,
        request: Callable[..., Any],
        options: Options,
        hides_drafts: bool = False,
    ) -> None:
        self._hides_drafts = hides_drafts
        self._client, self._request, self._options = client, request, options
        self._is_async = isinstance(client, AsyncOpenAI)
        self._headers: dict[str, Any] = dict(options.headers or {})
        self._result_headers = take_result_headers(self._headers)
        self._latest: httpx2.Response | None = None

    async def complete(self, body: Json) -> Json:
        with self._checked_errors():
            self._latest = response = await self._send(httpx2.Response, body)
        with suppress(ValueError):  # That error holds unchecked text, so it is chained to nothing.
            completion: Json = json.loads(response.content)
            return completion
        raise InvalidResponse("The provider's answer is not JSON.")

    async def stream(self, body: Json) -> AsyncGenerator[Json, None]:
        stream_class = AsyncStream[object] if self._is_async else Stream[object]
        with self._checked_errors():
            chunks = await self._send(object, body, stream=True, stream_cls=stream_class)
        self._latest = chunks.response
        try:
            with self._checked_errors(), suppress(json.JSONDecodeError):  # As in `complete`.
                if isinstance(chunks, AsyncStream):
                    async for chunk in chunks:
                        yield chunk
                else:
                    for chunk in chunks:
                        yield chunk
                return
        finally:
            await blocking.resolved(chunks.close())
        raise InvalidResponse("A chunk of the provider's answer is not JSON.")

    def whole_response(self, completion: Json) -> httpx2.Response:
        return self._response("application/json", content=json.dumps(completion))

    async def streamed_response(
        self, chunks: AsyncGenerator[Json, None], read: bool
    ) -> httpx2.Response:
        """The first chunk is taken now, so that `create` raises the provider's errors as usual."""
        events = (
            _AsyncEvents(await anext(chunks), chunks) if self._is_async else _SyncEvents(chunks)
        )
        response = self._response("text/event-stream", stream=events)
        if read:
            await blocking.resolved(response.aread() if self._is_async else response.read())
        return response

    def _response(self, content_type: str, **body: Any) -> httpx2.Response:
        """The guarded body, with the headers of the provider's last response, if there was one."""
        latest = self._latest
        # Not the provider's own request, whose body may hold guidance and a rejected draft.
        url = latest.request.url if latest else self._client.base_url
        request = httpx2.Request("POST", url, headers=self._result_headers)
        given = latest.headers.raw if latest else []
        headers = [pair for pair in given if pair[0].lower() not in BODY_HEADERS]
        headers.append((b"content-type", content_type.encode()))
        return httpx2.Response(200, headers=headers, request=request, **body)

    @contextmanager
    def _checked_errors(self) -> Iterator[None]:
        try:
            yield
        except APIError as error:
            if self._hides_drafts:
                remove_drafts(error, is_rewrite=self._latest is not None)
            raise

    async def _send(self, cast_to: type, body: Json, **streaming: Any) -> Any:
        plain = {"headers": self._headers, "extra_json": None, "post_parser": NotGiven()}
        options = self._options.model_copy(update={**plain, "json_data": body})
        return await blocking.resolved(self._request(cast_to, options, **streaming))


class _SyncEvents(httpx2.SyncByteStream):
    """Guarded chunks as the body of a response. Closing the body ends the run and hangs up."""

    def __init__(self, chunks: AsyncGenerator[Json, None]) -> None:
        self._chunks = blocking.iterate(chunks)
        self._first = next(self._chunks)

    def __iter__(self) -> Iterator[bytes]:
        yield _event(self._first)
        yield from map(_event, self._chunks)
        yield _DONE

    def close(self) -> None:
        self._chunks.close()


class _AsyncEvents(httpx2.AsyncByteStream):
    """`_SyncEvents`, for an async client."""

    def __init__(self, first: Json, chunks: AsyncGenerator[Json, None]) -> None:
        self._first, self._chunks = first, chunks

    async def __aiter__(self) -> AsyncIterator[bytes]:
        yield _event(self._first)
        async for chunk in self._chunks:
            yield _event(chunk)
        yield _DONE

    async def aclose(self) -> None:
        await self._chunks.aclose()


def _event(chunk: Json) -> bytes:
    return f"data: {json.dumps(chunk)}\n\n".encode()
