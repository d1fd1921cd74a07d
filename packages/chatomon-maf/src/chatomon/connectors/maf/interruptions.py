"""Approved calls whose run was cancelled while the tool ran.

The framework stores a decision only when its run ends. After a cancellation, it takes the call for
one that still awaits approval, and hides the call from the model, though the tool may have acted.
"""

from collections.abc import Sequence

from agent_framework import AgentSession, Message

from chatomon.connectors.maf import messages

_KEY = "chatomon_interrupted_calls"


def note_interrupted(session: AgentSession | None, call_ids: Sequence[str]) -> None:
    if session and call_ids:
        session.state.setdefault(_KEY, []).extend(call_ids)


def missing_results(session: AgentSession | None, stored: Sequence[Message]) -> list[Message]:
    """For the noted calls, results that say "outcome unknown", until the history holds those."""
    if not (session and (noted := session.state.pop(_KEY, None))):
        return []
    open_calls = messages.TRANSLATOR.open_calls(stored).values()
    notices = [notice for each in open_calls for notice in each if notice.call_id in noted]
    note_interrupted(session, [notice.call_id for notice in notices])
    return [messages.write_notices(notices)] if notices else []
