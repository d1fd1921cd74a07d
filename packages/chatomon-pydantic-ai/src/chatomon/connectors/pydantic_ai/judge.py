"""Puts orbitals' questions to a bare model."""

from contextlib import nullcontext
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from pydantic_ai.direct import model_request
from pydantic_ai.messages import ModelRequest
from pydantic_ai.models import Model, infer_model
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.instrumented import InstrumentedModel
from pydantic_ai.models.wrapper import WrapperModel

from chatomon import ChatomonConfigError
from chatomon.connectors.base import without_provider_history
from chatomon.connectors.pydantic_ai import _compat
from chatomon.connectors.pydantic_ai.responses import read_draft
from chatomon.schemas import Draft, Question

_NOT_FOR_QUESTIONS = "max_tokens", "tool_choice"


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
        settings: Any = {"openai_store": False} if stores_by_default(model) else {}
        if question.max_tokens:
            settings["max_tokens"] = question.max_tokens
        prompt = ModelRequest.user_text_prompt(question.prompt, instructions=question.instructions)
        _compat.refresh_http_client(model)
        async with model if isinstance(self.model, str) else nullcontext():
            bare = _compat.with_settings(model, _for_questions)
            response = await model_request(
                bare, [prompt], model_settings=settings, instrument=False
            )
        return read_draft(response)


def _for_questions(settings: dict[str, Any]) -> dict[str, Any]:
    kept = without_provider_history(settings)
    return {name: value for name, value in kept.items() if name not in _NOT_FOR_QUESTIONS}


def provider_models(model: Model) -> list[Model]:
    """The models that send the requests, inside any wrappers and fallbacks."""
    if isinstance(model, WrapperModel):
        return provider_models(model.wrapped)
    if isinstance(model, FallbackModel):
        return [inner for member in model.models for inner in provider_models(member)]
    return [model]


def stores_by_default(model: Model) -> bool:
    """OpenAI's Responses API does. Many chat endpoints reject the setting that stops it."""
    return any(_uses_responses_api(type(inner)) for inner in provider_models(model))


@lru_cache(maxsize=256)
def _uses_responses_api(kind: type) -> bool:
    return any(cls.__name__ == "OpenAIResponsesModel" for cls in kind.__mro__)  # It needs `openai`.
