"""The capabilities that put the gates into a run."""

from abc import ABCMeta
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from pydantic_ai import (
    AgentRunResult,
    CallToolsNode,
    DeferredToolRequests,
    DeferredToolResults,
    ModelRequestNode,
    RunContext,
)
from pydantic_ai.capabilities import (
    AbstractCapability,
    CapabilityOrdering,
    Instrumentation,
    WrapModelRequestHandler,
    WrapRunHandler,
)
from pydantic_ai.exceptions import SkipModelRequest
from pydantic_ai.messages import ModelResponse, ToolCallPart, ToolReturn
from pydantic_ai.models import Model, ModelRequestContext
from pydantic_ai.output import OutputContext
from pydantic_graph import End

from chatomon import engine
from chatomon.connectors.pydantic_ai import entry, internals, outputs, tools
from chatomon.connectors.pydantic_ai.messages import read_draft
from chatomon.connectors.pydantic_ai.model import GatedModel, Step
from chatomon.connectors.pydantic_ai.run import Run
from chatomon.engine import Request, wording
from chatomon.errors import ChatomonConfigError
from chatomon.schemas import Draft
from chatomon.schemas.model import NO_USAGE

Ctx = RunContext[Any]

DURABLE = (
    "A durable engine sends model requests from a process that the turn does not reach, so they "
    "could not be checked. Run the guarded agent inside one activity, step or task."
)

_requesting: ContextVar[tuple[Run, Ctx]] = ContextVar("chatomon_pydantic_ai_request")


class Gates(AbstractCapability[Any]):
    """Lies innermost, so that other capabilities and PydanticAI's spans see only checked text.

    One instance serves all runs of an agent, which costs far less than one for each.
    """

    def __init__(self) -> None:
        self.runs: dict[str | None, Run] = {}
        """Those under way, by run id."""

    def _run(self, ctx: Ctx) -> Run:
        if (run := self.runs.get(ctx.run_id)) is None:
            raise ChatomonConfigError(
                "This run did not start at the guarded agent, so its input was not checked. Run "
                "the agent that build() returned, and do not lend its capabilities to another."
            )
        return run

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    def durable_unsupported_reason(self, spec: object) -> str:
        return DURABLE

    async def wrap_model_request(
        self, ctx: Ctx, *, request_context: ModelRequestContext, handler: WrapModelRequestHandler
    ) -> ModelResponse:
        run = self._run(ctx)
        await entry.admit_enqueued(run, ctx)
        token = _requesting.set((run, ctx))  # `get_wrapper_model` is given no context.
        try:
            return await handler(request_context)
        finally:
            _requesting.reset(token)

    def get_wrapper_model(self, model: Model) -> Model:
        return GatedModel(model, *_requesting.get())

    async def wrap_tool_validate(
        self, ctx: Ctx, *, call: ToolCallPart, tool_def: Any, args: Any, handler: Any
    ) -> Any:
        return await tools.validate(self._run(ctx).turn, call, args, handler)

    async def wrap_tool_execute(
        self, ctx: Ctx, *, call: ToolCallPart, tool_def: Any, args: dict[str, Any], handler: Any
    ) -> Any:
        run = self._run(ctx)
        result = await tools.execute(run, ctx, call, args, handler)
        if result is wording.RESULT_WITHHELD and run.turn.ending:
            # `run_stream` gives its caller a sibling's pause before any tool has run.
            return ToolReturn(result, metadata=run.turn.ending.as_mark())
        return result

    async def after_tool_execute(
        self, ctx: Ctx, *, call: ToolCallPart, tool_def: Any, args: Any, result: Any
    ) -> Any:
        return await tools.screen_early(self._run(ctx), call, result)

    async def wrap_output_validate(
        self, ctx: Ctx, *, output_context: OutputContext, output: Any, handler: Any
    ) -> Any:
        return await outputs.validate(self._run(ctx), output, handler)

    async def wrap_output_process(
        self, ctx: Ctx, *, output_context: OutputContext, output: Any, handler: Any
    ) -> Any:
        return await outputs.process(self._run(ctx), output_context, output, handler)

    async def after_node_run(self, ctx: Ctx, *, node: Any, result: Any) -> Any:
        run = self._run(ctx)
        turn = run.turn
        if turn.refused:  # Only now, so that its words are streamed and stored.
            raise turn.refused
        await entry.admit_enqueued(run, ctx)
        if not isinstance(result, End):
            return result
        value = result.data.output
        pausing = isinstance(value, DeferredToolRequests) and isinstance(node, CallToolsNode)
        if pausing and turn.ending:  # A resume would know nothing of the ending.
            waiting = [*value.approvals, *value.calls]
            return ModelRequestNode(tools.closing_request(waiting, wording.NOT_RUN, "denied"))
        shown = await outputs.screen(run, value)
        return result if shown is value else End(replace(result.data, output=shown))


class _NotInstrumentation(metaclass=ABCMeta):  # noqa: B024
    """Stands for every other class in an ordering, those that a run picks only later included."""

    @classmethod
    def __subclasshook__(cls, other: type) -> bool:
        return not issubclass(other, Instrumentation)


class Backstop(AbstractCapability[Any]):
    """Lies outside a run's other capabilities, any of which may answer in the model's place."""

    def __init__(self, run: Run) -> None:
        self.run = run

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_ordering(self) -> CapabilityOrdering:
        others: Any = _NotInstrumentation
        return CapabilityOrdering("outermost", wraps=[others], wrapped_by=[Instrumentation])

    async def wrap_run(self, ctx: Ctx, *, handler: WrapRunHandler) -> AgentRunResult[Any]:
        assert ctx.root_capability
        internals.filter_inline_results(ctx.root_capability, self._screen_answers)
        result = await handler()
        shown = await outputs.screen(self.run, result.output)
        return result if shown is result.output else replace(result, output=shown)

    async def _screen_answers(
        self, requests: DeferredToolRequests, answers: DeferredToolResults
    ) -> DeferredToolResults:
        calls = {call.tool_call_id: call for call in (*requests.approvals, *requests.calls)}
        return await tools.screen_answers(self.run.turn, calls, answers)

    async def wrap_model_request(
        self, ctx: Ctx, *, request_context: ModelRequestContext, handler: WrapModelRequestHandler
    ) -> ModelResponse:
        run = self.run
        run.reply = None
        await entry.admit_enqueued(run, ctx)
        try:
            response = await handler(request_context)
        except SkipModelRequest as skipped:
            response = skipped.response
        if response.state == "interrupted" or _is_the_reply(run, response, request_context):
            return response
        step = _Supplied(run, ctx, request_context, response)
        return step.response(await engine.respond(run.turn, step))


def _is_the_reply(run: Run, response: ModelResponse, context: ModelRequestContext) -> bool:
    names = [tool.name for tool in context.model_request_parameters.output_tools]
    draft, reply = read_draft(response, names), run.reply
    return reply is not None and (
        (draft.text, draft.calls, draft.output) == (reply.text, reply.calls, reply.output)
    )


class _Supplied(Step):
    """A step whose first draft came from a capability, such as a cache."""

    def __init__(
        self, run: Run, ctx: Ctx, context: ModelRequestContext, response: ModelResponse
    ) -> None:
        model = context.model.wrapped if isinstance(context.model, GatedModel) else context.model
        prepared = context.messages, context.model_settings, context.model_request_parameters
        super().__init__(run, ctx, model, prepared)
        self._supplied = response

    async def call(self, request: Request) -> Draft:
        if request.messages or not request.tools:
            return await super().call(request)
        return replace(self.read(self._supplied), usage=NO_USAGE)
