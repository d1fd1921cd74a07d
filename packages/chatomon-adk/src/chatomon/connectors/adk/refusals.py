"""The ways of running that cannot be guarded."""

from typing import NoReturn

from google.adk.agents import InvocationContext, LlmAgent
from google.adk.code_executors import BuiltInCodeExecutor
from google.adk.events import Event, EventActions

from chatomon.connectors.adk import messages
from chatomon.engine import Engine
from chatomon.errors import ChatomonConfigError

NO_PLUGIN = (
    "This agent is running without its guard's plugin, which alone can keep a message out of the "
    "session. Run the App that build() returned: Runner(app=app, ...), or name it `app` for the "
    "adk command. To use it as a tool of an unguarded agent, run that App inside a function."
)
NOT_FIRST = (
    "A plugin stands before the guard's, so it is given unchecked messages. Add plugins after it, "
    "or pass them as ADKConnector(..., plugins=[...])."
)
LIVE = (
    "run_live and support_cfc cannot be guarded: ADK stores what is said and plays the reply "
    "before any check. Use run_async, with StreamingMode.SSE to stream."
)
SERVER_HISTORY = (
    "The model of {name!r} keeps the conversation on the provider's side, where rejected drafts "
    "cannot be removed. Leave out use_interactions_api, and in extra_request_args store, "
    "previous_response_id and conversation."
)
NOT_AN_LLM_AGENT = (
    "{name!r} runs ADK's model flow without being an LlmAgent, so the guard cannot get round its "
    "model. Make it a subclass of LlmAgent."
)
CODE_EXECUTOR = (
    "The code_executor of {name!r} runs code that is not a tool call, so tool orbitals would never "
    "see it. Give the agent a function tool that runs the code instead."
)


def check_agent(agent: LlmAgent, engine: Engine) -> None:
    if _keeps_history(agent.model):
        raise ChatomonConfigError(SERVER_HISTORY.format(name=agent.name))
    runs_code = agent.code_executor and not isinstance(agent.code_executor, BuiltInCodeExecutor)
    if runs_code and (engine.chains["tool_call"].enforced or engine.chains["tool_result"].enforced):
        raise ChatomonConfigError(CODE_EXECUTOR.format(name=agent.name))


def _keeps_history(model: object) -> bool:
    settings = getattr(model, "__dict__", {})
    extra = settings.get("extra_request_args")
    return (
        bool(settings.get("use_interactions_api"))
        or bool(extra and any(map(extra.get, ("store", "previous_response_id", "conversation"))))
        or any(map(_keeps_history, settings.get("models", ())))  # Those of a FallbackModel.
    )


def is_live(invocation: InvocationContext) -> bool:
    config = invocation.run_config
    return invocation.live_request_queue is not None or bool(config and config.support_cfc)


async def refuse(invocation: InvocationContext, why: str) -> NoReturn:
    """Refuse the run. ADK may have stored its message unchecked, so rewind the session past it."""
    id = invocation.invocation_id
    recent = messages.last_turn(invocation.session.events)
    if recent and recent[0].invocation_id == id and len(recent) == 1:
        rewind = EventActions(rewind_before_invocation_id=id)
        event = Event(invocation_id=id, author="user", actions=rewind)
        await invocation.session_service.append_event(invocation.session, event)
    raise ChatomonConfigError(why)
