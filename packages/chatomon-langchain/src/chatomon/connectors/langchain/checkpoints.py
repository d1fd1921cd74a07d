"""Reads the stored conversation that a run is about to continue."""

from collections.abc import Sequence
from inspect import getmembers, isfunction
from typing import Any, cast

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.channels import BinaryOperatorAggregate, LastValue
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.pregel import Pregel
from langgraph.types import StateSnapshot

from chatomon import ChatomonConfigError, blocking
from chatomon.connectors.langchain import _compat
from chatomon.connectors.langchain.isolation import with_settings
from chatomon.connectors.langchain.run_state import StateKeys
from chatomon.connectors.langchain.state_updates import messages_in

_METHODS = {name for name, _ in getmembers(BaseCheckpointSaver, isfunction) if name[0] != "_"}
_PASSED_ON = _METHODS - {"get_tuple", "aget_tuple"}


class _PreloadedSaver(BaseCheckpointSaver[Any]):
    """Stands for a checkpointer whose next checkpoint is loaded, to spare a second query."""

    def __init__(self, saver: Any, checkpoint: Any) -> None:
        super().__init__(serde=saver.serde)
        self._saver, self._unread = saver, [checkpoint]
        for name in _PASSED_ON:
            setattr(self, name, getattr(saver, name))

    def get_tuple(self, config: RunnableConfig) -> Any:
        return self._unread.pop() if self._unread else self._saver.get_tuple(config)

    async def aget_tuple(self, config: RunnableConfig) -> Any:
        return self._unread.pop() if self._unread else await self._saver.aget_tuple(config)


def messages_of(state: StateSnapshot, keys: StateKeys) -> list[BaseMessage]:
    """The state's messages, and after them those that only its paused subgraphs hold."""
    messages = list(messages_in(state.values, keys))
    for task in state.tasks:
        if isinstance(task.state, StateSnapshot):
            known = {message.id for message in messages}
            messages += [m for m in messages_of(task.state, keys) if m.id not in known]
    return messages


class StoredThread:
    def __init__(
        self, graph: Pregel[Any, Any, Any, Any], config: RunnableConfig | None, sync: bool
    ) -> None:
        self.graph, self.sync = graph, sync
        self.config_for_run = config
        """The caller's config. With it, the run does not load a checkpoint a second time."""
        self.config = _compat.merged_config(graph, config)
        settings = self.config["configurable"]
        self.id = None if settings.get("thread_id") is None else str(settings["thread_id"])
        self.outer_context = getattr(settings.get(_compat.RUNTIME), "context", None)
        self.saver = _compat.checkpointer(graph, self.config)
        if _compat.TASK_ID in settings and graph.checkpointer is not True:
            self.saver = None  # Inside another graph, each call starts with an empty state.
        if self.saver and self.id is None:
            raise ChatomonConfigError(
                'An agent with a checkpointer needs config={"configurable": {"thread_id": ...}}.'
            )

    async def state(self, latest: bool = False) -> StateSnapshot | None:
        """The state, with the writes of the tasks that finished before a pause."""
        if not self.saver:
            return None
        config = self.config
        if latest:
            settings = {k: v for k, v in config["configurable"].items() if k != "checkpoint_id"}
            config = {"configurable": settings}
        read = self.graph.get_state if self.sync else self.graph.aget_state
        return cast(StateSnapshot, await blocking.resolved(read(config, subgraphs=True)))

    async def messages(self, keys: StateKeys) -> Sequence[BaseMessage] | None:
        """None if the conversation is not stored."""
        saver, settings = self.saver, self.config["configurable"]
        if not saver or keys.messages not in self.graph.channels:
            return None
        is_stored_whole = isinstance(
            self.graph.channels[keys.messages], BinaryOperatorAggregate | LastValue
        )
        if not is_stored_whole or settings.get("checkpoint_ns"):
            state = await self.state()
            return messages_in(state.values, keys) if state else ()
        at_root = {**settings, "thread_id": self.id, "checkpoint_ns": ""}
        config = {**self.config, "configurable": at_root}
        saved = saver.get_tuple(config) if self.sync else await saver.aget_tuple(config)
        preloaded = {_compat.CHECKPOINTER: _PreloadedSaver(saver, saved)}
        self.config_for_run = with_settings(self.config_for_run or {}, preloaded)
        return messages_in(saved.checkpoint["channel_values"], keys) if saved else ()
