"""The tool gate, in two places inside a `ToolNode`: before its `wrap_tool_call`, and after.

The inner one sees a call as it will run, after any approver's edit. The outer one sees the result
as it will be stored, after any retry or error handler.
"""

from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphBubbleUp
from langgraph.prebuilt import ToolNode, ToolRuntime
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command

from chatomon import ChatomonConfigError, blocking
from chatomon.connectors.langchain import _compat
from chatomon.connectors.langchain.agent import TYPED_OUTPUT
from chatomon.connectors.langchain.binding import validator_of
from chatomon.connectors.langchain.callbacks import current_node, without_callbacks, without_tracers
from chatomon.connectors.langchain.isolation import isolated, start_tool
from chatomon.connectors.langchain.messages import notice
from chatomon.connectors.langchain.run_state import current_run
from chatomon.connectors.langchain.state_updates import messages_in
from chatomon.connectors.langchain.writes import Writes
from chatomon.engine import clear_call, read_call, screen_result
from chatomon.schemas import ToolCall

Handler = Callable[..., Awaitable[Any]]


def with_tool_gate(node: ToolNode, in_agent: bool = False) -> ToolNode:
    """A copy of the node. `in_agent` says that it belongs to a graph of `create_agent`."""

    async def outer(handler: Handler, sync: bool, call: Any, form: str, runtime: Any) -> Any:
        step = _ToolStep(_read(call), runtime, in_agent)
        work = blocking.with_value(_step, step, step.outer(partial(handler, call, form, runtime)))
        work = blocking.with_value(current_node, None, work)
        return await (work if sync else step.run.tracked(work, is_tool=True))

    async def inner(handler: Handler, sync: bool, request: Any, form: str, config: Any) -> Any:
        return await _step.get().inner(lambda r, c: handler(r, form, c), request, config, sync)

    return _compat.around_tool_calls(node, outer, inner)


class _ToolStep(Writes):
    """One call, on its way through both places."""

    def __init__(self, call: ToolCall, runtime: ToolRuntime[Any, Any], in_agent: bool) -> None:
        super().__init__(current_run(), runtime.state)
        self.call, self.tools, self.in_agent = call, runtime.tools, in_agent
        self.refusal = self.run.refusals.get(call.id)
        self.is_isolated = self.turn.may_change_results() or self.turn.enforces("output")
        self.is_reply = self.withheld = False
        self.tries: list[Any] = []
        """The run that callbacks were told of, for each try of the tool."""

    async def outer(self, handler: Handler) -> Any:
        try:
            with without_tracers(count_tokens=True) if self.is_isolated else nullcontext():
                result = None if self.refusal else await handler()
            self.is_reply = self._ends_the_graph()
            result = await without_callbacks(self._check(result))
        except BaseException as raised:
            error = raised
        else:
            for each in self.tries:
                await blocking.resolved(each.on_tool_end(result))
            return self._routed(result) if self.in_agent else result
        if not isinstance(error, GraphBubbleUp):
            error = (await without_callbacks(screen_result(self.turn, self.call, error))).value
        for each in self.tries:
            await blocking.resolved(each.on_tool_error(error))
        raise error  # Out here, the tool's own exception does not become its context.

    async def inner(
        self, handler: Handler, request: ToolCallRequest, config: RunnableConfig, sync: bool
    ) -> Any:
        tool, call = request.tool, _read(request.tool_call)
        cleared = await without_callbacks(clear_call(self.turn, call, validator_of(tool)))
        self.call, self.refusal = cleared.call, cleared.refusal
        if self.refusal:
            return notice(self.refusal, self.call.name, self.call.id)
        self.run.answered.discard(self.call.id)
        if self.is_isolated and tool:
            self.tries.append(await start_tool(config, tool, self.call, sync))
            config = isolated(config, self.tries[-1].get_child())
            config["configurable"][_compat.CALL] = _refuse_task
            if tool.callbacks or tool.verbose:
                tool = tool.model_copy(update={"callbacks": None, "verbose": False})
            request = replace(request, tool=tool, runtime=replace(request.runtime, config=config))
        if cleared.changed:
            changed: Any = {**request.tool_call, "args": dict(cleared.arguments)}
            request = request.override(tool_call=changed)
        with self.turn.in_tool():
            result = await handler(request, config)
        if cleared.arguments != self.call.arguments:  # No middleware may see a vault's values.
            return await without_callbacks(self._check(result))
        return result

    async def _check(self, result: Any) -> Any:
        if self.refusal:
            return notice(self.refusal, self.call.name, self.call.id)
        if isinstance(result, list):
            return [await self._check(item) for item in result]
        if isinstance(result, Command):
            return await self.check(result)
        return result if self.call.id in self.run.answered else await self.check_message(result)

    async def check_message(self, message: BaseMessage) -> BaseMessage:
        if isinstance(message, AIMessage):
            return await self.check_reply(message)
        if not isinstance(message, ToolMessage):
            return (await self.check_result(message, self.call, is_note=True))[0]
        message, checked = await self.check_result(message, self.call, is_reply=self.is_reply)
        self.withheld = checked.withheld
        return message

    def _ends_the_graph(self) -> bool:
        """Whether this result is the reply, because every tool called has `return_direct`."""
        is_direct = {tool.name: tool.return_direct for tool in self.tools}
        if not is_direct.get(self.call.name):
            return False
        messages = reversed(messages_in(self.state, self.keys))
        calls = next((m.tool_calls for m in messages if isinstance(m, AIMessage)), [])
        return all(
            is_direct.get(call["name"], True) for call in calls if call["id"] != self.call.id
        )

    def _routed(self, result: Any) -> Any:
        """Where an agent would end on a notice, go on to the model gate, which gives the reply."""
        has_ended = self.turn.has_ended()
        is_notice = self.is_reply and (self.refusal or self.withheld or has_ended)
        if not (is_notice or (has_ended and self.state.get(TYPED_OUTPUT) is not None)):
            return result
        first, *rest = result if isinstance(result, list) else [result]
        if isinstance(first, ToolMessage):
            first = Command(update={"messages": [first]})
        return [first if first.goto else replace(first, goto="model"), *rest]


_step: ContextVar[_ToolStep] = ContextVar("chatomon_langchain_step")


def _refuse_task(*args: object, **options: object) -> NoReturn:
    raise ChatomonConfigError(
        "A tool starts a @task, whose result LangGraph would save and stream before any check. "
        "Call the plain function, or call an @entrypoint that starts the task."
    )


def _read(call: Any) -> ToolCall:
    return read_call(call["name"], call["args"], call["id"])
