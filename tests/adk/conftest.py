import pytest

from chatomon.conformance.server import ModelServer
from tests.adk.support import Rig


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server
    assert not server.faults
    assert not server.unused


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def rig(request, server):
    return Rig(server, streamed=request.param)
