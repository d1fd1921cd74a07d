"""The model gate: one call that LangChain has prepared, which the gate may make several times."""

import json
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing, suppress
from functools import partial
from typing import Any, cast, get_args
from uuid import uuid4

from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.messages.ai import UsageMetadata, add_ai_message_chunks, add_usage
from langchain_core.messages.utils import message_chunk_to_message
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from pydantic import TypeAdapter

from chatomon.connectors.langchain import drafts, providers
from chatomon.connectors.langchain.binding import Binding, names_of, validator_of
from chatomon.connectors.langchain.callbacks import without_callbacks
from chatomon.connectors.langchain.extras import with_citations_on_text
from chatomon.connectors.langchain.hang_up import open_stream
from chatomon.connectors.langchain.inner_model import Asker, InnerModel
from chatomon.connectors.langchain.messages import (
    TRANSLATOR,
    calls_in,
    role_of,
    text_of,
    to_native,
    with_every_result,
)
from chatomon.connectors.langchain.providers import Keywords
from chatomon.connectors.langchain.run_state import RunState
from chatomon.engine import (
    Aside,
    Item,
    Nucleus,
    Reply,
    Request,
    Validator,
    read_call,
    respond,
    stream,
)
from chatomon.schemas import Draft, ToolCall


class ModelCall(Nucleus):
    def __init__(
        self,
        run: RunState,
        binding: Binding,
        messages: list[BaseMessage],
        keywords: Keywords,
        config: RunnableConfig,
        sync: bool,
    ) -> None:
        self.run, self.binding, self.keywords, self.sync = run, binding, keywords, sync
        self.messages = with_every_result(messages)
        self.config = config
        self.prepared = prepared = self._model_for(Request())
        self.model_name: str | None = None
        self.usage: UsageMetadata | None = None
        """The tokens of all drafts so far."""
        self.max_tokens, self.asks = prepared.max_tokens, Asker(prepared, sync)
        if messages and role_of(messages[0]) == "system":
            self.instructions = text_of(messages[0])
        declared = [*binding.tools, *(prepared.keywords.get("tools") or ())]
        self.tool_names = set(names_of(declared)).difference(binding.output_tools)
        self.has_tools = bool(self.tool_names or (declared and not binding.output_tools))
        self.has_other_tools = run.setup.tools_vary
        if binding.output_tools:
            self.form = "tool"
        elif binding.schema is not None or "response_format" in {
            *binding.options,
            *prepared.keywords,
        }:
            self.form = "json"

    async def respond(self) -> AIMessage:
        return self._message(await without_callbacks(respond(self.run.turn, self)))

    async def pieces(self) -> AsyncGenerator[AIMessage, None]:
        """The chunks that may be shown, and after the last chunk the whole response."""
        turn, sent_asides, id, rest = self.run.turn, False, str(uuid4()), ""
        async with aclosing(stream(turn, self)) as pieces:
            while (piece := await without_callbacks(anext(pieces, None))) is not None:
                if isinstance(piece, Reply):
                    message = self._message(piece, id)
                    if rest and message.id == id:  # Or another branch has streamed the refusal.
                        yield AIMessageChunk(content=rest, id=id)
                    yield drafts.last_chunk(message, sent_asides)
                    yield message
                elif isinstance(piece, Aside):
                    sent_asides = True
                    yield piece.native.model_copy(update={"id": id})
                elif turn.has_ended():
                    rest += piece
                else:
                    yield AIMessageChunk(content=piece, id=id)

    async def call(self, request: Request) -> Draft:
        model, messages = self._prepare(request, streamed=False)
        try:
            return self._draft(await model.call(messages, self.sync))
        except Exception as error:
            return self._cut_draft(error)

    async def stream(self, request: Request) -> AsyncGenerator[str | Aside | Draft, None]:
        model, messages = self._prepare(request, streamed=True)
        seen: list[Any] = []
        try:
            async with open_stream(model, messages, self.sync) as chunks:
                async for chunk in chunks:
                    seen.append(chunk)
                    if aside := drafts.aside_in(chunk):
                        yield Aside(aside)
                    if text := text_of(chunk):
                        yield text
        except Exception as error:
            yield self._cut_draft(error)
            return
        if not seen:
            raise ValueError("The model's stream ended without a chunk.")
        whole = add_ai_message_chunks(*seen) if len(seen) > 1 else seen[0]
        yield self._draft(with_citations_on_text(cast(AIMessage, message_chunk_to_message(whole))))

    def prepared_items(self) -> Iterable[Item]:
        return TRANSLATOR.items(self.messages)

    def validator(self, tool: str | None) -> Validator | None:
        if tool is None:
            return validator_of(self.binding.schema)
        named = (t for t in self.binding.tools if isinstance(t, BaseTool) and t.name == tool)
        return validator_of(next(named, None))

    def _prepare(self, request: Request, streamed: bool) -> tuple[InnerModel, list[BaseMessage]]:
        model = self.prepared if request.as_prepared else self._model_for(request)
        if self.form == "json" and self.run.turn.enforces("output"):
            keywords = providers.without_parsing(model.model, model.keywords, streamed)
            model = InnerModel(model.model, keywords)
        return model, self.messages + to_native(request.messages)

    def _model_for(self, request: Request) -> InnerModel:
        binding = self.binding
        only_output = bool(binding.output_tools) and request.typed and not request.tools
        model = binding.forcing_output() if only_output else binding.prepared
        if self.keywords:
            model = InnerModel.of(model.model, **{**model.keywords, **self.keywords})
        change = partial(self._changed, tools=request.tools or only_output, typed=request.typed)
        return model.each(change, self.config)

    def _changed(self, inner: InnerModel, tools: bool, typed: bool) -> InnerModel:
        model, keywords = inner.model, inner.keywords
        if not self.run.turn.use_provider_history(providers.options_of(model), keywords):
            keywords = providers.without_storage(model, keywords)
        if not tools:
            keywords = providers.without_tools(model, keywords)
        if not typed:
            keywords = providers.without_format(keywords)
        return inner if keywords is inner.keywords else InnerModel(model, keywords)

    def _draft(self, message: Any) -> Draft:
        self.model_name = message.response_metadata.get("model_name")
        if usage := message.usage_metadata:
            self.usage = add_usage(self.usage, usage) if self.usage else usage
        needs_stop_reason = providers.sends_stop_reason(self.prepared.model)
        return drafts.draft_of(message, self.binding.output_tools, needs_stop_reason)

    def _cut_draft(self, error: Exception) -> Draft:
        """Raise the error, unless it holds a draft that output orbitals must see first."""
        if self.run.turn.enforces("output") and (message := providers.cut_response(error)):
            return self._draft(message)
        raise error

    def _message(self, reply: Reply, id: str | None = None) -> AIMessage:
        if reply.draft:
            native = reply.draft.native
        else:  # LangChain counts tokens by the name of the model.
            native = AIMessage("", response_metadata={"model_name": self.model_name})
            id = self.run.refusal_id(id or str(uuid4()))
        calls = list(reply.calls)
        if reply.output is not None:
            calls.append(self._output_call(native, reply.output))
        message = drafts.message_of(reply, native, calls)
        if self.form == "json" and not (reply.draft or reply.refused):
            message.additional_kwargs["parsed"] = json.loads(reply.text)
        elif self.form == "json" and not calls:
            with suppress(ValueError):  # A node will parse the JSON, and write the value.
                self.run.turn.note_checked(json.loads(reply.text))
                if schema := providers.parsed_type(self.prepared.model, self.prepared.keywords):
                    message.additional_kwargs["parsed"] = schema.model_validate_json(reply.text)
        metadata = {**message.response_metadata, **reply.metadata}
        message = message.model_copy(
            update={"response_metadata": metadata, "usage_metadata": self.usage}
        )
        message.id = id or message.id
        self.run.note_response(message, reply)
        return message

    def _output_call(self, native: AIMessage, output: str) -> ToolCall:
        """A call of the output tool that the model chose or, in a typed refusal, that fits."""
        names = self.binding.output_tools
        for call in calls_in(native):
            if call.name in names:
                return read_call(call.name, output, call.id)
        name = names[0]
        for member in reversed(get_args(self.binding.schema)):
            with suppress(ValueError):
                TypeAdapter(member).validate_json(output)
                name = member.__name__ if member.__name__ in names else name
        return read_call(name, output, f"call_{uuid4().hex}")
