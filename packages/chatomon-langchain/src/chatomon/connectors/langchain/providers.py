"""The keywords in which LangChain's chat models differ from one another."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from langchain_core.messages import AIMessage, UsageMetadata
from pydantic import BaseModel

from chatomon.connectors.base import without_provider_history
from chatomon.connectors.langchain import _compat
from chatomon.connectors.langchain.extras import without

Keywords = Mapping[str, Any]

TOKEN_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "num_predict")
OPENAI, CLAUDE, BEDROCK = "BaseChatOpenAI", "ChatAnthropic", "ChatBedrockConverse"
GEMINI, OLLAMA = "ChatGoogleGenerativeAI", "ChatOllama"
_KNOWN = {OPENAI, CLAUDE, BEDROCK, GEMINI, OLLAMA}
_NO_TOOL_CHOICE = {OPENAI: "none", GEMINI: "none", CLAUDE: {"type": "none"}}
_FORMATS: tuple[str, ...] = ("response_format", "format", "textFormat", "response_mime_type")
_FORMATS += ("response_json_schema", "_structured_output_schema")


def client_of(model: object) -> str | None:
    """Which of the known chat models this one is, or inherits from."""
    kind: Any = type(model)
    return _known_base(kind)


@cache
def _known_base(kind: Any) -> str | None:
    return next((base.__name__ for base in kind.__mro__ if base.__name__ in _KNOWN), None)


def without_tools(model: Any, keywords: Keywords) -> Keywords:
    """Keywords with which the model calls no tool. The tools stay declared wherever they can."""
    client, kept = client_of(model), without(keywords, ("tool_choice", "tool_config"))
    if keywords.get("tools") and client in _NO_TOOL_CHOICE:
        return {**kept, "tool_choice": _NO_TOOL_CHOICE[client]}
    if keywords.get("tools") and client == BEDROCK:  # Bedrock has no switch, but Claude has.
        if model.provider == "anthropic":
            fields = keywords.get("additional_model_request_fields") or {}
            kept["additional_model_request_fields"] = {**fields, "tool_choice": {"type": "none"}}
        return kept
    return without(kept, ("tools", "parallel_tool_calls"))


def without_format(keywords: Keywords) -> Keywords:
    """Keywords with which the model writes prose."""
    kept = without(keywords, (*_FORMATS, "output_config"))
    if others := without(keywords.get("output_config") or {}, _FORMATS):
        kept["output_config"] = others
    return kept


def without_storage(model: Any, keywords: Keywords) -> Keywords:
    """OpenAI's Responses API stores each request, unless it is told not to."""
    if client_of(model) != OPENAI or not _compat.uses_responses_api(model, keywords):
        return keywords
    is_chosen = settings_of(model, keywords).get("store") is not None
    return keywords if is_chosen else {**keywords, "store": False}


def settings_of(model: Any, keywords: Keywords) -> dict[str, Any]:
    """The settings of a call, wherever they were given."""
    given = {**options_of(model), **keywords}
    return {**given.get("model_kwargs", {}), **given, **(given.get("extra_body") or {})}


def options_of(model: Any) -> dict[str, Any]:
    """The settings that the model was made with."""
    names = getattr(model, "model_fields_set", ())
    return {name: value for name in names if (value := getattr(model, name)) or name == "store"}


def for_question(model: Any, max_tokens: int | None) -> tuple[Any, Keywords]:
    """A model and keywords for a call that has this limit and joins no provider's conversation."""
    options = options_of(model)
    update = dict.fromkeys(options) | without_provider_history(options)
    if client_of(model) == GEMINI and update == options:
        # Up to langchain-google-genai 4.3, deleting a copy closes the original's client.
        return model, {"max_output_tokens": max_tokens}
    limit = next((name for name in TOKEN_LIMITS if name in vars(model)), None)
    if limit:
        update[limit] = max_tokens
    # Claude refuses a limit below its thinking budget, and Anthropic's API requires a limit.
    if client_of(model) == CLAUDE:
        update.update(max_tokens=max_tokens or 4096, thinking=None)
    elif fields := update.get("additional_model_request_fields"):
        update["additional_model_request_fields"] = without(fields, ["thinking"])
    changed = model.model_copy(update=update)
    return changed, without_storage(changed, {})


def parsed_type(model: Any, keywords: Keywords) -> type[BaseModel] | None:
    """The type into which OpenAI's client would parse the response."""
    schema = keywords.get("response_format") if client_of(model) == OPENAI else None
    return schema if isinstance(schema, type) and issubclass(schema, BaseModel) else None


def without_parsing(model: Any, keywords: Keywords, streamed: bool) -> Keywords:
    """Keywords for the same request. The client's error for bad JSON would quote the draft."""
    if not (schema := parsed_type(model, keywords)):
        return keywords
    if streamed and _compat.uses_responses_api(model, keywords):  # LangChain writes this schema.
        return {**keywords, "response_format": schema.model_json_schema(), "strict": True}
    from openai import pydantic_function_tool

    strict = pydantic_function_tool(schema)["function"]["parameters"]
    described = {"name": schema.__name__, "schema": strict, "strict": True}
    return {**keywords, "response_format": {"type": "json_schema", "json_schema": described}}


def cut_response(error: Any) -> AIMessage | None:
    """The response inside the error that OpenAI's client raises for typed output that was cut."""
    if type(error).__name__ != "LengthFinishReasonError":
        return None
    completion = error.completion
    metadata = {"finish_reason": "length", "model_name": completion.model}
    message = AIMessage(completion.choices[0].message.content or "", response_metadata=metadata)
    if used := completion.usage:
        message.usage_metadata = UsageMetadata(
            input_tokens=used.prompt_tokens,
            output_tokens=used.completion_tokens,
            total_tokens=used.total_tokens,
        )
    return message


def sends_stop_reason(model: Any) -> bool:
    """Whether each whole response of the model says why it stopped."""
    is_known = client_of(model) is not None
    return is_known and vars(model).get("require_finish_signal") is not False
