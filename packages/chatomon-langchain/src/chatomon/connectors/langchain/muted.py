"""Runs a tool apart from the run's callbacks, which are told of its result once that is checked.

A model or agent that the tool calls is muted with it: its words are the result in the making.
"""

from dataclasses import replace
from inspect import isawaitable
from typing import Any, cast

from langchain.agents.middleware import ToolCallRequest
from langchain_core.callbacks import AsyncCallbackManager, BaseCallbackHandler, CallbackManager
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool

from chatomon.connectors.langchain.thread import apart


class Announcer:
    """Tells the run's callbacks what the tool itself would have told them."""

    def __init__(self, sync: bool) -> None:
        self.manager: Any = CallbackManager if sync else AsyncCallbackManager
        self.runs: list[Any] = []
        """One for each try, if a middleware retries the tool."""

    async def started(self, request: ToolCallRequest) -> list[BaseCallbackHandler]:
        """Returns the callbacks that the tool may have."""
        tool, call, config = request.tool, request.tool_call, request.runtime.config
        assert tool
        callbacks = self.manager.configure(
            config.get("callbacks"),
            tool.callbacks,
            tool.verbose,
            config.get("tags"),
            tool.tags,
            config.get("metadata"),
            tool.metadata,
        )
        start = callbacks.on_tool_start(
            {"name": tool.name, "description": tool.description},
            str(call["args"]),
            inputs=call["args"],
            tool_call_id=call["id"],
        )
        self.runs.append(run := await _done(start))
        child = run.get_child()
        return [(_AsyncRelay if child.is_async else _Relay)(child)] if child.handlers else []

    async def ended(self, result: Any) -> None:
        for run in self.runs:
            await _done(run.on_tool_end(result))

    async def failed(self, error: BaseException) -> None:
        for run in self.runs:
            await _done(run.on_tool_error(error))


async def _done(result: Any) -> Any:
    return await result if isawaitable(result) else result


class _Relay(BaseCallbackHandler):
    """Passes on the custom events that a tool dispatches, which are its author's to publish."""

    def __init__(self, callbacks: Any) -> None:
        self.callbacks = callbacks

    def on_custom_event(self, name: str, data: Any, **_: Any) -> Any:
        self.callbacks.on_custom_event(name, data, run_id=self.callbacks.parent_run_id)


class _AsyncRelay(_Relay):
    async def on_custom_event(self, name: str, data: Any, **_: Any) -> Any:
        await self.callbacks.on_custom_event(name, data, run_id=self.callbacks.parent_run_id)


class _MutedTool:
    """A tool that runs with the given callbacks, whichever its caller passes."""

    def __init__(self, tool: BaseTool, callbacks: list[BaseCallbackHandler]) -> None:
        loud = tool.callbacks or tool.verbose
        self.tool = tool.model_copy(update={"callbacks": None, "verbose": False}) if loud else tool
        self.callbacks = callbacks

    def invoke(self, call: Any, config: RunnableConfig) -> Any:
        return self.tool.invoke(call, {**apart(config), "callbacks": self.callbacks})

    async def ainvoke(self, call: Any, config: RunnableConfig) -> Any:
        return await self.tool.ainvoke(call, {**apart(config), "callbacks": self.callbacks})

    def __getattr__(self, name: str) -> Any:
        return getattr(self.tool, name)


def muted(request: ToolCallRequest, callbacks: list[BaseCallbackHandler]) -> ToolCallRequest:
    assert request.tool
    config: RunnableConfig = {**apart(request.runtime.config), "callbacks": callbacks}
    tool = cast(BaseTool, _MutedTool(request.tool, callbacks))
    return replace(request, tool=tool, runtime=replace(request.runtime, config=config))
