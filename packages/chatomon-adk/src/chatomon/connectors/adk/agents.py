"""What the guard reads from agents and tools: trees, schemas and callbacks."""

import inspect
import json
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from typing import Any, NamedTuple

from google.adk.agents import BaseAgent
from google.adk.models import LlmRequest
from google.adk.tools import BaseTool
from google.adk.workflow import BaseNode
from google.genai import types
from pydantic import TypeAdapter

from chatomon import blocking
from chatomon.engine import Validator


class KnownTools(NamedTuple):
    """The tools of all of an app's agents, as far as they are known before it runs."""

    names: frozenset[str]
    is_complete: bool


def agents_in(node: BaseNode) -> Iterator[BaseAgent]:
    """The agents of a tree or a workflow, as far as they are known before it runs."""
    if isinstance(node, BaseAgent):
        yield node
    graph = getattr(node, "graph", None)
    for child in graph.nodes if graph else getattr(node, "sub_agents", ()):
        yield from agents_in(child)


def output_validator(agent: Any) -> Validator | None:
    schema = getattr(agent, "output_schema", None)
    return None if schema is None or isinstance(schema, dict | types.Schema) else _validator(schema)


@lru_cache(maxsize=256)
def _validator(schema: Any) -> Validator:
    return TypeAdapter(schema).validate_json


def arguments_validator(tool: BaseTool | None) -> Validator | None:
    return partial(_validate_arguments, tool) if tool else None


def _validate_arguments(tool: BaseTool, arguments: str) -> None:
    """Validate by the schema that the model is sent. This runs only for an edited call."""
    from jsonschema import Draft202012Validator as Schema
    from referencing import Registry  # With an empty one, no `$ref` is fetched from the network.

    request = LlmRequest()
    request.append_tools([tool])
    declared = request.config.model_dump()["tools"][0]["function_declarations"][0]
    schema = declared["parameters_json_schema"]
    if schema is None:
        parameters = types.Schema.model_validate(declared["parameters"])
        schema = parameters.json_schema.model_dump(mode="json", by_alias=True, exclude_none=True)
    validator = Schema(schema, registry=Registry(), format_checker=Schema.FORMAT_CHECKER)
    validator.validate(json.loads(arguments))


async def first_answer(callbacks: Iterable[Callable[..., Any]], **arguments: Any) -> Any:
    """Run an agent's callbacks as ADK does: by position if their parameters have other names."""
    for callback in callbacks:
        try:
            inspect.signature(callback).bind(**arguments)
            call = partial(callback, **arguments)
        except TypeError:
            call = partial(callback, *arguments.values())
        if (answer := await blocking.resolved(call())) is not None:
            return answer
    return None
