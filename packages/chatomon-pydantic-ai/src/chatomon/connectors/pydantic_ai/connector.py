"""The connector, which builds atoms into PydanticAI agents."""

from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from typing import Any, ClassVar, Self

from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models import KnownModelName, Model
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from chatomon import ChatomonConfigError
from chatomon.connectors.base import Connector, Guard, TurnMetadata
from chatomon.connectors.pydantic_ai.agent import GuardedAgent, guarded
from chatomon.connectors.pydantic_ai.chat import PydanticAIChat
from chatomon.connectors.pydantic_ai.judge import Judge, provider_models
from chatomon.connectors.pydantic_ai.nucleus import max_tokens
from chatomon.schemas import Draft, Message, Question


class PydanticAIConnector(Connector[Agent[Any, Any]]):
    """Builds a `pydantic_ai.Agent`.

    Args:
        turn_metadata: Is given the run's `deps`.
        options: Go to `Agent`: `tools`, `output_type`, `model_settings` and the rest.
    """

    tested_with: ClassVar[Mapping[str, str]] = {"pydantic-ai-slim": "2.85.0"}
    sends_tenant_instructions = True

    def __init__(
        self,
        model: Model | KnownModelName | str | None,
        *,
        turn_metadata: TurnMetadata | None = None,
        **options: Any,
    ) -> None:
        super().__init__(turn_metadata=turn_metadata)
        if not isinstance(model, Model | str | None):
            raise ChatomonConfigError(
                f"PydanticAIConnector takes a model or its name, not {type(model).__name__}. "
                "For an agent, use PydanticAIConnector.from_agent()."
            )
        try:
            self._agent: Agent[Any, Any] = Agent(model, **options)
        except TypeError as error:
            raise ChatomonConfigError(f"Agent rejected the connector's options: {error}") from error

    @classmethod
    def from_agent(
        cls, agent: Agent[Any, Any], *, turn_metadata: TurnMetadata | None = None
    ) -> Self:
        """A connector that builds guarded copies of `agent`, as it is at the time of `build()`."""
        if not isinstance(agent, Agent):
            raise ChatomonConfigError(
                f"from_agent takes a pydantic_ai.Agent, not {type(agent).__name__}. If this wraps "
                "an agent, guard the agent inside it and wrap the result."
            )
        if isinstance(agent, GuardedAgent):
            raise ChatomonConfigError("This agent is guarded. Put all the orbitals in one atom.")
        connector = cls(None, turn_metadata=turn_metadata)
        connector._agent = agent
        return connector

    @property
    def max_tokens(self) -> int | None:
        return max_tokens(self._agent.model, self._agent.model_settings)

    @property
    def model_name(self) -> str | None:
        model = self._agent.model
        if not isinstance(model, Model):
            return model
        return ",".join(f"{each.system}:{each.model_name}" for each in provider_models(model))

    def on_scripted_model(
        self, write: Callable[[object], Draft], tool: Callable[..., str]
    ) -> "PydanticAIConnector":
        async def respond(messages: object, _: object) -> ModelResponse:
            draft = write(messages)
            calls = [ToolCallPart(call.name, call.arguments_json, call.id) for call in draft.calls]
            return ModelResponse(calls) if calls else ModelResponse([TextPart(draft.text)])

        async def stream(messages: object, _: object) -> AsyncIterator[Any]:
            draft = write(messages)
            calls = (
                DeltaToolCall(c.name, c.arguments_json, tool_call_id=c.id) for c in draft.calls
            )
            yield dict(enumerate(calls)) or draft.text

        return PydanticAIConnector(FunctionModel(respond, stream_function=stream), tools=[tool])

    def build(self, guard: Guard) -> Agent[Any, Any]:
        return guarded(self._agent, guard)

    async def ask(self, question: Question) -> Draft:
        return await Judge(self._agent.model).ask(question)

    def chat(
        self,
        agent: Agent[Any, Any],
        conversation_id: str | None = None,
        history: Sequence[Message] = (),
    ) -> PydanticAIChat:
        return PydanticAIChat(agent, conversation_id, history)
