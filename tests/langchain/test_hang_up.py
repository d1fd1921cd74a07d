"""A stream that ends early closes its connection, however much the model has sent."""

import gc
import threading
from contextlib import aclosing

import pytest
from langchain_anthropic import ChatAnthropic

from chatomon import BySentence
from chatomon.conformance.harness import Needs
from chatomon.conformance.scenarios.helpers import until
from chatomon.conformance.server import ModelServer, Reply
from chatomon.connectors.langchain import LangChainConnector, hang_up
from tests.harnesses import langchain as harnesses
from tests.langchain.support import REFUSAL, atom, no_walrus, scripted


def guarded(model):
    connector = LangChainConnector.from_agent(model)
    return atom(connector, output_orbitals=[BySentence(no_walrus)]).build()


@pytest.fixture
def server():
    """A new address for each test, since Claude's models share connections across event loops."""
    with ModelServer() as server:
        yield server


@pytest.fixture(autouse=True)
def no_garbage_collection():
    gc.disable()
    yield
    gc.enable()


async def test_a_subclass_of_claudes_model_keeps_its_state_and_hangs_up(server, monkeypatch):
    monkeypatch.setitem(hang_up._SECONDS_TO_REACH_A_WAIT, "ChatAnthropic", 1)  # For a busy machine.

    class Counting(ChatAnthropic):
        calls: int = 0

        def _get_request_payload(self, *args, **kwargs):
            self.calls += 1
            return super()._get_request_payload(*args, **kwargs)

    server.extend(Reply("It left. A walrus. More and more", gate=threading.Event()))
    model = Counting(model="claude-sonnet-5-5", base_url=server.url, api_key="fake")
    chunks = guarded(model).astream("Hi")
    assert "".join([chunk.text async for chunk in chunks]) == f"It left. {REFUSAL}"
    await until(lambda: server.requests[0].ending)
    assert (model.calls, server.requests[0].ending) == (1, "hung_up")


@pytest.mark.parametrize("provider", ["", "Responses", "Anthropic", "Gemini"])
@pytest.mark.parametrize("has_fallback", [False, True], ids=["alone", "with_fallback"])
@pytest.mark.parametrize("words", [3, 1500], ids=["waiting", "writing"])
class TestHangingUp:
    @pytest.fixture
    def model(self, server, provider, has_fallback, words):
        rest = " ".join(f"word{number}" for number in range(words))
        text = f"It left. A walrus took it. So {rest}"
        server.extend(Reply(text, gate=threading.Event()))
        model = getattr(harnesses, f"LangChain{provider}Harness")(server.url).model(Needs())
        model = model.with_fallbacks([scripted()]) if has_fallback else model
        return guarded(model)

    async def assert_hung_up(self, server):
        await until(lambda: server.requests[0].ending)
        assert [request.ending for request in server.requests] == ["hung_up"]

    async def test_after_a_block(self, server, model, sync):
        chunks = list(model.stream("Hi")) if sync else [c async for c in model.astream("Hi")]
        assert "".join(chunk.text for chunk in chunks) == f"It left. {REFUSAL}"
        await self.assert_hung_up(server)

    async def test_after_the_caller_has_left(self, server, model):
        async with aclosing(model.astream("Hi")) as chunks:
            await anext(chunks)
        await self.assert_hung_up(server)
