import pytest

from chatomon.conformance.server import ModelServer
from tests.harnesses import maf
from tests.maf.support import Bench


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server
    assert not server.faults
    assert not any(request.kept for request in server.requests)


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def streamed(request):
    return request.param


@pytest.fixture(params=maf.CLIENTS)
def each(request, server, streamed):
    """Every client, streamed and not."""
    return Bench(server, request.param, streamed)


@pytest.fixture
def bench(server, streamed):
    """For what does not depend on the client."""
    return Bench(server, "chat_completions", streamed)
