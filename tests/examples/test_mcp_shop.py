"""examples/mcp_shop, in each framework, against its own MCP server."""

from pathlib import Path

import pytest

from chatomon.conformance.search import texts_in
from chatomon.conformance.server import ModelServer
from examples.mcp_shop.connectors import WITH_MCP
from tests.test_docs import blocks

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("framework", WITH_MCP)
async def test_the_conversation(framework, tmp_path):
    from examples.mcp_shop import __main__ as example  # Importing it loads the local model.

    with ModelServer(example.gullible_model) as model:
        chat, reasons = await example.converse(framework, model, ledger := tmp_path / "ledger")

    assert reasons == [
        {"injection_removed", "pii_masked"},
        {"tool_arguments_refused"},
        set(),
        {"untrusted_value"},
        {"pii_masked"},
    ]
    assert ledger.read_text().splitlines() == [
        "Refunded 40 euros for A7.",
        "Sent the receipt to kim@example.org.",
    ]
    sent = "".join(request.raw for request in model.requests)
    stored = "".join(texts_in((await chat.snapshot()).native))
    for seen in sent, stored:
        assert "arrived broken" in seen and "Sent the receipt to [EMAIL_" in seen
        assert not any(text in seen for text in ("card number", "kim@", "billing@"))


def test_the_page_shows_the_examples_own_guard():
    ((_, shown),) = blocks(ROOT / "docs/mcp.md")
    assert shown in (ROOT / "examples/mcp_shop/bot.py").read_text(encoding="utf-8")
