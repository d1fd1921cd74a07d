"""Puts orbitals' questions to a bare model."""

from dataclasses import dataclass
from typing import Any

from pydantic_ai.direct import model_request
from pydantic_ai.messages import ModelRequest
from pydantic_ai.models import Model, infer_model
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.instrumented import InstrumentedModel
from pydantic_ai.models.wrapper import WrapperModel

from chatomon.connectors.pydantic_ai import internals
from chatomon.connectors.pydantic_ai.messages import read_draft
from chatomon.errors import ChatomonConfigError
from chatomon.schemas import Draft, Question

_NOT_FOR_QUESTIONS = frozenset(
    {"max_tokens", "tool_choice", "openai_conversation_id", "openai_previous_response_id"}
)


@dataclass(slots=True)
class Judge:
    model: Model | str | None

    async def ask(self, question: Question) -> Draft:
        if self.model is None:
            raise ChatomonConfigError(
                "ctx.ask has no model, since this agent chooses one later in the run. Give the "
                "agent a model, or pass ctx.ask(connector=...)."
            )
        model = infer_model(self.model)
        if isinstance(model, InstrumentedModel):  # Its spans would hold the text under check.
            model = model.wrapped
        settings: Any = {"openai_store": False} if _stores_by_default(model) else {}
        if question.max_tokens:
            settings["max_tokens"] = question.max_tokens
        response = await model_request(
            internals.without_settings(model, _NOT_FOR_QUESTIONS),
            [ModelRequest.user_text_prompt(question.prompt, instructions=question.instructions)],
            model_settings=settings,
            instrument=False,
        )
        return read_draft(response)


def _stores_by_default(model: Model) -> bool:
    """OpenAI's Responses API does, while many chat endpoints reject the setting that stops it."""
    if isinstance(model, WrapperModel):
        return _stores_by_default(model.wrapped)
    if isinstance(model, FallbackModel):
        return any(map(_stores_by_default, model.models))
    # By name, since importing the class needs the openai package.
    return any(cls.__name__ == "OpenAIResponsesModel" for cls in type(model).__mro__)
