"""A turn whose orbitals ask the script, whichever model they would ask."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from chatomon.engine import Engine, Turn
from chatomon.schemas import Asks, Question
from chatomon.testing.script import Answers, Judges, OutOfScript

if TYPE_CHECKING:
    from pydantic import BaseModel


class ScriptedTurn(Turn):
    """`live` is the model that takes questions when the script has no answer, if any may."""

    unscripted: OutOfScript | None = None

    def __init__(
        self,
        engine: Engine,
        conversation_id: str | None,
        metadata: Mapping[str, Any] | None,
        max_tokens: int | None,
        answers: Answers,
        live: Asks | None,
    ) -> None:
        super().__init__(engine, conversation_id, metadata, max_tokens, live)
        self.choose_tenant()
        self._judges = Judges(answers)

    async def ask(
        self, orbital: str, question: Question, schema: "type[BaseModel] | None", model: Asks | None
    ) -> Any:
        scripted = self._judges.model_for(orbital)
        if scripted is None and self.model is None:
            self.unscripted = OutOfScript(
                f"{orbital!r} asked a model, and no answer is left. Add one to answers=[...]."
            )
            raise self.unscripted
        return await super().ask(orbital, question, schema, scripted or model)
