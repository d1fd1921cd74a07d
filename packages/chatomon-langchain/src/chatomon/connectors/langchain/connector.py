"""The connector. It imports `langchain` and `langgraph` only for an agent that needs them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from importlib.util import find_spec
from inspect import signature
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, overload

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable

from chatomon import ChatomonConfigError
from chatomon.chat import Chat
from chatomon.connectors.base import Connector, Guard, TurnMetadata
from chatomon.connectors.langchain.inner_model import Asker, InnerModel, is_chat_model
from chatomon.connectors.langchain.run_state import AgentSetup, StateKeys
from chatomon.connectors.langchain.standalone import GuardedChatModel
from chatomon.schemas import Draft, Message, Question

if TYPE_CHECKING:
    from chatomon.connectors.langchain.nodes import Graph

Agent = TypeVar("Agent")

_NO_MODEL = (
    "A chat model is needed, not {kind}. For a graph, compile it and pass it alone to "
    "from_agent(). For a chain, pass its chat model to from_agent(), and build the chain on the "
    "guarded model."
)


class _BaseConnector(Connector[Agent]):
    sends_tenant_instructions = True

    def __init__(self, model: Any, turn_metadata: TurnMetadata | None) -> None:
        """`model` is None for a graph in which no model was found."""
        super().__init__(turn_metadata=turn_metadata)
        self._model, self.inner = model, InnerModel.of(model) if model else None

    @property
    def max_tokens(self) -> int | None:
        return self.inner.max_tokens if self.inner else None

    @property
    def model_name(self) -> str | None:
        inner = self.inner
        return f"{type(inner.model).__name__}:{inner.name}" if inner and inner.name else None

    async def ask(self, question: Question) -> Draft:
        if not self.inner:
            raise ChatomonConfigError(
                "An orbital has a question for the model, but none was found in the graph. Name "
                "one, as in from_agent(graph, model=...)."
            )
        return await Asker(self.inner).ask(question)

    def on_scripted_model(
        self, write: Callable[[object], Draft], tool: Callable[..., str]
    ) -> LangChainConnector:
        from chatomon.connectors.langchain.scripted import ScriptedModel

        return LangChainConnector(ScriptedModel(write=write, cache=False), tools=[tool])


class _GraphConnector(_BaseConnector["Graph"]):
    tested_with: ClassVar = {"langchain": "1.7.1", "langchain-core": "1.9.8", "langgraph": "1.3.6"}

    def __init__(
        self, graph: Graph, model: Any, turn_metadata: TurnMetadata | None, **setup: Any
    ) -> None:
        super().__init__(model, turn_metadata)
        self._graph, self._setup = graph, setup

    def build(self, guard: Guard) -> Graph:
        from chatomon.connectors.langchain.graph import guarded_graph

        return guarded_graph(self._graph, AgentSetup(guard, self._model, **self._setup))

    def chat(
        self, agent: Graph, conversation_id: str | None = None, history: Sequence[Message] = ()
    ) -> Chat:
        from chatomon.connectors.langchain.chat import GraphChat

        return GraphChat(agent, conversation_id, history)


class LangChainConnector(_GraphConnector):
    """Builds an atom into the graph that `create_agent` makes.

    Args:
        model: A chat model, or a name for `init_chat_model`.
        turn_metadata: Is given the run's `context`.
        options: For `create_agent`: `tools`, `checkpointer`, `middleware` and so on.
    """

    def __init__(
        self,
        model: str | Runnable[Any, Any],
        *,
        turn_metadata: TurnMetadata | None = None,
        **options: Any,
    ) -> None:
        from langchain.agents import create_agent

        if unknown := options.keys() - signature(create_agent).parameters.keys():
            raise ChatomonConfigError(
                f"create_agent takes no {min(unknown)!r}. Settings such as max_tokens go on the "
                "chat model."
            )
        model = _chat_model(model)
        super().__init__(create_agent(model, **options), model, turn_metadata)

    @overload
    @classmethod
    def from_agent(  # type: ignore[overload-overlap]
        cls,
        agent: Graph,
        *,
        turn_metadata: TurnMetadata | None = None,
        model: str | Runnable[Any, Any] | None = None,
        system_prompt: str | None = None,
        messages_key: str = "messages",
        input_key: str | None = None,
        reply_key: str | None = None,
        unchecked_keys: Collection[str] = (),
    ) -> Connector[Graph]: ...
    @overload
    @classmethod
    def from_agent(
        cls, agent: Runnable[Any, Any], *, turn_metadata: TurnMetadata | None = None
    ) -> Connector[BaseChatModel]: ...
    @classmethod
    def from_agent(
        cls,
        agent: Any,
        *,
        turn_metadata: TurnMetadata | None = None,
        model: Any = None,
        system_prompt: str | None = None,
        messages_key: str = "messages",
        input_key: str | None = None,
        reply_key: str | None = None,
        unchecked_keys: Collection[str] = (),
    ) -> Connector[Any]:
        """A connector around a compiled `StateGraph`, or around a chat model.

        `build()` gives a guarded copy, and leaves `agent` as it is.

        Args:
            turn_metadata: Is given a graph's `context`, or a chat model's `RunnableConfig`.
            model: What judges ask, and what writes guided refusals. By default, the graph's own.
            system_prompt: The nodes' own system text, for input orbitals and guided refusals.
            messages_key: The key of the state that holds the conversation.
            input_key: The key that holds the user's text, if that is not given as a message.
            reply_key: The key in which nodes write the reply, as a text or as typed output.
            unchecked_keys: The keys in which a model's text need not pass the output chain.
        """
        keys = StateKeys(messages_key, input_key, reply_key, frozenset(unchecked_keys))
        if is_chat_model(agent) and not (model or system_prompt) and keys == StateKeys():
            return _ModelConnector(agent, turn_metadata)
        if not hasattr(type(agent), "get_state"):
            raise ChatomonConfigError(_NO_MODEL.format(kind=type(agent).__name__))
        from chatomon.connectors.langchain.graph import refuse_other_kinds
        from chatomon.connectors.langchain.survey import model_of

        refuse_other_kinds(agent)
        model = model_of(agent) if model is None else _chat_model(model)
        return _GraphConnector(agent, model, turn_metadata, keys=keys, system_prompt=system_prompt)


def _chat_model(model: Any) -> Any:
    if isinstance(model, str):
        from langchain.chat_models import init_chat_model

        return init_chat_model(model)
    if not is_chat_model(model):
        raise ChatomonConfigError(_NO_MODEL.format(kind=type(model).__name__))
    return model


class _ModelConnector(_BaseConnector[BaseChatModel]):
    tested_with: ClassVar = {"langchain-core": LangChainConnector.tested_with["langchain-core"]}

    def check_framework(self) -> None:
        if find_spec("langchain"):  # The trial needs an agent, which runs its tool.
            super().check_framework()

    def build(self, guard: Guard) -> BaseChatModel:
        return GuardedChatModel.around(self._model, guard=guard)

    def chat(
        self,
        agent: BaseChatModel,
        conversation_id: str | None = None,
        history: Sequence[Message] = (),
    ) -> Chat:
        from chatomon.connectors.langchain.chat import ModelChat

        return ModelChat(agent, conversation_id, history)
