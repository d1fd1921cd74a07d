"""The connector. It imports `langchain` and `langgraph` only for an agent that needs them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from importlib.util import find_spec
from inspect import signature
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, overload

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable

from chatomon import ChatomonConfigError
from chatomon.chat import Chat
from chatomon.connectors.base import Connector, Guard, TurnMetadata
from chatomon.connectors.langchain.inner_model import Asker, InnerModel
from chatomon.connectors.langchain.standalone import GuardedChatModel
from chatomon.schemas import Draft, Message, Question

if TYPE_CHECKING:
    from chatomon.connectors.langchain.graph import Graph

Agent = TypeVar("Agent")


class _BaseConnector(Connector[Agent]):
    def __init__(self, model: Any, turn_metadata: TurnMetadata | None) -> None:
        super().__init__(turn_metadata=turn_metadata)
        if not isinstance(model, Runnable) or not hasattr(model, "bind_tools"):
            raise ChatomonConfigError(
                f"A chat model is needed, not {type(model).__name__}. For an agent from "
                "create_agent, use from_agent(). For a chain, pass its chat model to from_agent(), "
                "and build the chain on the guarded model."
            )
        self._model, self.inner = model, InnerModel.of(model)

    @property
    def max_tokens(self) -> int | None:
        return self.inner.max_tokens

    @property
    def model_name(self) -> str | None:
        name = self.inner.name
        return name and f"{type(self.inner.model).__name__}:{name}"

    async def ask(self, question: Question) -> Draft:
        return await Asker(self.inner).ask(question)

    def on_scripted_model(
        self, write: Callable[[object], Draft], tool: Callable[..., str]
    ) -> LangChainConnector:
        from chatomon.connectors.langchain.scripted import ScriptedModel

        return LangChainConnector(ScriptedModel(write=write, cache=False), tools=[tool])


class LangChainConnector(_BaseConnector["Graph"]):
    """Builds an atom into the graph that `create_agent` makes.

    Args:
        model: A chat model, or a name for `init_chat_model`.
        turn_metadata: Is given the run's `context`.
        options: For `create_agent`: `tools`, `checkpointer`, `middleware` and so on.
    """

    tested_with: ClassVar = {"langchain": "1.7.1", "langchain-core": "1.9.8", "langgraph": "1.3.6"}
    sends_tenant_instructions = True

    def __init__(
        self,
        model: str | Runnable[Any, Any],
        *,
        turn_metadata: TurnMetadata | None = None,
        **options: Any,
    ) -> None:
        from langchain.agents import create_agent
        from langchain.chat_models import init_chat_model

        super().__init__(init_chat_model(model) if isinstance(model, str) else model, turn_metadata)
        if unknown := options.keys() - signature(create_agent).parameters.keys():
            raise ChatomonConfigError(
                f"create_agent takes no {min(unknown)!r}. Settings such as max_tokens go on the "
                "chat model."
            )
        self._options = options
        self._attributes: dict[str, Any] = {}
        """What a graph from `from_agent` has that `create_agent` takes no argument for."""

    @overload
    @classmethod
    def from_agent(  # type: ignore[overload-overlap]
        cls, agent: Graph, *, turn_metadata: TurnMetadata | None = None
    ) -> LangChainConnector: ...
    @overload
    @classmethod
    def from_agent(
        cls, agent: Runnable[Any, Any], *, turn_metadata: TurnMetadata | None = None
    ) -> Connector[BaseChatModel]: ...
    @classmethod
    def from_agent(cls, agent: Any, *, turn_metadata: TurnMetadata | None = None) -> Connector[Any]:
        """A connector around a graph from `create_agent`, or around a chat model.

        For a chat model, `build()` gives a chat model, and `turn_metadata` is given the call's
        `RunnableConfig`.
        """
        if not hasattr(type(agent), "get_state"):
            return _ModelConnector(agent, turn_metadata)
        from chatomon.connectors.langchain.agent import arguments_of

        connector = cls(**arguments_of(agent), turn_metadata=turn_metadata)
        names = ("config", "stream_mode", "step_timeout", "retry_policy", "stream_transformers")
        connector._attributes = {name: getattr(agent, name) for name in names}
        return connector

    def build(self, guard: Guard) -> Graph:
        from chatomon.connectors.langchain.agent import guarded_agent

        graph = guarded_agent(self._model, guard, self._options)
        return graph.copy(self._attributes) if self._attributes else graph

    def chat(
        self, agent: Graph, conversation_id: str | None = None, history: Sequence[Message] = ()
    ) -> Chat:
        from chatomon.connectors.langchain.chat import GraphChat

        return GraphChat(agent, conversation_id, history)


class _ModelConnector(_BaseConnector[BaseChatModel]):
    tested_with: ClassVar = {"langchain-core": LangChainConnector.tested_with["langchain-core"]}
    sends_tenant_instructions = True

    def check_framework(self) -> None:
        if find_spec("langchain"):  # The trial needs an agent, which runs its tool.
            super().check_framework()

    def build(self, guard: Guard) -> BaseChatModel:
        return GuardedChatModel.around(self._model, guard)

    def chat(
        self,
        agent: BaseChatModel,
        conversation_id: str | None = None,
        history: Sequence[Message] = (),
    ) -> Chat:
        from chatomon.connectors.langchain.chat import ModelChat

        return ModelChat(agent, conversation_id, history)
