"""Serves the studio on loopback."""

import asyncio
import secrets
import socket
import webbrowser
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from chatomon.errors import ChatomonError
from chatomon.studio.target import Target
from chatomon.studio.web import api, demo
from chatomon.studio.web.access import AccessControl
from chatomon.studio.web.studio import Studio

_LOOPBACK = "127.0.0.1"


def serve(target: str | None, *, port: int = 0, open_browser: bool = True, **options: Any) -> None:
    """Run the studio until it is interrupted. Without a target, it holds the demo.

    Args:
        **options: For `Target`.
    """
    studio = Studio(Target(target or demo.TARGET, **options))
    try:
        listener = socket.create_server((_LOOPBACK, port))
    except OSError as error:
        raise ChatomonError(f"Cannot listen on port {port}: {error.strerror}.") from error
    port, token = listener.getsockname()[1], secrets.token_urlsafe(24)
    address = f"http://{_LOOPBACK}:{port}/{token}/"

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        watching = asyncio.create_task(studio.watch())
        print(f"The studio is at {address}\nCtrl-C stops it.", flush=True)
        if open_browser:  # A browser in the terminal would hold up the loop that it waits for.
            asyncio.get_running_loop().run_in_executor(None, webbrowser.open, address)
        yield
        watching.cancel()
        await studio.close()

    routes = [
        *api.routes(studio),
        Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
    ]
    app = Starlette(routes=[Mount(f"/{token}", routes=routes)], lifespan=lifespan)
    config = uvicorn.Config(
        AccessControl(app, token, port), ws="none", log_level="warning", access_log=False
    )
    with listener, suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])
