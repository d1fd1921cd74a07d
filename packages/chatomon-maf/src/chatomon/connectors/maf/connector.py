"""The connectors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar
from uuid import uuid4

from agent_framework import Agent, AgentMiddlewareLayer, HistoryProvider, RawAgent

from chatomon import ChatomonConfigError
from chatomon.connectors.base import Connector, Guard, TurnMetadata
from chatomon.connectors.maf import clients
from chatomon.connectors.maf.chat import MAFChat
from chatomon.connectors.maf.entry import EntryGate
from chatomon.connectors.maf.middleware import GateProvider
from chatomon.connectors.maf.scripted import ScriptedClient
from chatomon.schemas import Draft, Message, Question

if TYPE_CHECKING:
    from agent_framework import SupportsChatGetResponse
    from agent_framework_foundry import FoundryAgent  # noqa: F401 (named in a base class)

Native = TypeVar("Native", bound="RawAgent[Any]")


class _AgentConnector(Connector[Native]):
    """Builds guarded copies of one native agent, which share its client and tools."""

    tested_with: ClassVar = {"agent-framework-core": "1.29.0"}
    sends_tenant_instructions = True

    def __init__(self, agent: Native, turn_metadata: TurnMetadata | None, keeps_id: bool) -> None:
        super().__init__(turn_metadata=turn_metadata)
        if not (isinstance(agent, RawAgent) and isinstance(agent, AgentMiddlewareLayer)):
            raise ChatomonConfigError(
                f"from_agent takes an Agent or a FoundryAgent, not {type(agent).__name__}: the "
                "guard needs middleware and a chat client. In a workflow, guard each agent."
            )
        if any(isinstance(provider, GateProvider) for provider in agent.context_providers):
            raise ChatomonConfigError("This agent is guarded. Put all its orbitals in one atom.")
        clients.require_layers(agent.client)
        self._agent: Native = agent
        self._keeps_id: bool = keeps_id

    @classmethod
    def from_agent(cls, agent: Native, *, turn_metadata: TurnMetadata | None = None) -> Self:
        """A connector around an agent that exists, which is left as it is."""
        connector = cls.__new__(cls)
        _AgentConnector.__init__(connector, agent, turn_metadata, keeps_id=True)
        return connector

    @property
    def max_tokens(self) -> int | None:
        limit: int | None = self._agent.default_options.get("max_tokens")
        return limit

    @property
    def model_name(self) -> str | None:
        client = self._agent.client
        model = getattr(client, "agent_name", None) or getattr(client, "model", None)
        return f"{type(client).__name__}:{self._agent.default_options.get('model') or model}"

    def on_scripted_model(
        self, write: Callable[[object], Draft], tool: Callable[..., str]
    ) -> MAFConnector:
        return MAFConnector(ScriptedClient(write), tools=[tool])

    def build(self, guard: Guard) -> Native:
        clients.check_options(guard, self._agent.default_options)
        agent = copy(self._agent)
        agent.id = agent.id if self._keeps_id else str(uuid4())
        agent.name = agent.name or guard.name
        agent.mcp_tools = list(agent.mcp_tools)
        agent.default_options = options = dict(agent.default_options)
        options["tools"] = list(options.get("tools", ()))
        if getattr(agent.client, "STORES_BY_DEFAULT", False):
            options["store"] = False
        # Other providers may add instructions of the agent's, and the atom's follow those too.
        after_providers = guard.instructions
        if after_providers and all(isinstance(p, HistoryProvider) for p in agent.context_providers):
            both = filter(None, (options.get("instructions"), guard.instructions))
            options["instructions"], after_providers = "\n".join(both), None
        provider = GateProvider(guard, after_providers)
        agent.middleware = [EntryGate(provider), *(agent.middleware or ())]
        agent.context_providers = [*agent.context_providers, provider]
        return agent

    async def ask(self, question: Question) -> Draft:
        model = clients.BareModel(self._agent.client, self._agent.default_options.get("model"))
        return await model.ask(question)

    def chat(
        self, agent: Native, conversation_id: str | None = None, history: Sequence[Message] = ()
    ) -> MAFChat:
        return MAFChat(agent, conversation_id, history)


class MAFConnector(_AgentConnector[Agent[Any]]):
    """Builds an `agent_framework.Agent` on a chat client.

    Args:
        turn_metadata: Is given the run's `AgentContext`.
        **options: For `Agent`: `tools`, `default_options`, `context_providers` and so on.
    """

    def __init__(
        self,
        client: SupportsChatGetResponse[Any],
        *,
        turn_metadata: TurnMetadata | None = None,
        **options: Any,
    ) -> None:
        clients.require_layers(client)
        super().__init__(Agent(client, **options), turn_metadata, keeps_id="id" in options)


class MAFFoundryConnector(_AgentConnector["FoundryAgent"]):
    """Builds a `FoundryAgent`, which talks to an agent that is defined in a Foundry project.

    Args:
        turn_metadata: Is given the run's `AgentContext`.
        **options: For `FoundryAgent`: `project_endpoint`, `agent_name`, `credential` and so on.
    """

    def __init__(self, *, turn_metadata: TurnMetadata | None = None, **options: Any) -> None:
        try:
            import agent_framework_foundry as foundry
        except ModuleNotFoundError as error:
            raise ChatomonConfigError(
                "MAFFoundryConnector needs the foundry extra: install chatomon-maf[foundry]."
            ) from error
        super().__init__(foundry.FoundryAgent(**options), turn_metadata, keeps_id="id" in options)
