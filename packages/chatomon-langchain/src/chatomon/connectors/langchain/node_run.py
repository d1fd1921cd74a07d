"""One run of a node's own code, whose model calls and tools the gates cannot reach.

Such calls are hidden from streams, callbacks and tracers. A part that the user has marked has
gates of its own, so it steps out of hiding for as long as it runs.
"""

import json
from abc import abstractmethod
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, nullcontext, suppress
from time import perf_counter
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langchain_core.outputs import LLMResult
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.utils.json import parse_json_markdown
from langsmith import get_tracing_context, tracing_context
from langsmith.utils import tracing_is_enabled

from chatomon import ChatomonConfigError, blocking
from chatomon.connectors.langchain import _compat
from chatomon.connectors.langchain.callbacks import current_node, in_scope, without_tracers
from chatomon.connectors.langchain.drafts import reasoning_of, usage_of
from chatomon.connectors.langchain.extras import without
from chatomon.connectors.langchain.isolation import is_relay, isolated
from chatomon.connectors.langchain.messages import cites, hosted_tools_in
from chatomon.connectors.langchain.notes import Notes
from chatomon.connectors.langchain.run_state import RunState
from chatomon.connectors.langchain.values import texts_in
from chatomon.connectors.langchain.working_copy import WorkingCopy

UNMARKED_GRAPH = (
    "The node {node!r} calls a graph that runs tools, where their calls and results cannot be "
    "checked. Mark that graph, as in `agent = inner_graph(agent)`, or add it as a node."
)
_END = object()


class TurnEnded(BaseException):
    """Stops a node whose marked model was refused. Retries and fallbacks do not catch it."""


class Step(Runnable[Any, Any]):
    """A runnable that is written once, for sync and async runs."""

    @abstractmethod
    async def run(self, input: Any, config: Any, sync: bool) -> Any: ...

    def invoke(self, input: Any, config: RunnableConfig | None = None, **_: Any) -> Any:
        return blocking.run(self.run(input, config, True))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **_: Any) -> Any:
        return await self.run(input, config, False)


async def call(runnable: Runnable[Any, Any], input: Any, config: Any, sync: bool) -> Any:
    return runnable.invoke(input, config) if sync else await runnable.ainvoke(input, config)


class NodeRun(BaseCallbackHandler):
    """As a callback, it hears of the model calls and tools in the node that are not marked."""

    run_inline = raise_error = ignore_chain = ignore_retriever = True

    def __init__(self, run: RunState, config: Any, may_reply: bool = True) -> None:
        """Without `may_reply`, a marked model acts as an unmarked one."""
        self.run, self.config, self.may_reply, turn = run, config, may_reply, run.turn
        self.is_hidden = turn.enforces("output") or turn.may_change_tool_steps()
        self.notes, self.working_copy = Notes(turn), WorkingCopy()
        self.reply_ids: dict[str, str | None] = {}
        """The id under which each reply has been streamed, by its text."""
        self._began: dict[UUID, float] = {}
        self._tracing = get_tracing_context() if tracing_is_enabled() else None

    def for_task(self, config: Any) -> "NodeRun":
        """The run of a `@task` that this code starts. Texts pass between the two."""
        task = NodeRun(self.run, config, self.may_reply)
        task.notes, task.reply_ids = self.notes, self.reply_ids
        return task

    async def call(self, code: Runnable[Any, Any], input: Any, config: Any, sync: bool) -> Any:
        """Run the node's code."""
        if self.is_hidden:
            config = isolated(config, config["callbacks"], [self])
        else:
            config = {**config, "callbacks": config["callbacks"].copy()}
            config["callbacks"].add_handler(self)
        hiding = without_tracers(count_tokens=True) if self.is_hidden else nullcontext()
        with hiding, self.run.turn.in_tool():
            work = call(code, input, config, sync)
            return await in_scope(config, self if self.may_reply else None, work)

    async def call_marked(self, start: Callable[[Any], Awaitable[Any]], config: Any) -> Any:
        """Await `start(config)` in view of the run's callbacks."""
        self._stop_if_ended()
        result = await self._in_view(start(self._shown(config)))
        self._stop_if_ended()
        return result

    async def stream_marked(
        self, start: Callable[[Any], Any], config: Any
    ) -> AsyncGenerator[Any, None]:
        """`call_marked` for a stream. Between chunks the node's code runs, still hidden."""
        self._stop_if_ended()
        async with aclosing(blocking.as_stream(start(self._shown(config)))) as chunks:
            while (chunk := await self._in_view(anext(chunks, _END))) is not _END:
                yield chunk
        self._stop_if_ended()

    def _stop_if_ended(self) -> None:
        if self.run.setup.is_hand_built and self.run.turn.has_ended():
            raise TurnEnded

    async def _in_view(self, work: Awaitable[Any]) -> Any:
        with tracing_context(**self._tracing) if self._tracing else nullcontext():
            return await in_scope(self._shown(var_child_runnable_config.get()), None, work)

    def _shown(self, config: Any) -> Any:
        """A config from inside the node, with what `call` has taken out of it."""
        config, real = dict(config or {}), self.config
        given, config["callbacks"] = config.get("callbacks"), real["callbacks"].copy()
        for handler in getattr(given, "handlers", given) or ():
            if not (handler is self or is_relay(handler)):
                config["callbacks"].add_handler(handler)
        if _compat.TASK_ID in (settings := config.get("configurable", {})):
            keys = (_compat.STREAM, _compat.DURABILITY)
            restored = {key: value for key, value in real["configurable"].items() if key in keys}
            config["configurable"] = without(settings, keys) | restored
        return config

    def on_chat_model_start(self, *_: Any, run_id: UUID, **__: Any) -> None:
        self._began[run_id] = perf_counter()
        if self.run.turn.enforces("output"):
            self.notes.known()

    on_llm_start = on_chat_model_start

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        began = self._began.pop(run_id, perf_counter())
        for generation in (choices[0] for choices in response.generations if choices):
            written: list[Any] = [generation.text]
            with suppress(ValueError, RecursionError):
                written.append(parse_json_markdown(generation.text, parser=json.loads))
            if isinstance(message := getattr(generation, "message", None), AIMessage):
                written += [reasoning_of(message), *(call["args"] for call in message.tool_calls)]
                self.run.turn.note_hosted_tools(hosted_tools_in(message), cites(message))
                if message.usage_metadata:
                    self.run.turn.count_call(began, usage_of(message.usage_metadata))
            self.notes.drafts += map(str, texts_in(written, keys=True))

    def on_tool_start(self, *_: Any, metadata: Any = None, **event: Any) -> None:
        """Refuse the tools of an unmarked graph that `build()` could not find."""
        setup, own = self.run.setup, self.config["metadata"]
        is_in_graph = (metadata or own).get(_compat.NAMESPACE) != own[_compat.NAMESPACE]
        is_ungated = is_in_graph and event.get("tool_call_id") and current_node.get() is self
        if is_ungated and setup.is_hand_built and setup.guard.may_change_tool_steps():
            raise ChatomonConfigError(UNMARKED_GRAPH.format(node=own["langgraph_node"]))
