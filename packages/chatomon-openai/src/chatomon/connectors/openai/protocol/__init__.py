"""Translates the Chat Completions protocol, as plain JSON, to the gates of the engine.

The guarded client and the gateway both use this package, which imports no HTTP client. Each
request is one run: an `Exchange`. The caller owns the history and runs the tools, so all of a
request's messages are checked, and a reply with tool calls ends the run as `paused`.

| Module | Job |
|---|---|
| `exchange` | Takes one request through the gates. |
| `request`, `messages` | Validate the caller's JSON, and read it into neutral items. |
| `model` | Makes each model call, through the `Upstream` of the client or the gateway. |
| `caller_steps` | Checks a call that the caller is about to run, or a result that it will show. |
| `completions`, `chunks` | Read the provider's JSON into a draft, and write the checked reply. |
"""

from chatomon.connectors.openai.protocol.exchange import Exchange
from chatomon.connectors.openai.protocol.fields import (
    EDITS_KEY,
    InvalidRequest,
    InvalidResponse,
    Json,
)
from chatomon.connectors.openai.protocol.model import Upstream, ask

__all__ = ["EDITS_KEY", "Exchange", "InvalidRequest", "InvalidResponse", "Json", "Upstream", "ask"]
