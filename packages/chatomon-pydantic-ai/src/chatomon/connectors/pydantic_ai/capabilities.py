"""The two capabilities that put the gates into a run.

`InnerGates` is part of every guarded agent. It wraps the model and the toolset, so the user's
hooks and PydanticAI's spans see only checked text. Those hooks can supply text of their own, so
a run that has any also gets `OuterGates`, which checks what comes out of them.

The wrappers alone would cost less, but they cannot see an enqueued message before it is stored,
nor what an output function returns, nor a model that a run chooses later.
"""

from abc import ABCMeta
from collections.abc import Iterator
from contextlib import contextmanager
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
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering, Instrumentation
from pydantic_ai.exceptions import ModelRetry, SkipModelRequest, ToolFailed
from pydantic_ai.messages import ModelResponse, ToolCallPart
from pydantic_ai.models import Model, ModelRequestContext
from pydantic_ai.toolsets import AbstractToolset
from pydantic_graph import End

from chatomon import ChatomonConfigError, blocking
from chatomon.connectors.pydantic_ai import _compat, entry, outputs, tools
from chatomon.connectors.pydantic_ai.messages import write_notices
from chatomon.connectors.pydantic_ai.model import GuardedModel
from chatomon.connectors.pydantic_ai.nucleus import ModelCall
from chatomon.connectors.pydantic_ai.responses import read_tool_call
from chatomon.connectors.pydantic_ai.state import RunState
from chatomon.engine import Reply, respond

Ctx = RunContext[Any]

DURABLE = (
    "A durable engine sends model requests from a process that the turn does not reach, so they "
    "could not be checked. Run the guarded agent inside one activity, step or task."
)

_requesting: ContextVar[tuple[RunState, Ctx]] = ContextVar("chatomon_pydantic_ai_request")


class ActiveRuns:
    """The runs of one agent that are under way. A capability for each run would cost far more."""

    def __init__(self) -> None:
        self._by_id: dict[str | None, RunState] = {}

    @contextmanager
    def including(self, run: RunState) -> Iterator[None]:
        run_id = run.agent_run.run_id
        if self._by_id.setdefault(run_id, run) is not run:
            raise ChatomonConfigError(f"A run with the run_id {run_id!r} is under way.")
        try:
            yield
        finally:
            del self._by_id[run_id]

    def of(self, ctx: Ctx) -> RunState:
        if (run := self._by_id.get(ctx.run_id)) is None:
            raise ChatomonConfigError(
                "This run did not start at the guarded agent, so its input was not checked. Run "
                "the agent that build() returned, and do not lend its capabilities to another."
            )
        return run


class _Gates(AbstractCapability[Any]):
    def __init__(self, runs: ActiveRuns) -> None:
        self.runs = runs

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    async def wrap_tool_validate(
        self, ctx: Ctx, *, call: ToolCallPart, tool_def: Any, args: Any, handler: Any
    ) -> Any:
        """What an `args_validator` says against a call takes the place of the call's result."""
        try:
            return await handler(args)
        except (ModelRetry, ToolFailed) as error:
            objection = await tools.check_error(self.runs.of(ctx).turn, read_tool_call(call), error)
        raise objection

    async def wrap_tool_execute(
        self, ctx: Ctx, *, call: ToolCallPart, tool_def: Any, args: Any, handler: Any
    ) -> Any:
        return await tools.execute(self.runs.of(ctx), ctx, call, args, handler)


class InnerGates(_Gates):
    def __init__(self, wraps_tools: bool) -> None:
        super().__init__(ActiveRuns())
        self._wraps_tools = wraps_tools

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    def durable_unsupported_reason(self, spec: object) -> str:
        return DURABLE

    async def wrap_model_request(
        self, ctx: Ctx, *, request_context: ModelRequestContext, handler: Any
    ) -> Any:
        run = self.runs.of(ctx)
        await entry.admit_enqueued(run)
        # `get_wrapper_model` is given no context.
        return await blocking.with_value(_requesting, (run, ctx), handler(request_context))

    def get_wrapper_model(self, model: Model) -> Model:
        return GuardedModel(model, *_requesting.get())

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any] | None:
        return tools.GuardedToolset(toolset, self.runs.of) if self._wraps_tools else None

    async def wrap_output_validate(
        self, ctx: Ctx, *, output_context: Any, output: Any, handler: Any
    ) -> Any:
        return await outputs.validate_output(self.runs.of(ctx), output, handler)

    async def wrap_output_process(
        self, ctx: Ctx, *, output_context: Any, output: Any, handler: Any
    ) -> Any:
        run = self.runs.of(ctx)
        checked = await outputs.process_output(run, output_context, output, handler)
        may_have_reader = run.is_streamed or run.has_hooks
        if may_have_reader and not ctx.partial_output and run.agent_run.result is None:
            outcome = run.turn.reply_metadata()[Reply.OUTCOME_KEY]
            await run.agent_run.emit(outputs.OutcomeEvent(chatomon=outcome))
        return checked

    async def after_node_run(self, ctx: Ctx, *, node: Any, result: Any) -> Any:
        run = self.runs.of(ctx)
        if refusal := run.turn.owed_refusal():  # Only now, so that it is streamed and stored.
            raise refusal
        await entry.admit_enqueued(run)
        if not isinstance(result, End):
            return result
        value = result.data.output
        if isinstance(value, DeferredToolRequests) and isinstance(node, CallToolsNode):
            waiting = map(read_tool_call, (*value.approvals, *value.calls))
            notices = run.turn.instead_of_pause(waiting)
            return ModelRequestNode(write_notices(notices, "denied")) if notices else result
        checked = await outputs.check_output(run, value)
        return result if checked is value else End(replace(result.data, output=checked))


class _NotInstrumentation(metaclass=ABCMeta):  # noqa: B024
    """In an ordering, this stands for every other class, even one that a run chooses later."""

    @classmethod
    def __subclasshook__(cls, other: type) -> bool:
        return not issubclass(other, Instrumentation)


class OuterGates(_Gates):
    def __init__(self, runs: ActiveRuns, run: RunState) -> None:
        super().__init__(runs)
        self.run = run
        """A hook can answer in `wrap_run` before the run is among the active ones."""

    def get_ordering(self) -> CapabilityOrdering:
        others: Any = _NotInstrumentation
        return CapabilityOrdering("outermost", wraps=[others], wrapped_by=[Instrumentation])

    async def wrap_run(self, ctx: Ctx, *, handler: Any) -> Any:
        assert ctx.root_capability
        _compat.filter_inline_results(ctx.root_capability, self._check_answers)
        history = list(ctx.messages)
        result: AgentRunResult[Any] = await handler()
        checked = await outputs.check_output(self.run, result.output)
        if result.run_id != ctx.run_id and outputs.has_unchecked_steps(self.run, result):
            new = outputs.exchange(self.run, ctx.prompt, checked)
            result = _compat.with_messages(result, history, new)
        return result if checked is result.output else replace(result, output=checked)

    async def _check_answers(
        self, requests: DeferredToolRequests, answers: DeferredToolResults
    ) -> DeferredToolResults:
        calls = *requests.approvals, *requests.calls
        return await tools.check_answers(self.run.turn, calls, answers)

    async def after_tool_execute(
        self, ctx: Ctx, *, call: ToolCallPart, tool_def: Any, args: Any, result: Any
    ) -> Any:
        """The result of a deferred call passes this hook, and not `wrap_tool_execute`."""
        return await tools.check_result(self.run.turn, read_tool_call(call), result)

    async def wrap_model_request(
        self, ctx: Ctx, *, request_context: ModelRequestContext, handler: Any
    ) -> ModelResponse:
        model = request_context.model  # The handler replaces it with the wrapper.
        await entry.admit_enqueued(self.run)
        try:
            response: ModelResponse = await handler(request_context)
        except SkipModelRequest as skipped:
            response = skipped.response
        if response.state == "interrupted":
            return response
        settings = request_context.model_settings
        prepared = request_context.messages, settings, request_context.model_request_parameters
        call = ModelCall(self.run, ctx, model, prepared)
        call.supplied = call.read(response)
        return call.write(await respond(self.run.turn, call))
