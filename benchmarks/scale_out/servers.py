"""Throwaway PostgreSQL and Redis servers on loopback, from Debian's packages.

`python -m benchmarks.scale_out.servers` prints their URLs, and keeps them up until Ctrl-C.
"""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

STARTUP_SECONDS = 120


@dataclass(frozen=True)
class Postgres:
    url: str
    data: Path

    def dump(self) -> str:
        return subprocess.check_output([program("pg_dump"), self.url], text=True)


def program(name: str) -> str:
    """Debian keeps PostgreSQL's programs off the PATH."""
    installed = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    if found := installed[-1] if installed else shutil.which(name):
        return str(found)
    raise FileNotFoundError(f"{name} is missing: apt-get install postgresql redis-server")


@contextmanager
def postgres() -> Iterator[Postgres]:
    port, password = _free_port(), secrets.token_hex(16)
    with tempfile.TemporaryDirectory(prefix="chatomon-postgres-") as folder:
        options: dict[str, Any] = {"cwd": folder}
        Path(folder, "password").write_text(password)
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            options |= {"user": "nobody", "group": "nogroup", "extra_groups": []}
            for path in (folder, Path(folder, "password")):
                shutil.chown(path, "nobody")
        setup = "-D data -U chatomon -A scram-sha-256 --pwfile password -E UTF8 --no-locale -N"
        subprocess.check_output([program("initdb"), *setup.split()], **options)
        command = [program("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        url = f"postgresql://chatomon:{password}@127.0.0.1:{port}/postgres"
        with _serving(command, [program("pg_isready"), "-d", url], **options):
            yield Postgres(url, Path(folder, "data"))


@contextmanager
def redis() -> Iterator[str]:
    port, password = _free_port(), secrets.token_hex(16)
    with tempfile.TemporaryDirectory(prefix="chatomon-redis-") as folder:
        settings = f'bind 127.0.0.1\nport {port}\nsave ""\nrequirepass {password}\n'
        Path(folder, "redis.conf").write_text(settings)
        url = f"redis://default:{password}@127.0.0.1:{port}"
        ping = [program("redis-cli"), "-u", url, "ping"]
        with _serving([program("redis-server"), "redis.conf"], ping, cwd=folder):
            yield url


@contextmanager
def _serving(command: list[str], probe: list[str], **options: Any) -> Iterator[None]:
    log, deadline = Path(options["cwd"], "log"), time.monotonic() + STARTUP_SECONDS
    with (
        log.open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=output, **options) as server,
    ):
        try:
            while subprocess.run(probe, capture_output=True).returncode:
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()}")
                time.sleep(0.1)
            yield
        finally:
            server.send_signal(signal.SIGINT)  # On SIGTERM, PostgreSQL waits for its clients.


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), postgres() as database, redis() as redis_url:
        print(f"DATABASE_URL={database.url}\nREDIS_URL={redis_url}", flush=True)
        signal.pause()
