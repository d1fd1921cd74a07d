"""The gate before storage."""

from collections.abc import Sequence
from copy import copy
from functools import partial
from typing import Any

from agent_framework import (
    AgentContext,
    AgentSession,
    Content,
    HistoryProvider,
    InMemoryHistoryProvider,
    Message,
)

from chatomon import engine
from chatomon.connectors.maf import messages
from chatomon.connectors.maf.tools import ToolGate
from chatomon.engine import Turn
from chatomon.schemas import History, ToolResult

_IN_MEMORY = InMemoryHistoryProvider()


async def admit(turn: Turn, tools: ToolGate, context: AgentContext) -> list[Message]:
    """The run's messages as they may be read and stored. The caller's own stay as they are."""
    agent, session = context.agent, context.session
    stored = await stored_messages(agent, session) if session else []
    split = _after_last_reply(context.messages)
    earlier = await _screen_answers(tools, (), context.messages[:split], old=True)
    given = earlier + await _screen_answers(tools, stored, context.messages[split:])
    said, old = list(map(messages.read_message, given)), len(earlier)
    steps: list[ToolResult] = []
    if not any(map(messages.is_users, given[old:])):
        steps, waiting = messages.read_steps([*stored, *given])
        tools.calls.update(waiting)
        tools.readable.update((step.call.id, step.content) for step in steps)
    history = History(partial(messages.read_messages, stored))
    changes = await engine.admit(
        turn, stored=history, passed=said[:old], new=said[old:], steps=steps
    )
    for position, change in changes.items():
        given[position] = messages.changed(given[position], change)
    for position in range(old, len(given)):
        if said[position] and given[position].message_id is None:
            # A history provider drops a turn that it takes for a repeat of the last.
            given[position] = messages.copied(given[position])
            given[position].message_id = f"{turn.id}-{position}"
    return given[old:] if turn.history_unchecked else given  # A session stores all it is given.


async def _screen_answers(
    tools: ToolGate, stored: Sequence[Message], given: Sequence[Message], old: bool = False
) -> list[Message]:
    """Screen the tool results and notes that a caller sends, and set other words apart.

    Words are a note only beside the answer to a call that the stored history has open.
    """
    if not messages.has_steps(given):
        return list(given)
    _, waiting = messages.read_steps(stored)
    tools.calls.update(waiting)
    screened = []
    for message in given:
        message = messages.holding(message, map(copy, message.contents))
        for call in map(messages.read_call, filter(messages.is_call, message.contents)):
            tools.calls[call.id] = call
        await tools.sweep(message.contents, old)
        answered = [waiting[i] for i in map(messages.answered_id, message.contents) if i in waiting]
        if not answered:
            screened += messages.steps_apart(message)
            continue
        for position, content in enumerate(message.contents):
            if content.text:
                note = await engine.screen_note(tools.turn, answered[0], content.text)
                message.contents[position] = Content.from_text(note)
        screened.append(message)
    return screened


def history_provider(agent: Any) -> HistoryProvider:
    """The provider that the agent loads from, or the one that it will add to itself."""
    loading = (p for p in agent.context_providers if isinstance(p, HistoryProvider))
    return next((provider for provider in loading if provider.load_messages), _IN_MEMORY)


async def stored_messages(agent: Any, session: AgentSession) -> list[Message]:
    """The whole conversation, with what compaction has hidden from the model."""
    provider: Any = history_provider(agent)
    if getattr(provider, "skip_excluded", False):
        provider = copy(provider)
        provider.skip_excluded = False
    state = session.state.setdefault(provider.source_id, {})
    return list(await provider.get_messages(session.session_id, state=state))


def _after_last_reply(given: Sequence[Message]) -> int:
    return next((n for n in range(len(given), 0, -1) if given[n - 1].role == "assistant"), 0)
