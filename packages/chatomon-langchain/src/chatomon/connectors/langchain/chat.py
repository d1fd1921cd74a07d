"""The neutral chat, on a graph and on a guarded chat model."""

from base64 import b64encode
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Any, cast

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.constants import START
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command, StateSnapshot, StateUpdate

from chatomon import ChatomonConfigError
from chatomon.chat import Approval, Chat, Finished, Parts
from chatomon.connectors.langchain.agent import TYPED_OUTPUT
from chatomon.connectors.langchain.callbacks import InputHolder
from chatomon.connectors.langchain.checkpoints import messages_of
from chatomon.connectors.langchain.ending import REFUSAL_NODE
from chatomon.connectors.langchain.graph import GuardedGraph
from chatomon.connectors.langchain.messages import TRANSLATOR, text_of, to_native, waiting_calls
from chatomon.connectors.langchain.nodes import Graph
from chatomon.connectors.langchain.resume import calls_under_review
from chatomon.connectors.langchain.run_state import StateKeys
from chatomon.connectors.langchain.state_updates import messages_in
from chatomon.engine import Translator, to_text
from chatomon.schemas import Message, ToolCall


class GraphChat(Chat):
    """A thread of the agent's checkpointer. An agent without one is given one in memory."""

    last_state: StateSnapshot | None = None
    """The state after the last run."""

    def __init__(
        self, agent: Graph, conversation_id: str | None, history: Sequence[Message]
    ) -> None:
        super().__init__(conversation_id)
        self.agent = agent if agent.checkpointer else agent.copy({"checkpointer": InMemorySaver()})
        self.config: RunnableConfig = {"configurable": {"thread_id": self.conversation_id}}
        self.keys = agent.setup.keys if isinstance(agent, GuardedGraph) else StateKeys()
        self.opening = to_native(history)

    async def native_history(self) -> tuple[Translator[Any], Sequence[Any]]:
        return TRANSLATOR, messages_in((await self.state()).values, self.keys)

    async def state(self) -> StateSnapshot:
        if self.opening:  # This history is trusted, so it skips the entry gate.
            node = REFUSAL_NODE if REFUSAL_NODE in self.agent.nodes else START
            seed, self.opening = StateUpdate({self.keys.messages: self.opening}, node), []
            await CompiledStateGraph.abulk_update_state(self.agent, self.config, [[seed]])
        return await self.agent.aget_state(self.config, subgraphs=True)

    async def run(
        self, messages: Sequence[Parts], approvals: Sequence[Approval], *, streamed: bool
    ) -> AsyncGenerator[str | Finished, None]:
        keys, given = self.keys, [user_message(parts) for parts in messages]
        update: Any = {keys.messages: given}
        if keys.input:
            update = {keys.input: "\n".join(map(text_of, given))}
        elif keys.replaces_messages:
            update = {keys.messages: [*(await self.native_history())[1], *given]}
        input: Any = update
        if approvals:
            state = await self.state()
            resume = _resume(state, waiting_calls(messages_of(state, keys)), approvals)
            input = Command(resume=resume, update=update if messages else None)
        elif self.opening:
            await self.state()
        shown = False
        async with aclosing(self.execute(input, streamed)) as texts:
            async for text in texts:
                shown = shown or bool(text)
                yield text
        self.last_state = state = await self.state()
        stored = messages_of(state, keys)
        finished = _finished(state, stored, keys.reply or TYPED_OUTPUT)
        from_a_tool = stored and isinstance(stored[-1], ToolMessage)
        if streamed and finished.output is None and not state.next and (from_a_tool or not shown):
            yield finished.text
        yield finished

    async def execute(self, input: Any, streamed: bool) -> AsyncGenerator[str, None]:
        """Run the graph, and yield the text that it streams."""
        if not streamed:
            self.observe(await self.agent.ainvoke(input, self.config))
            return
        events: Any = self.agent.astream(input, self.config, stream_mode="messages")
        async with aclosing(events):
            async for event in events:
                self.observe(event)
                if isinstance(event[0], AIMessage) and (text := text_of(event[0])):
                    yield text


def _finished(state: StateSnapshot, stored: list[BaseMessage], reply_key: str) -> Finished:
    last, output = stored[-1] if stored else None, state.values.get(reply_key)
    if state.next:
        waiting = waiting_calls(stored)
        asked = [c for each in state.interrupts for c in calls_under_review(each.value, waiting)]
        text = text_of(last) if isinstance(last, AIMessage) else ""
        return Finished(text, pending=tuple(asked or waiting))
    if output is not None:
        return Finished(to_text(output), None if isinstance(output, str) else output)
    return Finished(text_of(last) if isinstance(last, AIMessage | ToolMessage) else "")


def _resume(
    state: StateSnapshot, waiting: list[ToolCall], approvals: Sequence[Approval]
) -> dict[str, Any] | None:
    """A tool's own `interrupt()` is answered with a decision too, in the middleware's form."""
    decisions = {approval.call.id: _decision(approval) for approval in approvals}
    answers = {}
    unasked = iter(decisions.values())
    for interrupt in state.interrupts:
        calls = calls_under_review(interrupt.value, waiting)
        if missing := [call.name for call in calls if call.id not in decisions]:
            raise ChatomonConfigError(f"The call to {missing[0]} needs an Approval too.")
        if calls and "action_requests" in interrupt.value:
            answers[interrupt.id] = {"decisions": [decisions[call.id] for call in calls]}
        elif answer := decisions[calls[0].id] if calls else next(unasked, None):
            answers[interrupt.id] = answer
    if not answers:
        raise ChatomonConfigError("No call is waiting for an approval.")
    return answers


def _decision(approval: Approval) -> dict[str, Any]:
    if not approval.approved:
        return {"type": "reject", "message": approval.note}
    if approval.arguments is None:
        return {"type": "approve"}
    edited = {"name": approval.call.name, "args": dict(approval.arguments)}
    return {"type": "edit", "edited_action": edited}


class ModelChat(Chat):
    """A model stores nothing, so the chat keeps what the model has admitted."""

    def __init__(
        self, model: BaseChatModel, conversation_id: str | None, history: Sequence[Message]
    ) -> None:
        super().__init__(conversation_id)
        self.model, self.messages = model, to_native(history)

    async def history(self) -> list[Message]:
        return TRANSLATOR.conversation(self.messages)

    async def run(
        self, messages: Sequence[Parts], approvals: Sequence[Approval], *, streamed: bool
    ) -> AsyncGenerator[str | Finished, None]:
        if approvals:
            raise ChatomonConfigError("A chat model runs no tools, so it takes no approvals.")
        given: Any = InputHolder([*self.messages, *map(user_message, messages)])
        config: RunnableConfig = {"configurable": {"thread_id": self.conversation_id}}
        if streamed:
            texts = []
            chunks = self.model.astream(given, config)
            async with aclosing(cast(AsyncGenerator[AIMessage], chunks)):
                async for chunk in chunks:
                    self.observe(chunk)
                    texts.append(text_of(chunk))
                    yield texts[-1]
            reply = AIMessage("".join(texts))
        else:
            self.observe(reply := await self.model.ainvoke(given, config))
        self.messages += [*given.value[len(self.messages) :], reply]
        yield Finished(text_of(reply))


def user_message(parts: Parts) -> HumanMessage:
    if len(parts) == 1 and isinstance(parts[0], str):
        return HumanMessage(parts[0])
    return HumanMessage([_block(part) for part in parts])


def _block(part: Any) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    family = part.media_type.partition("/")[0]
    return {
        "type": family if family in ("image", "audio", "video") else "file",
        "base64": b64encode(part.data).decode(),
        "mime_type": part.media_type,
    }
