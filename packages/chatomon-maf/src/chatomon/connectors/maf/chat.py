"""The neutral chat on a Microsoft Agent Framework agent."""

from collections.abc import AsyncGenerator, Sequence
from copy import deepcopy
from typing import Any

import agent_framework as maf
from agent_framework import AgentSession, Content

from chatomon import ChatomonConfigError
from chatomon.chat import Approval, Chat, Finished, Parts
from chatomon.connectors.maf.entry import history_provider, stored_messages
from chatomon.connectors.maf.messages import TRANSLATOR, read_tool_call, write_message
from chatomon.engine import Translator
from chatomon.schemas import Message


class MAFChat(Chat):
    def __init__(self, agent: Any, conversation_id: str | None, history: Sequence[Message]) -> None:
        super().__init__(conversation_id)
        self.agent = agent
        self.session = AgentSession(session_id=self.conversation_id)
        self.opening = [write_message(message) for message in history]
        self._requests: dict[str, Content] = {}

    async def native_history(self) -> tuple[Translator[Any], Sequence[Any]]:
        await self._save_history()
        stored = await stored_messages(self.agent, self.session)
        return TRANSLATOR, deepcopy(stored)  # Compaction marks them in place.

    async def run(
        self, messages: Sequence[Parts], approvals: Sequence[Approval], *, streamed: bool
    ) -> AsyncGenerator[str | Finished, None]:
        await self._save_history()
        given = [*map(self._decision, approvals), *map(_message, messages)]
        if streamed:
            async with self.agent.run(given, session=self.session, stream=True) as updates:
                async for update in updates:
                    self.observe(update)
                    yield update.text
                response = await updates.get_final_response()
        else:
            response = await self.agent.run(given, session=self.session)
        self.observe(response)
        requests = response.user_input_requests
        pending = tuple(read_tool_call(r.function_call or r) for r in requests)
        self._requests.update(zip((call.id for call in pending), requests, strict=True))
        replies = [m.text for m in response.messages if m.role == "assistant"]
        yield Finished(replies[-1] if replies else "", None if pending else response.value, pending)

    async def _save_history(self) -> None:
        if self.opening:
            provider = history_provider(self.agent)
            state = self.session.state.setdefault(provider.source_id, {})
            await provider.save_messages(self.conversation_id, self.opening, state=state)
            self.opening = []

    def _decision(self, approval: Approval) -> maf.Message:
        request = self._requests.get(approval.call.id)
        if request is None:
            raise ChatomonConfigError("No call of this chat is waiting for that approval.")
        if approval.arguments is not None:
            raise ChatomonConfigError(
                "In Microsoft Agent Framework an approval cannot change a call's arguments. "
                "Deny the call with a note instead."
            )
        decision = request.to_function_approval_response(approval.approved)
        return maf.Message("user", [decision, approval.note] if approval.note else [decision])


def _message(parts: Parts) -> maf.Message:
    return maf.Message(
        "user",
        [p if isinstance(p, str) else Content.from_data(p.data, p.media_type) for p in parts],
    )
