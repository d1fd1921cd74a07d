"""The base class of connectors."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Generic, TypeVar

from chatomon import _validation
from chatomon.atom import Guard
from chatomon.chat import Chat
from chatomon.engine.provider_history import without_provider_history
from chatomon.schemas import Draft, Message, Question

Agent = TypeVar("Agent")

TurnMetadata = Callable[[Any], Mapping[str, Any] | None]

__all__ = ["Connector", "Guard", "TurnMetadata", "without_provider_history"]


class Connector(ABC, Generic[Agent]):
    """Builds atoms into the agents of one framework, by way of the gates in `chatomon.engine`.

    Args:
        turn_metadata: Makes `ctx.metadata` from the run's own deps, context or state.
    """

    tested_with: ClassVar[Mapping[str, str]] = {}
    """The newest release of each of the framework's packages on which the suite has passed.

    On a newer one, the first `build()` plays a trial turn, for which it needs `on_scripted_model`.
    """

    sends_tenant_instructions: ClassVar[bool] = False
    """Whether each run sends `guard.instructions_for(turn)`, so that tenants can have their own."""

    sees_tools: ClassVar[bool] = True
    """Whether tool calls and their results pass this connector, so that tool orbitals can run."""

    def __init__(self, *, turn_metadata: TurnMetadata | None = None) -> None:
        _validation.function("turn_metadata", turn_metadata)
        self.turn_metadata = turn_metadata

    @property
    def max_tokens(self) -> int | None:
        """The framework's setting, as far as it is known before a run. Read in every turn."""
        return None

    @property
    def model_name(self) -> str | None:
        """Which model `ask` calls, such as `"openai:gpt-6.1-terra"`, or `None` if that is unknown.

        It is part of the fingerprint of a judge that uses this connector. So it must be the same
        in every process, and hold no secret.
        """
        return None

    def on_scripted_model(
        self, write: Callable[[object], Draft], tool: Callable[..., str]
    ) -> "Connector[Any]":
        """A connector of this kind, with only this tool, on a model that runs in this process.

        The model passes each native request to `write`, and answers with the text and the calls of
        the draft that it gets back, whole or streamed. It keeps neither.
        """
        raise NotImplementedError("A connector that sets tested_with needs on_scripted_model.")

    def check_framework(self) -> None:
        """Refuse a release of the framework that is newer than those tested, if it leaks."""
        if self.tested_with:
            from chatomon.connectors._startup_check import check_new_releases

            check_new_releases(self)

    @abstractmethod
    def build(self, guard: Guard) -> Agent:
        """A new native agent. One connector can build many, so this changes nothing on it."""

    @abstractmethod
    async def ask(self, question: Question) -> Draft:
        """Call the bare model: no tools, storage, hooks or stream, and no other settings."""

    @abstractmethod
    def chat(
        self, agent: Agent, conversation_id: str | None = None, history: Sequence[Message] = ()
    ) -> Chat:
        """Open a neutral chat on an agent from `build`, with `history` stored to begin with."""
