"""Listens on the gateway's address, and runs its workers under uvicorn."""

import gc
import logging
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from ipaddress import ip_address
from typing import Any

import uvicorn
from uvicorn.supervisors import Multiprocess

from chatomon.connectors.openai.gateway.settings import Settings
from chatomon.connectors.openai.gateway.worker import Worker
from chatomon.errors import ChatomonConfigError, ChatomonError

logger = logging.getLogger("chatomon.gateway")

_BACKLOG = 2048
_KEEP_ALIVE_SECONDS = 75  # Longer than a load balancer's usual 60, so that the balancer closes.
_WORKER_SILENCE_SECONDS = 15  # A worker is then killed. On a busy machine, its start takes over 5.
_RETRY_SECONDS = 2
_OBJECTS_BEFORE_COLLECTION = 20_000
"""At Python's default, one long history sets off several collections, which find nothing."""


def serve(settings: Settings, on_listening: Callable[[str], object]) -> None:
    """Run the gateway until SIGINT or SIGTERM. `on_listening` is given its base URL."""
    family, address = _address(settings)
    gc.set_threshold(_OBJECTS_BEFORE_COLLECTION)
    worker = Worker(settings)  # With several workers too, a bad file is refused here and now.
    logs = _logging(settings.log_turns)
    _allow_many_sockets()
    with _listen(family, address) as listener, suppress(KeyboardInterrupt):
        # uvicorn raises the signal again after its shutdown, which would skip the exit handlers.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        host, port = listener.getsockname()[:2]
        on_listening(f"http://{f'[{host}]' if ':' in host else host}:{port}/v1")
        if settings.workers == 1:
            uvicorn.Server(uvicorn_config(lambda: worker, settings, logs)).run([listener])
        else:
            config = uvicorn_config(partial(_start_worker, settings), settings, logs)
            Multiprocess(config, [listener]).run()


def _address(settings: Settings) -> tuple[socket.AddressFamily, Any]:
    try:
        found = socket.getaddrinfo(settings.host, settings.port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise ChatomonConfigError(f"--host {settings.host!r} is no address.") from None
    family, *_, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    if not settings.keys and not ip_address(address[0]).is_loopback:
        raise ChatomonConfigError(
            f"On {settings.host}, anyone who can reach this machine could spend the upstream's "
            "key. Give each client a key with --keys, or listen on 127.0.0.1."
        )
    return family, address


def _listen(family: socket.AddressFamily, address: Any) -> socket.socket:
    try:
        listener = socket.create_server(address, family=family, backlog=_BACKLOG)
    except OSError as error:
        raise ChatomonError(f"Cannot listen on port {address[1]}: {error.strerror}.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Connections inherit it.
    return listener


def _allow_many_sockets() -> None:
    """A request needs two sockets, and the usual limit of a process is 1,024 files."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        most = 65_536 if hard == resource.RLIM_INFINITY else hard
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, most), hard))


def _start_worker(settings: Settings) -> Worker:
    """Runs in a new process. One that replaces a dead worker may find a file broken, and waits."""
    gc.set_threshold(_OBJECTS_BEFORE_COLLECTION)
    handler = signal.signal(signal.SIGTERM, signal.SIG_DFL)  # uvicorn's would not end the wait.
    try:
        while True:
            try:
                return Worker(settings)
            except (ChatomonError, OSError) as error:
                logger.error("A new worker cannot start, and will try again: %s", error)
                time.sleep(_RETRY_SECONDS)
    finally:
        signal.signal(signal.SIGTERM, handler)


def uvicorn_config(
    make_worker: Callable[[], Worker], settings: Settings, logs: dict[str, Any] | None
) -> uvicorn.Config:
    return uvicorn.Config(
        make_worker,
        factory=True,
        workers=settings.workers,
        interface="asgi3",
        lifespan="on",
        # httptools takes headers of any size, and drops the body of a request that offers HTTP/2.
        # h11 adds a seventh to the gateway's time.
        http="zttp",
        ws="none",
        backlog=_BACKLOG,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=settings.shutdown_timeout,
        timeout_worker_healthcheck=_WORKER_SILENCE_SECONDS,
        proxy_headers=False,
        server_header=False,
        access_log=False,  # A refused path or query can hold a user's words.
        log_config=logs,
    )


def _logging(log_turns: bool) -> dict[str, Any]:
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"line": {"format": "%(asctime)s %(process)d %(levelname)s %(message)s"}},
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "line"}},
        "loggers": {
            # Its warnings are about single requests, such as each one from Java's HTTP client.
            "uvicorn": {"handlers": ["stderr"], "level": "ERROR"},
            "chatomon": {"handlers": ["stderr"], "level": "INFO" if log_turns else "WARNING"},
            "chatomon.gateway": {"level": "INFO"},
        },
    }
