"""The gate around the model.

It stands where ADK expects the model itself, so ADK's spans, plugins, callbacks and `output_key`
are only ever given the reply that was accepted.
"""

import inspect
import json
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass

from google.adk.agents import InvocationContext, LlmAgent
from google.adk.agents.readonly_context import ReadonlyContext
from google.adk.events import Event
from google.adk.flows.llm_flows.functions import generate_client_function_call_id
from google.adk.models import BaseLlm, LlmRequest, LlmResponse
from google.adk.tools.set_model_response_tool import SetModelResponseTool
from google.genai import types

from chatomon import blocking
from chatomon.connectors.adk import agents, extras, hosted, messages, providers
from chatomon.engine import (
    Aside,
    Instruction,
    Item,
    Nucleus,
    Reply,
    Request,
    Turn,
    Validator,
    respond,
    to_text,
)
from chatomon.engine import stream as stream_reply
from chatomon.schemas import Draft, Message, Question, Usage

Counts = types.GenerateContentResponseUsageMetadata

OUTPUT_TOOL = SetModelResponseTool.NAME
_IDENTITY = re.compile(r"You are an agent\. Your internal name is .*\n*")
"""What ADK adds to the instructions of every agent."""

_COUNTS = tuple(name for name in Counts.model_fields if name.endswith("_count"))
_NO_TOKENS = dict.fromkeys(("prompt_token_count", "candidates_token_count", "total_token_count"), 0)
"""For a reply that took no model call, since ADK warns of a response without counts."""

_MOST_BUFFERED = 1000
"""Chunks that a client may have in hand. The limit also stops a local model that never waits."""


@dataclass(frozen=True, slots=True)
class ModelGate:
    """Answers ADK's calls to one agent's model."""

    turn: Turn
    agent: LlmAgent
    model: BaseLlm
    tools: agents.KnownTools
    released: set[str]
    """Gains each piece of text that is streamed, so that the event gate lets that piece pass."""

    async def respond(self, prepared: LlmRequest, cached: LlmResponse | None = None) -> LlmResponse:
        call = ModelCall(self, prepared, cached)
        return call.response(await respond(self.turn, call))

    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse, None]:
        if not stream:
            yield await self.respond(llm_request)
            return
        call = ModelCall(self, llm_request)
        async with aclosing(stream_reply(self.turn, call)) as pieces:
            async for piece in pieces:
                if isinstance(piece, Reply):
                    yield call.response(piece)
                elif not self.turn.owed_refusal():
                    if isinstance(piece, Aside):
                        part = piece.native
                    else:
                        part = types.Part(text=piece)
                        self.released.add(piece)
                    content = types.Content(role="model", parts=[part])
                    yield LlmResponse(content=content, partial=True)


class ModelCall(Nucleus):
    """One model call that ADK has prepared. `cached` is a callback's answer to that call."""

    def __init__(
        self, gate: ModelGate, prepared: LlmRequest, cached: LlmResponse | None = None
    ) -> None:
        self.gate, self.prepared, config = gate, prepared, prepared.config
        self.max_tokens = config.max_output_tokens
        self.instructions = _IDENTITY.sub("", to_text(config.system_instruction or "")).strip()
        self.wrapper: str | None = None
        """The output tool's one parameter, where the output is not an object."""
        output_tool = prepared.tools_dict.get(OUTPUT_TOOL)
        self.has_tools = len(prepared.tools_dict) > bool(output_tool)
        self.tool_names = gate.tools.names.union(prepared.tools_dict)
        self.has_other_tools = not gate.tools.is_complete
        if isinstance(output_tool, SetModelResponseTool):
            self.form = "tool"
            if not hasattr(output_tool.output_schema, "model_fields"):
                (self.wrapper,) = inspect.signature(output_tool.func).parameters
        elif gate.agent.output_schema and gate.agent.mode != "task":
            self.form = "json"
        if cached:
            self.supplied = self._draft(cached.model_copy(deep=True), model=None)

    def validator(self, tool: str | None) -> Validator | None:
        if tool is None:
            return agents.output_validator(self.gate.agent)
        return agents.arguments_validator(self.prepared.tools_dict.get(tool))

    async def call(self, request: Request) -> Draft:
        model = self.gate.model
        return self._draft(await _whole_response(model, self._request(request)), model)

    async def stream(self, request: Request) -> AsyncGenerator[str | Aside | Draft, None]:
        whole: list[LlmResponse] = []
        has_streamed = False
        responses = self.gate.model.generate_content_async(self._request(request), stream=True)
        async with aclosing(responses):
            try:
                async for response in responses:
                    if not response.partial:
                        whole.append(response)
                        continue
                    for part in messages.parts_of(response):
                        if part.text and not part.thought:
                            has_streamed = True
                            yield part.text
                        elif part.text or part.inline_data:
                            yield Aside(part)
            except GeneratorExit:
                await blocking.cancel_next_wait(responses, _MOST_BUFFERED)
                raise
        draft = self._draft(_joined(whole), self.gate.model)
        if not has_streamed:
            yield draft.text
        yield draft

    def prepared_items(self) -> list[Item]:
        contents = self.prepared.contents
        events = (Event(author=content.role or "user", content=content) for content in contents)
        system = to_text(self.prepared.config.system_instruction or "")
        return [Instruction(system), *messages.TRANSLATOR.items(events)]

    def _request(self, request: Request) -> LlmRequest:
        """Always a copy: models change what they are given, and ADK traces the original."""
        contents = [*self.prepared.contents, *map(messages.content_of, request.messages)]
        config = self.prepared.config.model_copy()
        sent = self.prepared.model_copy(update={"contents": contents, "config": config})
        if not request.typed:
            if config.response_schema and providers.is_claude(self.gate.model):
                # ADK declares the schema as a tool, and signed reasoning is void without that tool.
                sent.contents = list(map(messages.without_reasoning, contents))
            config.response_schema = config.response_json_schema = config.response_mime_type = None
        if sent.tools_dict and not request.tools:
            output_tool = OUTPUT_TOOL if request.typed and self.form == "tool" else None
            providers.switch_tools_off(sent, self.gate.model, output_tool)
        if request.rewrite and not providers.is_claude(self.gate.model):
            sent.cache_config = sent.cache_metadata = None  # Gemini's cache would store the draft.
        return sent

    def _draft(self, response: LlmResponse, model: BaseLlm | None) -> Draft:
        parts, calls, output = messages.parts_of(response), [], None
        for call in response.get_function_calls():
            call.id = call.id or generate_client_function_call_id()
            if self._is_output(call):
                given = call.args or {}
                value = given.get(self.wrapper) if self.wrapper else given
                output = json.dumps(value, ensure_ascii=False)
            else:
                calls.append(messages.tool_call(call))
        return Draft(
            messages.text_of(parts).removeprefix(providers.OPENAI_REFUSAL),
            tuple(calls),
            output,
            truncated=providers.is_unfinished(response, model),
            usage=_usage(response),
            native=response,
            more=_needs_no_text(response),
            reasoning=messages.reasoning_of(parts),
            extras=extras.extras_of(response),
            refused=providers.is_refusal(response),
            hosted_tools=hosted.tool_names(response),
            cites=hosted.cites(response),
        ).with_stop_reason(response.finish_reason)

    def _is_output(self, call: types.FunctionCall) -> bool:
        return self.form == "tool" and call.name == OUTPUT_TOOL

    def response(self, reply: Reply) -> LlmResponse:
        """The reply as ADK's response."""
        draft = reply.draft
        response = draft.native if draft else LlmResponse(finish_reason=types.FinishReason.STOP)
        if not draft or reply.usage is not draft.usage:
            response.usage_metadata = Counts.model_validate({**_NO_TOKENS, **reply.usage.details})
        if reply.refused:  # ADK would validate any text by the schema, so the event gate adds it.
            response.error_code = type(reply.refused).__name__
        elif not draft:
            response.content = messages.content_of(Message("assistant", reply.output or reply.text))
        else:
            self._edit(response, draft, reply)
        if reply.calls and reply.metadata:  # The event gate adds that of a final reply.
            messages.add_metadata(response, reply.metadata)
        return response

    def _edit(self, response: LlmResponse, draft: Draft, reply: Reply) -> None:
        """Take out of the accepted response whatever has not passed."""
        if response.finish_reason == types.FinishReason.MALFORMED_FUNCTION_CALL:
            response.error_message = None  # It quotes the call, which no orbital has seen.
        if not reply.reasoning:
            extras.drop_reasoning(response)
        extras.keep_checked(response, reply)
        if reply.edited or reply.output is not None:
            parts = messages.parts_of(response)
            if reply.text != draft.text:
                parts = messages.with_text(parts, reply.text)
            response.content = types.Content(role="model", parts=self._with_calls(parts, reply))

    def _with_calls(self, parts: list[types.Part], reply: Reply) -> list[types.Part]:
        """The parts with only the calls that were checked, and with the arguments that passed."""
        calls = [dict(call.arguments) for call in reply.calls]
        outputs = [] if reply.output is None else [json.loads(reply.output)]
        if self.wrapper:
            outputs = [{self.wrapper: output} for output in outputs]
        kept = []
        for part in parts:
            if not (call := part.function_call):
                kept.append(part)
            elif passed := (outputs if self._is_output(call) else calls):
                call = call.model_copy(update={"args": passed.pop(0)})
                kept.append(part.model_copy(update={"function_call": call}))
        return kept


async def _whole_response(model: BaseLlm, request: LlmRequest) -> LlmResponse:
    responses = model.generate_content_async(request, stream=False)
    return _joined([response async for response in responses if not response.partial])


def _joined(responses: list[LlmResponse]) -> LlmResponse:
    """One response, from a model that gives its text and its calls apart."""
    if len(responses) == 1:
        return responses[0]
    fields = {name: value for r in responses for name, value in r if value is not None}
    if parts := [part for response in responses for part in messages.parts_of(response)]:
        fields["content"] = types.Content(role="model", parts=parts)
    return LlmResponse(**fields)


def _needs_no_text(response: LlmResponse) -> bool:
    """Whether the response holds media or hosted code, or an error that no rewrite would mend."""
    mendable = ("STOP", "MAX_TOKENS", "MALFORMED_FUNCTION_CALL")
    return bool(response.error_code and response.finish_reason not in mendable) or any(
        part.inline_data or part.file_data or part.executable_code or part.code_execution_result
        for part in messages.parts_of(response)
    )


def _usage(response: LlmResponse) -> Usage:
    if (counts := response.usage_metadata) is None:
        return Usage()
    details = {name: count for name in _COUNTS if (count := getattr(counts, name)) is not None}
    read = (counts.prompt_token_count or 0) + (counts.tool_use_prompt_token_count or 0)
    # Gemini counts thoughts beside the candidates, and OpenAI among them. The totals agree.
    total = counts.total_token_count
    return Usage(read, total - read if total else counts.candidates_token_count or 0, details)


@dataclass(frozen=True, slots=True)
class FirstAgentModel:
    """What `ctx.ask` asks in a run: the model of the agent that the run begins with."""

    agent: LlmAgent
    invocation: InvocationContext

    async def ask(self, question: Question) -> Draft:
        model = await self.agent.canonical_model_async(ReadonlyContext(self.invocation))
        return await ask(model, question)


async def ask(model: BaseLlm, question: Question) -> Draft:
    config = types.GenerateContentConfig(
        system_instruction=question.instructions, max_output_tokens=question.max_tokens
    )
    contents = [messages.content_of(Message("user", question.prompt))]
    request = LlmRequest(model=model.model, contents=contents, config=config)
    response = await _whole_response(providers.without_storage(model), request)
    text = messages.text_of(messages.parts_of(response))
    return Draft(text, usage=_usage(response)).with_stop_reason(response.finish_reason)
