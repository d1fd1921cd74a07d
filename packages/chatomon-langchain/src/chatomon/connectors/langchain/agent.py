"""Puts the model gate in the `model` node of `create_agent`, after all of the user's middleware."""

from collections.abc import Awaitable, Callable
from functools import lru_cache, partial
from typing import Any

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain.agents.structured_output import StructuredOutputValidationError
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.types import Command

from chatomon.connectors.langchain import _compat
from chatomon.connectors.langchain.binding import validator_of
from chatomon.connectors.langchain.messages import with_instructions
from chatomon.connectors.langchain.node_run import Step, call
from chatomon.connectors.langchain.proxy import GatedModel
from chatomon.connectors.langchain.run_state import RunState, current_run
from chatomon.connectors.langchain.values import Fields
from chatomon.connectors.langchain.writes import Writes
from chatomon.engine import Supplied, respond

Handler = Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]

TYPED_OUTPUT = "structured_response"


def agent_in(graph: Any) -> _compat.Agent | None:
    """What `create_agent` was given, if it made this graph and nobody has added a node since."""
    if all(name in ("model", "tools") or "." in name for name in graph.builder.nodes):
        return _compat.agent_of(getattr(graph.builder.nodes.get("model"), "runnable", None))
    return None


class ModelNode(Step):
    def __init__(self, node: Any, agent: _compat.Agent) -> None:
        self.agent, self.node = agent, _compat.around_model_call(node, self._gate)
        # Unless a middleware changes them, each call has this model and this system message.
        self._usual_model = GatedModel.around(agent.model, _schema(agent.response_format))
        self._usual_system = lru_cache(partial(_system_message, agent.system_message))

    async def run(self, input: Any, config: Any, sync: bool) -> Any:
        run, agent = current_run(), self.agent
        writes = _MiddlewareWrites(run, input, agent) if agent.has_middleware else None
        commands = await call(self.node, input, config, sync)
        if writes:
            commands = await writes.check(commands)
        if run.turn.owed_refusal():  # An agent that has no typed output would ask the model again.
            commands.append(Command(update={"jump_to": "end"}))
        return commands

    async def _gate(self, handler: Handler, _: bool, request: ModelRequest[Any]) -> Any:
        run, agent, model = current_run(), self.agent, self._usual_model
        if refusal := run.turn.owed_refusal():  # The graph asks again for a typed reply.
            raise refusal
        if request.model is not agent.model or request.response_format is not agent.response_format:
            model = GatedModel.around(request.model, _schema(request.response_format))
        instructions = run.setup.guard.instructions_for(run.turn)
        if request.system_message is agent.system_message:
            system = self._usual_system(instructions)
        else:
            system = _system_message(request.system_message, instructions)
        try:
            response = await handler(request.override(model=model, system_message=system))
        except StructuredOutputValidationError as error:
            if not run.turn.owed_refusal():
                raise
            response = ModelResponse([error.ai_message])
        if response.structured_response is not None:
            run.turn.note_checked(response.structured_response)
        # LangChain has answered the call of the output tool, with the checked output.
        run.answered.update(m.tool_call_id for m in response.result if isinstance(m, ToolMessage))
        return response


class _MiddlewareWrites(Writes):
    """The response as the user's middleware has left it."""

    def __init__(self, run: RunState, state: Any, agent: _compat.Agent) -> None:
        super().__init__(run, state)
        self.response_format = agent.response_format

    async def check_fields(self, fields: Fields) -> Fields:
        turn, value = self.turn, fields.get(TYPED_OUTPUT)
        is_owed = TYPED_OUTPUT in fields and turn.has_ended() and not turn.owed_refusal()
        if turn.has_checked(value) or (value is None and not is_owed):
            return await super().check_fields(fields)
        # The messages that came with the value may repeat it, so its JSON takes their place.
        validate = validator_of(_schema(self.response_format))
        reply = await respond(turn, Supplied(value, "json", validate))
        message = AIMessage(reply.text, response_metadata=dict(reply.metadata))
        value = None if reply.refused else reply.value
        others = await super().check_fields({**fields, "messages": []})
        return {**others, "messages": [message], TYPED_OUTPUT: value}


def _system_message(own: Any, instructions: str | None) -> Any:
    return next(iter(with_instructions([own] if own else [], instructions)), None)


def _schema(given: Any) -> Any:
    return given if isinstance(given, type | dict) else getattr(given, "schema", given)
