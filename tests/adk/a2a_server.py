"""A scripted A2A server in this process, for ADK's real `RemoteA2aAgent`."""

import httpx
from a2a import helpers
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, TaskState
from google.adk.agents.remote_a2a_agent import RemoteA2aAgent
from starlette.applications import Starlette


def _parts(given):
    return [helpers.new_text_part(each) if isinstance(each, str) else each for each in given]


def data(value, **metadata):
    part = helpers.new_data_part(value)
    part.metadata.update(metadata)
    return part


def call(name, **arguments):
    return data({"id": name, "name": name, "args": arguments}, adk_type="function_call")


def result(name, value):
    answer = {"id": name, "name": name, "response": {"result": value}}
    return data(answer, adk_type="function_response")


def message(*parts, **options):
    """A reply without a task."""

    async def send(task):
        reply = task.new_agent_message(_parts(parts), **options)
        reply.ClearField("task_id")
        await task.event_queue.enqueue_event(reply)

    send.needs_task = False
    return send


def status(state, *parts, **options):
    async def send(task):
        said = task.new_agent_message(_parts(parts), **options) if parts else None
        await task.update_status(TaskState.Value(f"TASK_STATE_{state.upper()}"), said)

    return send


def artifact(*parts, last_chunk=True, **options):
    return lambda task: task.add_artifact(_parts(parts), last_chunk=last_chunk, **options)


def crash(text):
    async def send(task):
        raise RuntimeError(text)

    return send


class A2AServer(AgentExecutor):
    """Answers each request with the next list of steps in `script`."""

    def __init__(self, streams):
        self.script, self.requests = [], []
        interface = AgentInterface(
            url="http://127.0.0.1/", protocol_binding="JSONRPC", protocol_version="1.0"
        )
        self.card = AgentCard(
            name="remote",
            description="Knows parcels.",
            version="1",
            supported_interfaces=[interface],
            capabilities=AgentCapabilities(streaming=streams),
        )
        self.handler = DefaultRequestHandler(self, InMemoryTaskStore(), self.card)
        app = Starlette(routes=create_jsonrpc_routes(self.handler, "/"))
        self.client = httpx.AsyncClient(transport=httpx.ASGITransport(app))

    def agent(self, *script, **options):
        self.script += script
        return RemoteA2aAgent("remote", self.card, httpx_client=self.client, **options)

    async def aclose(self):
        await self.client.aclose()
        await self.handler.aclose()

    @property
    def heard(self):
        return [helpers.get_message_text(request) for request in self.requests]

    async def execute(self, context, event_queue):
        self.requests.append(context.message)
        steps = self.script.pop(0)
        if getattr(steps[0], "needs_task", True) and not context.current_task:
            await event_queue.enqueue_event(helpers.new_task_from_user_message(context.message))
        for step in steps:
            await step(TaskUpdater(event_queue, context.task_id, context.context_id))

    async def cancel(self, context, event_queue):
        raise NotImplementedError
