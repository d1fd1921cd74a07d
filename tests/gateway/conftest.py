from contextlib import AsyncExitStack

import httpx
import pytest

from chatomon.audit import read_reports
from chatomon.connectors.openai.gateway import reloading
from chatomon.connectors.openai.gateway.worker import Worker
from tests.gateway.support import RawUpstream, serving, settings_in


@pytest.fixture
async def upstream():
    async with RawUpstream().running() as running:
        yield running


@pytest.fixture
async def start(upstream, tmp_path, monkeypatch):
    """Starts a gateway in front of `upstream`, and returns an HTTP client for it."""
    monkeypatch.setattr(reloading, "POLL_SECONDS", 0.02)
    async with AsyncExitStack() as stack:

        async def start(**options):
            settings = settings_in(tmp_path, **{"upstream": upstream.url, **options})
            url = await stack.enter_async_context(serving(Worker(settings)))
            client = httpx.AsyncClient(base_url=url, timeout=20, verify=False, trust_env=False)
            return await stack.enter_async_context(client)

        yield start


@pytest.fixture
def reports(tmp_path):
    return lambda: list(read_reports(tmp_path / "turns.jsonl"))
