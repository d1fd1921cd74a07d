"""The gateway's routes and limits, as an ASGI application."""

import asyncio
from collections.abc import Iterator
from contextlib import aclosing, contextmanager, suppress
from typing import Protocol, TypeVar

from chatomon.audit.telemetry import log_failure
from chatomon.connectors.base import Guard
from chatomon.connectors.openai.gateway.clients import Client, ClientKeys, local_client
from chatomon.connectors.openai.gateway.errors import HTTPError, too_large, unreadable_reply
from chatomon.connectors.openai.gateway.http import ClientLeft, Message, Receive, Request, Send
from chatomon.connectors.openai.gateway.policy import GatewayConnector
from chatomon.connectors.openai.gateway.tracing import continued_trace
from chatomon.connectors.openai.gateway.upstream import Endpoint, UpstreamCalls
from chatomon.connectors.openai.protocol import Exchange, InvalidRequest, InvalidResponse
from chatomon.errors import ChatomonConfigError

T_co = TypeVar("T_co", covariant=True)

MAX_MESSAGES = 20_000
"""Lower than the core's limit, since other requests wait while a worker reads them."""
_METHODS = {"/chat/completions": "POST", "/models": "GET", "/health": "GET"}
_RETRY_SOON = [(b"retry-after", b"1")]


class Source(Protocol[T_co]):
    """A value that may be replaced between requests."""

    @property
    def value(self) -> T_co: ...

    @property
    def is_current(self) -> bool: ...


class Gateway:
    """Serves HTTP requests. Without `keys`, it must listen only on loopback."""

    def __init__(
        self,
        endpoint: Endpoint,
        policy: Source[Guard],
        keys: Source[ClientKeys] | None,
        *,
        max_requests: int,
        max_body_bytes: int,
    ) -> None:
        self._endpoint, self._policy, self._keys = endpoint, policy, keys
        self._max_requests, self._max_body_bytes = max_requests, max_body_bytes
        self.in_flight: set[asyncio.Task[object]] = set()

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        request = Request(scope, receive, send)
        with suppress(ClientLeft):
            try:
                await self._route(request)
            except ClientLeft:
                raise
            except (Exception, asyncio.CancelledError) as error:
                await request.send_error(_as_http_error(error))

    async def _route(self, request: Request) -> None:
        path = request.path.removeprefix("/v1").rstrip("/")
        if path == "/health" and request.method in ("GET", "HEAD"):
            return await request.send_json(self._health())
        identify = self._keys.value.client if self._keys else local_client
        client = identify(request.headers)
        _check_route(request.method, path)
        with self._counted(), continued_trace(request.headers):
            calls = UpstreamCalls(self._endpoint)
            if path == "/models":
                return await _list_models(request, calls)
            body = await request.read_json(self._max_body_bytes)
            return await _complete(request, self._exchange(body, calls, client), calls)

    def _health(self) -> dict[str, str]:
        files = {"policy": self._policy, "keys": self._keys}
        states = {name: "current" if f.is_current else "stale" for name, f in files.items() if f}
        return {"status": "ok", **states}

    @contextmanager
    def _counted(self) -> Iterator[None]:
        if len(self.in_flight) >= self._max_requests:
            message = f"The gateway is at its limit of {self._max_requests} requests at once."
            raise HTTPError(503, "overloaded", message, headers=_RETRY_SOON)
        task = asyncio.current_task()
        assert task
        self.in_flight.add(task)
        try:
            yield
        finally:
            self.in_flight.remove(task)

    def _exchange(self, body: object, calls: UpstreamCalls, client: Client) -> Exchange:
        match body:
            case {"messages": list(messages)} if len(messages) > MAX_MESSAGES:
                raise too_large(f"{MAX_MESSAGES:,} messages")
        guard = self._policy.value
        assert isinstance(guard.connector, GatewayConnector)
        return Exchange(
            guard,
            body,
            calls,
            user_id=client.name,
            context=client,
            model=guard.connector.for_request(body),
        )


def _check_route(method: str, path: str) -> None:
    if (allowed := _METHODS.get(path)) is None:
        raise HTTPError(
            404,
            "unguarded_path",
            "The gateway cannot guard this path, and so does not forward it. It serves "
            "POST /v1/chat/completions and GET /v1/models.",
        )
    if method != allowed:
        message, allow = f"This path takes only {allowed}.", (b"allow", allowed.encode())
        raise HTTPError(405, "method_not_allowed", message, headers=[allow])


async def _list_models(request: Request, calls: UpstreamCalls) -> None:
    with request.cancelled_if_client_leaves():
        models = await calls.list_models()
    await request.send_json(models, headers=calls.headers)


async def _complete(request: Request, exchange: Exchange, calls: UpstreamCalls) -> None:
    if not exchange.streamed:
        with request.cancelled_if_client_leaves():
            completion = await exchange.complete()
        return await request.send_json(completion, headers=calls.headers)
    with request.cancelled_if_client_leaves():
        async with aclosing(exchange.stream()) as chunks:
            # The status waits for the first chunk, so that an upstream's error keeps its own.
            async for chunk in chunks:
                await request.send_chunk(chunk, calls.headers)
    return await request.end_stream()


def _as_http_error(error: BaseException) -> HTTPError:
    match error:
        case HTTPError():
            return error
        case InvalidRequest():
            return HTTPError(400, "invalid_request", str(error), param=error.param)
        case ChatomonConfigError():
            return HTTPError(400, "unguardable_request", str(error))
        case RecursionError():
            return HTTPError(400, "invalid_json", "The JSON is nested too deeply.")
        case InvalidResponse():
            return unreadable_reply("it is no chat completion")
        case asyncio.CancelledError():
            message = "The gateway is shutting down."
            return HTTPError(503, "shutting_down", message, headers=_RETRY_SOON)
    log_failure("A request to the gateway", error)
    return HTTPError(500, "internal_error", "The gateway failed. Its log says where.")
