import openai
import pytest

from chatomon.conformance.server import ModelServer


@pytest.fixture(scope="session")
def shared_server():
    with ModelServer() as server:
        yield server


@pytest.fixture
def server(shared_server):
    shared_server.reset()
    yield shared_server
    assert not shared_server.faults


@pytest.fixture(scope="session")
def bare(shared_server):
    http = openai.DefaultHttpxClient(verify=False)  # Loopback needs no certificates.
    options = {"api_key": "fake", "max_retries": 0, "http_client": http}
    with openai.OpenAI(base_url=shared_server.openai_url, **options) as client:
        yield client
