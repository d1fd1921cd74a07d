"""`reveal` gives real values to the tools of an MCP server, in every framework."""

import re
import sys

import pytest

from chatomon import Atom
from chatomon.conformance.scenarios.helpers import EMAIL, calls, results
from chatomon.conformance.search import texts_in
from chatomon.conformance.server import ModelServer, ToolCall
from chatomon.orbitals import PIIOrbital
from chatomon.vault import MemoryVault
from examples.connectors import Endpoint
from examples.mcp_shop.connectors import WITH_MCP

COMMAND, ARGS = sys.executable, ["-m", "chatomon.conformance.mcp_server"]
FORMS = ["text", "structured", "resource", "app", "error"]


def model(request):
    """Calls the tool that the user names, with a longer address made from the placeholder."""
    if results(request):
        return "Done."
    tool, placeholder = request.messages[-1].text.split()
    return calls(ToolCall(tool, {"text": f"anna.{placeholder}"}))


@pytest.mark.parametrize("framework", WITH_MCP)
async def test_the_server_gets_the_real_value_and_nothing_else_does(framework):
    vault = MemoryVault()
    pii = PIIOrbital(vault=vault, reveal={form: ["text"] for form in FORMS})
    with ModelServer(model) as server:
        endpoint = Endpoint(server.openai_url, "scripted", "fake", 200)
        async with WITH_MCP[framework](endpoint, COMMAND, ARGS) as connector:
            atom = Atom(name="shop", connector=connector, input_orbitals=[pii])
            for form in FORMS:
                chat, shown = atom.chat(), []
                chat.on_event = lambda event, shown=shown: shown.extend(texts_in(event))
                assert (await chat.send(f"{form} {EMAIL}")).text == "Done."
                assert EMAIL not in "".join([*shown, *(sent.raw for sent in server.requests)]), form
                if form != "error":  # Some frameworks tell the model only that the tool failed.
                    # Only the real value, echoed, makes the whole address one new value.
                    echoed = re.search(r"\[EMAIL_\w+\]", results(server.requests[-1])[0])[0]
                    assert await vault.restore(echoed, chat.conversation_id) == f"anna.{EMAIL}"
