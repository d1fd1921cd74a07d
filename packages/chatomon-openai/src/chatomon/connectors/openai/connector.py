"""Builds an atom into a guarded OpenAI client."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

from openai import AsyncOpenAI, OpenAI

from chatomon import ChatomonConfigError, blocking
from chatomon.chat import Chat
from chatomon.connectors.base import Connector, Guard, TurnMetadata
from chatomon.connectors.openai._compat import Options
from chatomon.connectors.openai._scripted import scripted_client
from chatomon.connectors.openai.chat import ClientChat
from chatomon.connectors.openai.client import Client, Guarded, guarded
from chatomon.connectors.openai.protocol import ask
from chatomon.connectors.openai.transport import ClientUpstream
from chatomon.schemas import Draft, Message, Question


class OpenAIConnector(Connector[Client]):
    """Builds a copy of an OpenAI client whose chat completions are guarded.

    Args:
        client: An `OpenAI`, an `AsyncOpenAI` or a subclass, such as Azure's. It stays unguarded.
        model: The model for judges and for the neutral chat. Each request names its own.
        turn_metadata: Makes `ctx.metadata` from the body of the request.
    """

    tested_with: ClassVar[Mapping[str, str]] = {"openai": "3.77.0"}
    sends_tenant_instructions = True

    def __init__(
        self, client: Client, *, model: str, turn_metadata: TurnMetadata | None = None
    ) -> None:
        super().__init__(turn_metadata=turn_metadata)
        if not isinstance(client, OpenAI | AsyncOpenAI):
            raise ChatomonConfigError(
                f"client must be an OpenAI() or an AsyncOpenAI(), not {type(client).__name__}."
            )
        if isinstance(client, Guarded):
            raise ChatomonConfigError(
                "This client is guarded already, so a judge's questions would be checked too. "
                "Pass the plain client, and put all the orbitals in one atom."
            )
        if not (isinstance(model, str) and model.strip()):
            raise ChatomonConfigError('model must be the name of a model, such as "gpt-6.1-terra".')
        self.client, self.model = client, model
        self._chat_tools: Sequence[Callable[..., str]] = ()

    @property
    def model_name(self) -> str:
        return f"openai:{self.model}"

    def build(self, guard: Guard) -> Client:
        return guarded(self.client, guard)

    async def ask(self, question: Question) -> Draft:
        client = self.client
        options = Options(method="post", url="/chat/completions", security={"bearer_auth": True})
        asking = ask(ClientUpstream(client, client.request, options), self.model, question)
        return await (asking if isinstance(client, AsyncOpenAI) else blocking.off_loop(asking))

    def chat(
        self, agent: Client, conversation_id: str | None = None, history: Sequence[Message] = ()
    ) -> Chat:
        return ClientChat(agent, {"model": self.model}, conversation_id, history, self._chat_tools)

    def on_scripted_model(
        self, write: Callable[[object], Draft], tool: Callable[..., str]
    ) -> Connector[Any]:
        client = scripted_client(write, isinstance(self.client, AsyncOpenAI))
        trial = OpenAIConnector(client, model="scripted")
        trial._chat_tools = [tool]
        return trial
