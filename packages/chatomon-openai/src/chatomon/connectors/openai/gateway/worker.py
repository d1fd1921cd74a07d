"""What one process of the gateway holds, from its start to its shutdown."""

import asyncio

from chatomon.connectors.openai.gateway import tracing
from chatomon.connectors.openai.gateway.app import Gateway
from chatomon.connectors.openai.gateway.clients import ClientKeys
from chatomon.connectors.openai.gateway.http import Message, Receive, Send
from chatomon.connectors.openai.gateway.policy import PolicyLoader
from chatomon.connectors.openai.gateway.reloading import Reloading
from chatomon.connectors.openai.gateway.settings import Settings
from chatomon.connectors.openai.gateway.upstream import Endpoint

_CLEAN_UP_SECONDS = 2


class Worker:
    """The ASGI application that the server runs. Making it loads the files, or raises."""

    def __init__(self, settings: Settings) -> None:
        self._endpoint = endpoint = Endpoint(
            settings.upstream, settings.upstream_key, settings.timeout
        )
        self._keys = Reloading(settings.keys, ClientKeys) if settings.keys else None
        self._policy = Reloading(settings.policy, PolicyLoader(settings, endpoint).load)
        self._gateway = Gateway(
            endpoint,
            self._policy,
            self._keys,
            max_requests=settings.max_requests,
            max_body_bytes=round(settings.max_body_mb * 1e6),
        )

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._live(receive, send)
        else:
            await self._gateway(scope, receive, send)

    async def _live(self, receive: Receive, send: Send) -> None:
        await receive()
        watchers = [asyncio.create_task(f.watch()) for f in (self._policy, self._keys) if f]
        await send({"type": "lifespan.startup.complete"})
        await receive()
        for watcher in watchers:
            watcher.cancel()
        # The server has just cancelled the requests that ran too long. Each still owes a report.
        if cancelled := set(self._gateway.in_flight):
            await asyncio.wait(cancelled, timeout=_CLEAN_UP_SECONDS)
        await self._endpoint.aclose()
        await asyncio.to_thread(tracing.flush)
        await send({"type": "lifespan.shutdown.complete"})
