import pytest

from chatomon.conformance.server import ModelServer
from tests.pydantic_ai.helpers import Bot


@pytest.fixture
def bot():
    with ModelServer() as server:
        yield Bot(server)
    assert not server.faults
