"""The connector."""

from collections.abc import Sequence

from chatomon import _validation
from chatomon._fingerprint import describe_function
from chatomon.connectors.base import Connector, Guard, TurnMetadata
from chatomon.connectors.function.agent import FunctionAgent
from chatomon.connectors.function.chat import FunctionChat
from chatomon.connectors.function.model import Model, ModelFunction, Prompt
from chatomon.errors import ChatomonConfigError
from chatomon.schemas import Draft, Message, Question


class FunctionConnector(Connector[FunctionAgent]):
    """Guards a function, sync or async, that takes a `Prompt` and returns or yields text.

    To report tokens or a cut-off reply, it returns a `Draft`, or yields one after its text.

    Args:
        max_tokens: The limit that the function keeps to, for orbitals and the `Prompt`.
        turn_metadata: Is given the run's `context`.
    """

    sends_tenant_instructions = True
    sees_tools = False

    def __init__(
        self,
        function: ModelFunction,
        *,
        max_tokens: int | None = None,
        turn_metadata: TurnMetadata | None = None,
    ) -> None:
        super().__init__(turn_metadata=turn_metadata)
        if not callable(function):
            raise ChatomonConfigError("FunctionConnector takes a function from messages to text.")
        self._model = Model(function)
        self._max_tokens = (
            None if max_tokens is None else _validation.integer("max_tokens", max_tokens)
        )

    @property
    def max_tokens(self) -> int | None:
        return self._max_tokens

    @property
    def model_name(self) -> str:
        """The function's name and a hash of its code."""
        return "{function}:{code}".format_map(describe_function(self._model.function))

    def build(self, guard: Guard) -> FunctionAgent:
        return FunctionAgent(self._model, guard)

    async def ask(self, question: Question) -> Draft:
        prompt = Prompt([Message("user", question.prompt)])
        prompt.instructions, prompt.max_tokens = question.instructions, question.max_tokens
        return await self._model.draft(prompt)

    def chat(
        self,
        agent: FunctionAgent,
        conversation_id: str | None = None,
        history: Sequence[Message] = (),
    ) -> FunctionChat:
        return FunctionChat(agent, conversation_id, history)
