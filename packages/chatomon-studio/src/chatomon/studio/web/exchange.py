"""What each model call of a turn was sent, and what the framework stored, as JSON for the page."""

from collections.abc import Iterable, Sequence
from typing import Any

from chatomon import _payload
from chatomon.engine import Instruction, Item, ToolOutput
from chatomon.engine.transcript import is_from_user
from chatomon.schemas import Message, ToolCall
from chatomon.studio.web.conversation import ConversationTurn
from chatomon.studio.web.recorder import SentRequest

Json = dict[str, Any]


def sent(request: SentRequest) -> Json:
    """A model call's system text, the earlier turns that it held, and the rest."""
    items = request.prepared or ()
    start = next((n for n, item in enumerate(items) if not isinstance(item, Instruction)), 0)
    earlier, rest = _split(items[start:])
    added = [{**entry, "unstored": True} for entry in _entries(request.request.messages)]
    return {
        "is_known": request.prepared is not None,
        "instructions": _entries(items[:start]),
        "earlier": _entries(earlier),
        "messages": [*_entries(rest), *added],
        "tools_off": not request.request.tools,
    }


def stored(turn: ConversationTurn) -> Json:
    """The store as it was after the turn."""
    before, after = _entries(turn.before.items), _entries(turn.after.items)
    keeps_earlier = after[: len(before)] == before
    earlier, rest = map(_entries, _split(turn.after.items))
    if keeps_earlier:
        earlier, rest = before, after[len(before) :]
    return {
        "earlier": earlier,
        "messages": rest,
        "held": len(before),
        "rewritten": not keeps_earlier,
    }


def _split(items: Sequence[Item]) -> tuple[Sequence[Item], Sequence[Item]]:
    """The items before the user's last message, and those from that message on."""
    last = max((n for n, item in enumerate(items) if is_from_user(item)), default=0)
    return items[:last], items[last:]


def _entries(items: Iterable[Item]) -> list[Json]:
    """An empty system text is never sent, and a response that only calls tools has no text."""
    entries = map(_entry, items)
    return [e for e in entries if e["content"] or e["role"] not in ("instructions", "assistant")]


def _entry(item: Item) -> Json:
    match item:
        case Message():
            return {"role": item.role, "content": item.content}
        case ToolCall():
            return {"role": "tool call", "content": f"{item.name} {item.arguments_json}"}
        case ToolOutput():
            role = "tool note" if item.is_note else "tool result"
            return {"role": role, "content": _payload.to_text(item.value)}
        case Instruction():
            return {"role": "instructions", "content": item.text}
