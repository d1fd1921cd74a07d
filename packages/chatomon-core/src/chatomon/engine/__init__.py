"""The rules of a turn, for every framework.

An `Engine` holds an atom's compiled chains and starts a `Turn` for each run. A connector takes
that turn through three gates, each a module here, and only translates what goes in and out:

- `entry`, before anything is stored: `admit` says which user messages to replace.
- `model`, round each model call: `respond` or `stream` calls the connector's `Nucleus` until a
  draft is accepted or the turn ends, and gives the one `Reply` that may be shown and stored.
- `tools`, round each tool: `clear_call` before it, `screen_result` after.

Leaving `async with turn:` makes the report. What a verdict leads to is the table in `rules`.
All of it is async, and `chatomon.blocking` drives the same code for sync callers.
"""

from chatomon.engine.engine import Decision, Engine
from chatomon.engine.entry import Change, admit, admit_more, review_texts
from chatomon.engine.model import respond, screen_preamble, screen_reply, stream
from chatomon.engine.nucleus import Aside, Nucleus, Reply, Request
from chatomon.engine.tools import (
    clear_call,
    read_call,
    review_result,
    screen_note,
    screen_result,
    unanswered,
)
from chatomon.engine.turn import Turn

__all__ = [
    "Aside",
    "Change",
    "Decision",
    "Engine",
    "Nucleus",
    "Reply",
    "Request",
    "Turn",
    "admit",
    "admit_more",
    "clear_call",
    "read_call",
    "respond",
    "review_result",
    "review_texts",
    "screen_note",
    "screen_preamble",
    "screen_reply",
    "screen_result",
    "stream",
    "unanswered",
]
