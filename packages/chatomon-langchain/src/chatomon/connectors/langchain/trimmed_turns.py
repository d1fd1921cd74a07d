"""Counts the turns that a node removes from a thread, so that a turn limit still holds."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage

from chatomon.connectors.langchain.messages import role_of

_KEY = "chatomon_trimmed_turns"
_STAND_IN = HumanMessage("[An earlier message, no longer stored]")
_MAX_STAND_INS = 100_000


def with_count(stored: list[Any], update: list[Any]) -> list[BaseMessage]:
    """A node's update. If it removes turns, the first message left notes how many."""
    if not any(getattr(message, "type", None) == "remove" for message in update):
        return update
    from langgraph.graph import add_messages

    left: Any = add_messages(stored, update)
    lost = _turns_in(stored) - _turns_in(left)
    if lost <= 0 or not left:
        return update
    metadata = {**left[0].response_metadata, _KEY: _count(left[:1]) + lost}
    first = left[0].model_copy(update={"response_metadata": metadata})
    if any(message is left[0] for message in update):
        return [first if message is left[0] else message for message in update]
    return [*update, first]


def with_stand_ins(stored: Sequence[BaseMessage]) -> list[BaseMessage]:
    """The stored messages, after one user message for each turn that was removed."""
    return [_STAND_IN] * _count(stored) + list(stored)


def _turns_in(messages: Sequence[BaseMessage]) -> int:
    return _count(messages) + sum(role_of(message) == "user" for message in messages)


def _count(messages: Sequence[BaseMessage]) -> int:
    counts = [m.response_metadata[_KEY] for m in messages if _KEY in m.response_metadata]
    return min(sum(n for n in counts if isinstance(n, int) and n > 0), _MAX_STAND_INS)
