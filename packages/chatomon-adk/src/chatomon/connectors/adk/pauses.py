"""Calls that wait for the client: for a confirmation, for credentials, or for a late result.

A resume would know nothing of a turn's ending. So when a sibling's result ends the turn, the
calls that were about to wait get a notice instead, and the model gate gives the reply.
"""

from collections import defaultdict
from typing import Any

from google.adk.agents import Context
from google.adk.events import Event, EventActions
from google.adk.tools.base_tool import BaseTool
from google.genai import types

from chatomon.connectors.adk import messages
from chatomon.engine import Turn, wording


class Pauses:
    """The calls of one run that are to wait, but whose step ADK has yet to make an event of."""

    def __init__(self, turn: Turn) -> None:
        self.turn = turn
        self._by_agent: dict[str, list[tuple[EventActions, types.Part]]] = defaultdict(list)

    def note_call(self, tool: BaseTool, context: Context, result: Any) -> None:
        """Call this as each tool returns: ADK makes its requests once the last one has."""
        waiting, actions = self._by_agent[context.agent_name], context.actions
        asks = actions.requested_tool_confirmations or actions.requested_auth_configs
        if asks or (tool.is_long_running and not result):
            text = wording.NOT_RUN if asks else wording.INTERRUPTED
            waiting.append((actions, messages.notice(text, tool.name, context.function_call_id)))
        if self.turn.ending:
            for actions, _ in waiting:
                actions.requested_tool_confirmations, actions.requested_auth_configs = {}, {}

    def settle(self, results: Event) -> None:
        """Give the notices to the event of a step's results, if the turn has ended."""
        notices = [notice for _, notice in self._by_agent.pop(results.author, ())]
        actions = results.actions
        if not self.turn.ending or actions.requested_tool_confirmations or not results.content:
            return
        actions.skip_summarization = None
        ids = {notice.function_response.id for notice in notices if notice.function_response}
        results.content.parts = [
            part
            for part in messages.parts_of(results)
            if not (part.function_response and part.function_response.id in ids)
        ] + notices
