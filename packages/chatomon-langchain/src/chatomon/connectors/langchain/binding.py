"""What a model is offered: tools, an output tool, a response format."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableParallel, RunnableSequence
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import TypeAdapter

from chatomon.connectors.langchain.inner_model import STRUCTURED_OUTPUT, InnerModel, Model
from chatomon.engine import Validator


@dataclass(frozen=True, slots=True)
class Binding:
    model: Any
    """The user's model, as it was given."""
    prepared: InnerModel
    """The model with all that it is offered."""
    schema: Any = None
    """The type of the typed output."""
    tools: Sequence[Any] = ()
    """All tools, the output tools too, as `bind_tools` was given them."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """The keywords of `bind_tools`."""
    output_tools: Sequence[str] = ()

    def with_tools(self, tools: Sequence[Any], options: Mapping[str, Any]) -> "Binding":
        prepared = InnerModel.of(self.model.bind_tools(tools, **options))
        schema = self.schema or options.get("response_format")
        outputs = [tool.name for tool in tools if _is_only_a_schema(tool)]
        if structured := options.get(STRUCTURED_OUTPUT):
            schema = structured["schema"]
            outputs = names_of([convert_to_openai_tool(tool) for tool in tools])
        return Binding(self.model, prepared, schema, tools, options, outputs)

    def with_output(self, bound: Model, schema: Any) -> "Binding":
        """`bound` is the model as its `with_structured_output` has bound it."""
        prepared = InnerModel.of(bound)
        tools = () if "response_format" in prepared.keywords else prepared.keywords.get("tools", ())
        return Binding(self.model, prepared, schema or {}, output_tools=names_of(tools))

    def forcing_output(self) -> InnerModel:
        """The model with all its tools declared, and with the output tool as its only choice."""
        if len(self.output_tools) > 1 or len(self.tools) < 2:
            return self.prepared
        options = {**self.options, "tool_choice": self.output_tools[0]}
        return InnerModel.of(self.model.bind_tools(self.tools, **options))


def _is_only_a_schema(tool: object) -> bool:
    """Whether this is how `create_agent` offers an output tool."""
    return type(tool) is StructuredTool and not (tool.func or tool.coroutine)


def names_of(tools: Sequence[Any]) -> list[str]:
    """The names of tools, and of declarations in OpenAI's or Anthropic's form."""
    declared = (tool.get("function", tool) for tool in tools if isinstance(tool, dict))
    names = [tool.name for tool in tools if isinstance(tool, BaseTool)]
    return names + [tool["name"] for tool in declared if "name" in tool]


def with_model_replaced(chain: Any, replacement: Callable[[Model], Model]) -> Model | None:
    """A copy of a chain that begins with a chat model. None if it begins with anything else."""
    if isinstance(chain, RunnableSequence):
        first = with_model_replaced(chain.first, replacement)
        return first and RunnableSequence(first, *chain.steps[1:])
    if isinstance(chain, RunnableParallel) and list(chain.steps__) == ["raw"]:
        raw = with_model_replaced(chain.steps__["raw"], replacement)
        return raw and RunnableParallel(raw=raw)
    return replacement(chain) if isinstance(InnerModel.of(chain).model, BaseChatModel) else None


def validator_of(schema: Any) -> Validator | None:
    """Tells whether JSON fits a tool's arguments or a type. Its work is done only on an edit."""
    if schema is None or isinstance(schema, dict):
        return None

    def validate(text: str) -> object:
        kind = schema.tool_call_schema if isinstance(schema, BaseTool) else schema
        if isinstance(kind, dict):
            raise ValueError("A JSON Schema is not validated.")
        return TypeAdapter(kind).validate_json(text)

    return validate
