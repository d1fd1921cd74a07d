"""The gate round tools: one middleware before the user's own, and one after.

The inner one sees a call as it will run, after any approver's edit. The outer one sees the result
as it will be stored, after any retry or error handler.
"""

from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, TypeGuard

from langchain.agents.middleware import ToolCallRequest
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.errors import GraphBubbleUp, GraphInterrupt
from langgraph.types import Command

from chatomon import blocking, engine
from chatomon.connectors.langchain import marks, updates
from chatomon.connectors.langchain.binding import validator_of
from chatomon.connectors.langchain.entry import screened, with_content
from chatomon.connectors.langchain.messages import notice, text_of
from chatomon.connectors.langchain.middleware import Hook, Work, as_async, screened_reply
from chatomon.connectors.langchain.model import signed
from chatomon.connectors.langchain.muted import Announcer, muted
from chatomon.connectors.langchain.run import Run, ToolFailed, current_run
from chatomon.connectors.langchain.unobserved import unobserved, untraced
from chatomon.engine import wording
from chatomon.schemas import ToolCall

Handler = Callable[[ToolCallRequest], Awaitable[Any]]


class _Step:
    """One call, on its way through both middlewares."""

    def __init__(self, run: Run, request: ToolCallRequest, sync: bool) -> None:
        self.run, self.turn, self.request = run, run.turn, request
        self.call = _read(request)
        """As it ran, once it has."""
        self.not_run = False
        self.mutes = self.turn.enforces("tool_result") or self.turn.enforces("output")
        self.announcer = Announcer(sync)

    async def outer(self, handler: Handler) -> Any:
        if self.call.id in self.run.refused:
            return self._onwards(notice(wording.NOT_RUN, self.call.name, self.call.id))
        token = _step.set(self)
        try:
            with untraced() if self.mutes else nullcontext():
                result = await handler(self.request)
            result = await unobserved(self._screen(result))
        except BaseException as error:
            if isinstance(error, GraphInterrupt):
                self.turn.pause()
            if self._conceals(error):
                await self.announcer.failed(failure := ToolFailed(self.call.name, error))
                raise failure from None
            await self.announcer.failed(error)
            raise
        finally:
            _step.reset(token)
        await self.announcer.ended(result)
        return self._onwards(result)

    async def inner(self, request: ToolCallRequest, handler: Handler) -> Any:
        call = _read(request)
        cleared = await unobserved(engine.clear_call(self.turn, call, validator_of(request.tool)))
        self.not_run = isinstance(cleared, str)
        if isinstance(cleared, str):
            return notice(cleared, call.name, call.id)
        self.call = cleared
        if cleared is not call:
            request = request.override(
                tool_call={**request.tool_call, "args": dict(cleared.arguments)}
            )
        if self.mutes and request.tool:
            request = muted(request, await self.announcer.started(request))
        with self.turn.in_tool():
            return await handler(request)

    def _conceals(self, error: BaseException) -> TypeGuard[Exception]:
        failed = isinstance(error, Exception) and not isinstance(error, GraphBubbleUp)
        return failed and self.turn.enforces("tool_result")

    async def _screen(self, result: Any) -> Any:
        if self.not_run:
            return notice(wording.NOT_RUN, self.call.name, self.call.id)
        if isinstance(result, list):
            return [await self._screen(item) for item in result]
        if isinstance(result, Command):
            return await updates.through(self._screen_messages, result)
        return result if self.call.id in self.run.answered else await self._screen_message(result)

    async def _screen_messages(self, messages: list[BaseMessage]) -> list[BaseMessage]:
        stored = {m.id: m.content for m in self.request.state["messages"]}
        return [
            m
            if stored.get(m.id) == m.content or m.type == "remove"
            else await self._screen_message(m)
            for m in messages
        ]

    async def _screen_message(self, message: BaseMessage) -> BaseMessage:
        if message.type == "remove":
            return message
        if isinstance(message, AIMessage):
            return await screened_reply(self.run, message)
        if not isinstance(message, ToolMessage):
            return await screened(self.turn, self.call, message, engine.screen_note)
        message = await screened(self.turn, self.call, message)
        if self._is_the_reply() and message.content != wording.RESULT_WITHHELD:
            reply = await engine.screen_reply(self.turn, text_of(message))
            if reply.edited:
                text = reply.text if reply.draft else wording.RESULT_WITHHELD
                message = with_content(message, text)
        return marks.with_ending(message, self.turn.ending) if self.turn.ending else message

    def _is_the_reply(self) -> bool:
        """Whether the graph ends on this result, because every tool called has `return_direct`."""
        tools: list[BaseTool] = self.request.runtime.tools
        direct = {tool.name for tool in tools if tool.return_direct}
        if self.call.name not in direct:
            return False
        known = {tool.name for tool in tools}
        messages = reversed(self.request.state["messages"])
        calls = next((m.tool_calls for m in messages if isinstance(m, AIMessage)), [])
        return {call["name"] for call in calls if call["id"] != self.call.id} & known <= direct

    def _onwards(self, result: Any) -> Any:
        """Where the graph would end on a notice, go on to the model gate, which gives the reply."""
        results = result if isinstance(result, list) else [result]
        noticed = getattr(result, "content", None) in (wording.RESULT_WITHHELD, wording.NOT_RUN)
        typed = self.request.state.get("structured_response") is not None
        if not (self._is_the_reply() and (noticed or self.turn.ending)) and not (
            typed and self.turn.ending
        ):
            return result
        first, *rest = results
        if isinstance(first, ToolMessage):
            first = Command(update={"messages": [first]})
        return [first if first.goto else replace(first, goto="model"), *rest]


_step: ContextVar[_Step] = ContextVar("chatomon_langchain_step")


def _read(request: ToolCallRequest) -> ToolCall:
    call = request.tool_call
    return engine.read_call(call["name"], call["args"], call["id"])


class ChatomonResults(Hook):
    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[..., Any]) -> Any:
        step = _Step(current_run(self.guard), request, sync=True)
        return blocking.run(step.outer(as_async(handler)))

    @signed
    def awrap_tool_call(self, request: ToolCallRequest, handler: Handler) -> Work:
        run = current_run(self.guard)
        return run.in_task(_Step(run, request, sync=False).outer(handler))


class ChatomonCalls(Hook):
    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[..., Any]) -> Any:
        return blocking.run(_step.get().inner(request, as_async(handler)))

    @signed
    def awrap_tool_call(self, request: ToolCallRequest, handler: Handler) -> Work:
        return _step.get().inner(request, handler)
