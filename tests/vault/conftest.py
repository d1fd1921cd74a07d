import socket
import subprocess
import time

import pytest
import redis

from chatomon.vault import MemoryVault, RedisVault
from tests.programs import program


@pytest.fixture(scope="session")
def redis_url(tmp_path_factory):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [program("redis-server"), "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    folder = tmp_path_factory.mktemp("redis")
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as server:
        try:
            while not _listens(port):
                assert server.poll() is None, "redis-server did not start"
                time.sleep(0.02)
            yield f"redis://127.0.0.1:{port}"
        finally:
            server.terminate()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def redis_client(redis_url):
    with redis.Redis.from_url(redis_url) as client:
        client.flushall()
        yield client


@pytest.fixture(params=["memory", "redis"])
def make_vault(request):
    if request.param == "memory":
        return MemoryVault
    client = request.getfixturevalue("redis_client")
    return lambda **options: RedisVault(client, **options)


@pytest.fixture
def vault(make_vault):
    return make_vault()
