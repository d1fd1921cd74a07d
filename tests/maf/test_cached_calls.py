import agent_framework as maf
import pytest

from chatomon.conformance.server import ModelServer
from tests.maf.support import Bench, no_walrus


def look() -> str:
    """Look."""
    return "fine"


@pytest.mark.parametrize("streamed", [False, True])
async def test_text_beside_a_call_from_a_cache_is_checked(streamed):
    call = maf.Content.from_function_call("c1", "look", arguments="{}")
    cached = [[maf.Content.from_text("a walrus"), call]]

    async def updates(contents):
        yield maf.ChatResponseUpdate(contents=contents, role="assistant")

    @maf.chat_middleware
    async def cache(context, call_next):
        if not cached:
            await call_next()
        elif context.stream:
            finalizer = maf.ChatResponse.from_updates
            context.result = maf.ResponseStream(updates(cached.pop()), finalizer=finalizer)
        else:
            context.result = maf.ChatResponse(messages=maf.Message("assistant", cached.pop()))

    with ModelServer(["Done."]) as server:
        bench = Bench(server, "chat", streamed)
        connector = bench.connector(tools=[look], middleware=[cache])
        response = await bench.run(bench.build(connector, output_orbitals=[no_walrus]), "Hi")
    assert response.text == "Done."
    assert "walrus" not in repr(bench.stored)
