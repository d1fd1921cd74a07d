"""The stored conversation that a run is about to continue.

Which checkpointer and thread a run uses depends on the graph, the config and any graph round this
one. LangGraph has no public way to ask, so this module, and no other, uses its private names.
"""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph._internal._config import ensure_config
from langgraph._internal._constants import (
    CONFIG_KEY_CHECKPOINTER,
    CONFIG_KEY_DURABILITY,
    CONFIG_KEY_RUNTIME,
    CONFIG_KEY_STREAM,
    CONFIG_KEY_TASK_ID,
)
from langgraph.channels import BinaryOperatorAggregate
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.pregel import Pregel
from langgraph.types import StateSnapshot

from chatomon.errors import ChatomonConfigError


class Thread:
    def __init__(
        self, graph: Pregel[Any, Any, Any, Any], config: RunnableConfig | None, sync: bool
    ) -> None:
        self.graph, self.given, self.sync = graph, config, sync
        self.config = _in_effect(graph.config or {}, config or {})
        settings = self.config["configurable"]
        self.id = None if settings.get("thread_id") is None else str(settings["thread_id"])
        self.outer_context = getattr(settings.get(CONFIG_KEY_RUNTIME), "context", None)
        self.saver = graph._resolve_checkpointer(self.config)
        if CONFIG_KEY_TASK_ID in settings and graph.checkpointer is not True:
            self.saver = None  # Inside another graph, each call starts afresh.
        self._loaded: _Loaded | None = None
        if self.saver and self.id is None:
            raise ChatomonConfigError(
                'An agent with a checkpointer needs config={"configurable": {"thread_id": ...}}.'
            )

    def config_for_run(self) -> RunnableConfig | None:
        """The caller's config. The run does not load again a checkpoint that we have loaded."""
        if self._loaded is None:
            return self.given
        given = self.given or {}
        settings = {**given.get("configurable", {}), CONFIG_KEY_CHECKPOINTER: self._loaded}
        return {**given, "configurable": settings}

    async def state(self, latest: bool = False) -> StateSnapshot | None:
        """With the writes of the tasks that finished before a pause."""
        if not self.saver:
            return None
        config = self.config
        if latest:
            settings = {k: v for k, v in config["configurable"].items() if k != "checkpoint_id"}
            config = {"configurable": settings}
        return self.graph.get_state(config) if self.sync else await self.graph.aget_state(config)

    async def messages(self) -> Sequence[BaseMessage] | None:
        """None if there is no checkpointer."""
        saver = self.saver
        if not saver:
            return None
        whole = isinstance(self.graph.channels["messages"], BinaryOperatorAggregate)
        if not whole or self.config["configurable"].get("checkpoint_ns"):
            state = await self.state()
            return state.values.get("messages", ()) if state else ()
        settings = {**self.config["configurable"], "thread_id": self.id, "checkpoint_ns": ""}
        config: RunnableConfig = {**self.config, "configurable": settings}
        saved = saver.get_tuple(config) if self.sync else await saver.aget_tuple(config)
        self._loaded = _Loaded(saver, saved)
        return saved.checkpoint["channel_values"].get("messages", ()) if saved else ()


def _in_effect(own: RunnableConfig, given: RunnableConfig) -> RunnableConfig:
    """LangGraph's merging is slow, and in most runs the settings have only one source."""
    inherited = own.get("configurable") or var_child_runnable_config.get()
    if inherited or given.keys() - {"configurable"}:
        return ensure_config(own, given)
    return {**own, "configurable": dict(given.get("configurable") or {})}


def apart(config: RunnableConfig) -> RunnableConfig:
    """A config under which a graph streams nothing to this run, and saves only to be resumed."""
    settings = {**config["configurable"], CONFIG_KEY_DURABILITY: "exit"}
    settings.pop(CONFIG_KEY_STREAM, None)
    return {**config, "configurable": settings}


class _Loaded:
    """A checkpointer whose next read has been made already. In all else it is the real one."""

    def __init__(self, saver: BaseCheckpointSaver[Any], saved: CheckpointTuple | None) -> None:
        self._saver, self._unread = saver, [saved]

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self._unread.pop() if self._unread else self._saver.get_tuple(config)

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self._unread.pop() if self._unread else await self._saver.aget_tuple(config)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """For `isinstance`. A subclass would answer with the base class's methods."""
        return type(self._saver)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._saver, name)
