import socket
import threading
from contextlib import contextmanager

import httpx
import pytest
import uvicorn

from chatomon.conformance.server import ModelServer


@pytest.fixture
def model(monkeypatch):
    """The scripted model, named in the environment as examples/README.md says."""
    with ModelServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.openai_url)
        monkeypatch.setenv("OPENAI_API_KEY", "fake")
        monkeypatch.setenv("MODEL", "scripted")
        yield server
    assert not server.faults
    assert not server.unused


@pytest.fixture
def serve(model):
    """Runs an app under uvicorn on loopback, and gives a client of it."""

    @contextmanager
    def serving(app):
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
        with socket.create_server(("127.0.0.1", 0)) as listener:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
            thread.start()
            try:
                with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
                    yield client
            finally:
                server.should_exit = True
                thread.join()

    return serving
