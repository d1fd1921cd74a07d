"""One request that PydanticAI has prepared, which the model gate may send several times."""

from collections.abc import AsyncGenerator, Mapping
from dataclasses import replace
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.messages import (
    InstructionPart,
    ModelMessage,
    ModelResponse,
    ModelResponsePart,
    PartDeltaEvent,
    PartStartEvent,
    SystemPromptPart,
    TextPart,
    TextPartDelta,
    ThinkingPart,
    ToolCallPart,
)
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.settings import ModelSettings

from chatomon.connectors.pydantic_ai import _compat, tools
from chatomon.connectors.pydantic_ai.judge import Judge, provider_models, stores_by_default
from chatomon.connectors.pydantic_ai.messages import MessageTranslator
from chatomon.connectors.pydantic_ai.responses import read_draft, write_message, write_reply
from chatomon.connectors.pydantic_ai.state import RunState
from chatomon.engine import Aside, Instruction, Item, Nucleus, Reply, Request, Validator
from chatomon.schemas import Draft

Prepared = tuple[list[ModelMessage], ModelSettings | None, ModelRequestParameters]


class StreamCancelled(Exception):
    """The reader has cancelled the stream, so the draft is neither checked nor rewritten."""


def max_tokens(model: object, *settings: object) -> int | None:
    """The limit that is set last, among the settings that are no functions."""
    for layer in (*reversed(settings), getattr(model, "settings", None)):
        if isinstance(layer, Mapping) and (limit := layer.get("max_tokens")):
            return int(limit)
    return None


def text_in(event: object) -> str:
    """The text that an event of a stream adds to the reply."""
    match event:
        case PartStartEvent(part=TextPart(content=text)):
            return text
        case PartDeltaEvent(delta=TextPartDelta(content_delta=text)):
            return text
    return ""


class ModelCall(Nucleus):
    model_stream: StreamedResponse | None = None
    """The model's own stream, for the latest draft."""
    latest: ModelResponse | None = None
    request = Request()

    def __init__(
        self, run: RunState, ctx: RunContext[Any], model: Model, prepared: Prepared
    ) -> None:
        self.run, self.ctx, self.model = run, ctx, model
        messages, settings, parameters = prepared
        layers = [settings or {}, *(inner.settings or {} for inner in provider_models(model))]
        keeps_history = run.turn.use_provider_history(*layers)
        is_chosen = keeps_history or any("openai_store" in layer for layer in layers)
        if stores_by_default(model) and not is_chosen:
            settings = _with(settings, openai_store=False)
        self.prepared = messages, settings, parameters
        if parameters.output_mode == "auto":
            _, parameters = model.prepare_request(settings, parameters)
        self.parameters = parameters
        self.output_tools = [tool.name for tool in parameters.output_tools]
        if parameters.output_mode == "tool":
            self.form = "text" if parameters.allow_text_output else "tool"
        elif parameters.output_mode != "text":
            self.form = "json"
        self.tool_names = [tool.name for tool in parameters.function_tools]
        self.has_tools = bool(self.tool_names)
        self.max_tokens = max_tokens(model, settings)
        self.instructions = _system_text(messages, parameters)
        self.asks = Judge(model)

    async def call(self, request: Request) -> Draft:
        return self.read(await self.model.request(*self._prepare(request)))

    async def stream(self, request: Request) -> AsyncGenerator[str | Aside | Draft, None]:
        async with self.model.request_stream(*self._prepare(request), self.ctx) as model_stream:
            self.model_stream = model_stream
            asides: set[int] = set()
            async for event in model_stream:
                if text := text_in(event):
                    yield text
                elif isinstance(event, PartStartEvent) and self.is_aside(event.part):
                    asides.add(event.index)
                    yield Aside(event)
                elif isinstance(event, PartDeltaEvent) and event.index in asides:
                    yield Aside(event)
            if model_stream.cancelled:
                raise StreamCancelled
            draft = self.read(model_stream.get())
        yield replace(draft, truncated=True) if _compat.was_cut_off(model_stream) else draft

    def prepared_items(self) -> list[Item]:
        instructions = InstructionPart.join(self.parameters.instruction_parts or ())
        messages = MessageTranslator(self.output_tools).items(self.prepared[0])
        return [Instruction(instructions or ""), *messages]

    def is_aside(self, part: ModelResponsePart) -> bool:
        """Whether a part may be streamed as it is written, if no output orbital minds."""
        if not isinstance(part, ToolCallPart):
            return not isinstance(part, TextPart)
        if part.tool_name in self.output_tools:
            return self.request.typed
        return self.request.tools and not self.run.turn.enforces("tool_call")

    def validator(self, tool: str | None) -> Validator | None:
        if tool is None:
            called = (call.tool_name for call in self.latest.tool_calls) if self.latest else ()
            tool = next((name for name in called if name in self.output_tools), None)
        if tool is not None:
            return tools.validator_by_name(self.ctx, tool)
        return _compat.text_validator(self.run.agent_run, self.ctx.validation_context)

    def read(self, response: ModelResponse) -> Draft:
        self.latest = response
        draft = read_draft(response, self.output_tools)
        return draft if draft.text else replace(draft, more=self._needs_no_text(response))

    def _needs_no_text(self, response: ModelResponse) -> bool:
        usual = TextPart, ThinkingPart, ToolCallPart
        return (
            response.state == "suspended"
            or not all(isinstance(part, usual) for part in response.parts)
            or (self.request.typed and _compat.allows_none(self.run.agent_run))
        )

    def write(self, reply: Reply) -> ModelResponse:
        response = write_reply(reply, self.output_tools)
        self.run.reply, self.run.response = reply, response
        if reply.draft is None:  # The tokens of rejected drafts are priced by these names.
            response.model_name = (self.latest or self.model).model_name
            response.provider_name = self.latest.provider_name if self.latest else None
        return response

    def _prepare(self, request: Request) -> Prepared:
        self.request = request
        messages, settings, parameters = self.prepared
        if request.messages:
            whole = [message for message in messages if message.state != "suspended"]
            messages = [*whole, *map(write_message, request.messages)]
        # Bedrock's client switches tools off by not declaring them, wherever Bedrock allows that.
        undeclares = self.model.system == "bedrock" and not request.tools
        if not request.tools and not (undeclares and request.typed and self.output_tools):
            settings = _with(settings, tool_choice="none")
        if (undeclares and not any(map(_has_calls, messages))) or (
            not request.typed and self.parameters.output_mode == "prompted"
        ):  # The prefix changes, and signed reasoning is valid only with the prefix that it saw.
            messages = list(map(_without_thinking, messages))
        if not request.typed:
            parameters = replace(
                parameters,
                function_tools=[*parameters.function_tools, *self.parameters.output_tools],
                output_mode="text",
                output_tools=[],
                output_object=None,
                prompted_output_template=None,
                allow_text_output=True,
            )
        return messages, settings, parameters


def _has_calls(message: ModelMessage) -> bool:
    return any(isinstance(part, ToolCallPart) for part in message.parts)


def _without_thinking(message: ModelMessage) -> ModelMessage:
    parts: Any = [part for part in message.parts if not isinstance(part, ThinkingPart)]
    return replace(message, parts=parts)


def _with(settings: ModelSettings | None, **more: Any) -> Any:
    return {**(settings or {}), **more}


def _system_text(messages: list[ModelMessage], parameters: ModelRequestParameters) -> str:
    first_parts = messages[0].parts if messages else ()
    texts = [part.content for part in first_parts if isinstance(part, SystemPromptPart)]
    instructions = InstructionPart.join(parameters.instruction_parts or ())
    return "\n\n".join(filter(None, (*texts, instructions)))
