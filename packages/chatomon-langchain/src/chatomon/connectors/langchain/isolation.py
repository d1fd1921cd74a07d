"""Runs a tool or a node apart from the run's callbacks, which get its output once that is checked.

A model or an agent that it calls is hidden too, since that text becomes its output.
"""

from collections.abc import Sequence
from typing import Any

from langchain_core.callbacks import (
    AsyncCallbackManager,
    BaseCallbackHandler,
    CallbackManager,
    UsageMetadataCallbackHandler,
)
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, LLMResult
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool

from chatomon import blocking
from chatomon.connectors.langchain import _compat
from chatomon.connectors.langchain.drafts import last_chunk
from chatomon.connectors.langchain.messages import text_of
from chatomon.schemas import ToolCall


def isolated(
    config: RunnableConfig, callbacks: Any, own: Sequence[BaseCallbackHandler] = ()
) -> RunnableConfig:
    """A config under which only custom events and counts of tokens reach `callbacks`.

    A graph that runs under it streams nothing to this run, and saves only to be resumed.
    """
    handlers = [*own, *filter(_counts_tokens, callbacks.inheritable_handlers)]
    if callbacks.handlers:
        handlers.append((_AsyncEventRelay if callbacks.is_async else _EventRelay)(callbacks))
    settings = {**config["configurable"], _compat.DURABILITY: "exit"}
    settings.pop(_compat.STREAM, None)
    hidden = type(callbacks)(handlers, list(handlers), callbacks.parent_run_id)
    return {**config, "configurable": settings, "callbacks": hidden}


def with_settings(config: Any, settings: dict[str, Any]) -> Any:
    """A copy of the config, with more keys in its `configurable`."""
    return {**config, "configurable": {**config.get("configurable", {}), **settings}}


def is_relay(handler: BaseCallbackHandler) -> bool:
    return isinstance(handler, _EventRelay)


def _counts_tokens(handler: BaseCallbackHandler) -> bool:
    return isinstance(handler, UsageMetadataCallbackHandler)


class _EventRelay(BaseCallbackHandler):
    """Passes on custom events, which are their author's to publish."""

    ignore_llm = ignore_chat_model = ignore_chain = ignore_agent = ignore_retriever = True

    def __init__(self, callbacks: Any) -> None:
        self.callbacks = callbacks

    def on_custom_event(self, name: str, data: Any, **_: Any) -> Any:
        self.callbacks.on_custom_event(name, data, run_id=self.callbacks.parent_run_id)


class _AsyncEventRelay(_EventRelay):
    async def on_custom_event(self, name: str, data: Any, **_: Any) -> Any:
        await self.callbacks.on_custom_event(name, data, run_id=self.callbacks.parent_run_id)


def _callbacks_for(config: RunnableConfig, sync: bool, tool: Any = None) -> Any:
    return (CallbackManager if sync else AsyncCallbackManager).configure(
        config.get("callbacks"),
        tool and tool.callbacks,
        bool(tool and tool.verbose),
        config.get("tags"),
        tool and tool.tags,
        config.get("metadata"),
        tool and tool.metadata,
    )


async def start_tool(config: RunnableConfig, tool: BaseTool, call: ToolCall, sync: bool) -> Any:
    """Tell the callbacks what the tool would have told them. Returns the run, for its end."""
    start = _callbacks_for(config, sync, tool).on_tool_start(
        {"name": tool.name, "description": tool.description},
        str(dict(call.arguments)),
        inputs=dict(call.arguments),
        tool_call_id=call.id,
    )
    return await blocking.resolved(start)


async def announce(config: RunnableConfig, reply: AIMessage, sync: bool) -> None:
    """Show a reply as a model call of one chunk, since that is where front ends look for text."""
    callbacks = _callbacks_for(config, sync)
    for counter in list(filter(_counts_tokens, callbacks.handlers)):  # It saw the real call.
        callbacks.remove_handler(counter)
    if not callbacks.handlers:
        return
    (run,) = await blocking.resolved(callbacks.on_chat_model_start({}, [[]], name="chatomon"))
    whole = last_chunk(reply, sent_asides=False)
    whole.content, whole.name = text_of(reply), reply.name
    chunk = ChatGenerationChunk(message=whole)
    await blocking.resolved(run.on_llm_new_token(chunk.text, chunk=chunk))
    await blocking.resolved(
        run.on_llm_end(LLMResult(generations=[[ChatGeneration(message=reply)]]))
    )
