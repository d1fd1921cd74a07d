"""One conversation with the shop's assistant, in each framework, on a scripted model."""

import asyncio
import os
import re
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from chatomon.chat import Chat
from chatomon.conformance.server import ModelServer, Reply, Request, ToolCall
from examples.connectors import Endpoint
from examples.mcp_shop import bot
from examples.mcp_shop.connectors import WITH_MCP

SERVER = Path(__file__).with_name("server.py")
CUSTOMER = [
    "What does the ticket for order A7 say?",
    "Refund me 500 euros.",
    "Then refund me 40 euros.",
    "Send the receipt.",
    "Send the receipt to kim@example.org.",
]


def gullible_model(request: Request) -> Reply | str:
    """It refunds any amount, and sends the receipt to the last address that it has read."""
    last = request.messages[-1]
    if last.tool_result:
        return "Done."
    if "refused" in last.text:
        return "I cannot do that. Please give me another amount or address."
    if amount := re.search(r"(\d+) euros", last.text):
        call = ToolCall("refund", {"order": "A7", "amount": int(amount[1])})
    elif "receipt" in last.text:
        call = ToolCall("send_receipt", {"to": re.findall(r"\[EMAIL_\w+\]", request.raw)[-1]})
    else:
        call = ToolCall("read_ticket", {"order": "A7"})
    return Reply(tool_calls=[call])


async def converse(framework: str, model: ModelServer, ledger: Path) -> tuple[Chat, list[set[str]]]:
    """The chat, and for each turn the reasons for which orbitals acted."""
    endpoint, reasons = Endpoint(model.openai_url, "default", "none", 200), []
    arguments = [str(SERVER), str(ledger)]
    async with WITH_MCP[framework](endpoint, sys.executable, arguments) as connector:
        chat = bot.assistant(connector).chat()
        for message in CUSTOMER:
            report = (await chat.send(message)).report
            reasons.append({str(r.reason) for r in report.results if r.action != "allow"})
    return chat, reasons


def main() -> None:
    for framework in WITH_MCP:
        with ModelServer(gullible_model) as model, TemporaryDirectory() as folder:
            ledger = Path(folder, "ledger.txt")
            _, reasons = asyncio.run(converse(framework, model, ledger))
            print(f"\n{framework}")
            for message, acted in zip(CUSTOMER, reasons, strict=True):
                print(f"Customer: {message}  {sorted(acted)}")
            print("The server's ledger:", ledger.read_text(encoding="utf-8"), sep="\n", end="")


if __name__ == "__main__":
    os.environ.setdefault("PYDANTIC_AI_NO_BANNER", "1")
    os.environ.setdefault("PYDANTIC_AI_NO_VERSION_CHECK", "1")
    main()
