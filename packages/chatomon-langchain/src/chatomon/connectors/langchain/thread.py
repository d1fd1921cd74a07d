"""The stored conversation that a run is about to continue.

Which checkpointer and thread a run uses depends on the graph, the config and any graph round this
one. LangGraph has no public way to ask, so this module, and no other, uses its private names.
"""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph._internal._config import ensure_config
from langgraph._internal._constants import CONFIG_KEY_RUNTIME, CONFIG_KEY_TASK_ID
from langgraph.pregel import Pregel
from langgraph.types import StateSnapshot

from chatomon.errors import ChatomonConfigError


class Thread:
    def __init__(
        self, graph: Pregel[Any, Any, Any, Any], config: RunnableConfig | None, sync: bool
    ) -> None:
        self.graph, self.given, self.sync = graph, config, sync
        self.config = ensure_config(graph.config, config)
        settings = self.config["configurable"]
        self.id = None if settings.get("thread_id") is None else str(settings["thread_id"])
        self.outer_context = getattr(settings.get(CONFIG_KEY_RUNTIME), "context", None)
        self.saver = graph._resolve_checkpointer(self.config)
        if CONFIG_KEY_TASK_ID in settings and graph.checkpointer is not True:
            self.saver = None  # Inside another graph, each call starts afresh.
        if self.saver and self.id is None:
            raise ChatomonConfigError(
                'An agent with a checkpointer needs config={"configurable": {"thread_id": ...}}.'
            )

    def config_for_run(self) -> RunnableConfig | None:
        return self.given

    async def state(self, latest: bool = False) -> StateSnapshot | None:
        if not self.saver:
            return None
        config = self.config
        if latest:
            settings = {k: v for k, v in config["configurable"].items() if k != "checkpoint_id"}
            config = {"configurable": settings}
        return self.graph.get_state(config) if self.sync else await self.graph.aget_state(config)

    async def messages(self) -> Sequence[BaseMessage]:
        state = await self.state()
        return state.values.get("messages", ()) if state else ()
