"""The neutral chat on a PydanticAI agent."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Any

from pydantic_ai import (
    Agent,
    AgentRunResult,
    AgentRunResultEvent,
    DeferredToolRequests,
    DeferredToolResults,
    ToolApproved,
    ToolDenied,
    capture_run_conversation,
)
from pydantic_ai.conversation import Conversation
from pydantic_ai.conversation_store import ConversationStore, InMemoryConversationStore
from pydantic_ai.messages import BinaryContent, ModelRequest, UserPromptPart

from chatomon.chat import Approval, Chat, Finished, Parts
from chatomon.connectors.pydantic_ai import _compat
from chatomon.connectors.pydantic_ai.entry import Options
from chatomon.connectors.pydantic_ai.messages import Content, MessageTranslator
from chatomon.connectors.pydantic_ai.nucleus import text_in
from chatomon.connectors.pydantic_ai.responses import read_tool_call, reply_text, write_message
from chatomon.engine import to_text
from chatomon.schemas import Message


class PydanticAIChat(Chat):
    """Keeps its conversation in a PydanticAI conversation store, in memory."""

    def __init__(
        self, agent: Agent[Any, Any], conversation_id: str | None, history: Sequence[Message] = ()
    ) -> None:
        super().__init__(conversation_id)
        self.agent = agent
        self.store: ConversationStore = InMemoryConversationStore()
        self.opening = [write_message(message) for message in history]
        self._unsaved: Any = None
        """The capture of the last run, until that is saved."""

    async def native_history(self) -> tuple[MessageTranslator, Sequence[Any]]:
        return MessageTranslator(_compat.output_tools(self.agent)), (await self.load()).messages

    async def load(self) -> Conversation:
        conversation = await self.store.load(self.conversation_id)
        if conversation is None:
            conversation = Conversation(
                messages=list(self.opening), conversation_id=self.conversation_id
            )
            await self.store.save(conversation)
        return conversation

    async def run(
        self, messages: Sequence[Parts], approvals: Sequence[Approval], *, streamed: bool
    ) -> AsyncGenerator[str | Finished, None]:
        await self._save()  # A stream that was dropped may not be closed until after this run.
        conversation = await self.load()
        # Limits are on the usage that a conversation carries, and are meant for one turn.
        conversation.usage = type(conversation.usage)()
        new = [_content(parts) for parts in messages]
        prompt = new.pop() if new else None
        conversation.messages += [ModelRequest([UserPromptPart(content)]) for content in new]
        options: Options = {"user_prompt": prompt, "conversation": conversation}
        if approvals:
            decisions = {approval.call.id: _decision(approval) for approval in approvals}
            options["deferred_tool_results"] = DeferredToolResults(approvals=dict(decisions))
        capture, shown = None, ""
        try:
            async with aclosing(self.drive(options, streamed)) as pieces:
                with capture_run_conversation() as capture:
                    self._unsaved = capture
                    piece = await anext(pieces)
                while isinstance(piece, str):
                    shown += piece
                    yield piece
                    piece = await anext(pieces)
                await anext(pieces, None)
        finally:  # What a failed run got done, its tool calls above all, is kept too.
            if capture is self._unsaved:
                await self._save()
        ending = finished(piece)
        if streamed and isinstance(piece.output, str) and not shown.endswith(ending.text):
            yield ending.text  # No event carries the text that an output function returns.
        yield ending

    async def _save(self) -> None:
        capture, self._unsaved = self._unsaved, None
        if capture and capture.conversation:
            await self.store.save(capture.conversation)

    async def drive(
        self, options: Options, streamed: bool
    ) -> AsyncGenerator[str | AgentRunResult[Any], None]:
        """Run the agent. Yield its text if `streamed`, and then its result."""
        if not streamed:
            result = await self.agent.run(**options)
            self.observe(result)
            yield result
            return
        async with self.agent.run_stream_events(**options) as events:
            async for event in events:
                self.observe(event)
                if isinstance(event, AgentRunResultEvent):
                    yield event.result
                elif text := text_in(event):
                    yield text


def finished(result: AgentRunResult[Any]) -> Finished:
    output = result.output
    if isinstance(output, DeferredToolRequests):
        pending = tuple(map(read_tool_call, (*output.approvals, *output.calls)))
        return Finished(reply_text(result.response), pending=pending)
    return Finished(to_text(output), None if isinstance(output, str) else output)


def _content(parts: Parts) -> Content:
    items = [
        p if isinstance(p, str) else BinaryContent(p.data, media_type=p.media_type) for p in parts
    ]
    return items[0] if len(items) == 1 and isinstance(items[0], str) else items


def _decision(approval: Approval) -> ToolApproved | ToolDenied:
    if not approval.approved:
        return ToolDenied(approval.note) if approval.note else ToolDenied()
    return ToolApproved(
        override_args=None if approval.arguments is None else {**approval.arguments}
    )
