"""The gateway over HTTP, with the official client in the hands of an application.

The scenarios' orbitals are Python objects, so the gateway runs in this process, under uvicorn. The
application sees only what comes over the socket. The suite also reads each run's report, and gives
it metadata, through `turn_scope`. So a request is served in the context of the code that sent it.
"""

import asyncio
import json
from contextlib import AsyncExitStack, aclosing, contextmanager
from contextvars import ContextVar, copy_context
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from weakref import WeakValueDictionary

import openai
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from chatomon import ChatomonConfigError
from chatomon.conformance.harness import ASYNC, STREAMED
from chatomon.connectors.openai.gateway.app import Gateway
from chatomon.connectors.openai.gateway.clients import ClientKeys
from chatomon.connectors.openai.gateway.policy import GatewayConnector
from chatomon.connectors.openai.gateway.upstream import Endpoint
from tests.gateway.support import serving
from tests.harnesses.openai_client import Application, AsyncClientHarness

REFUSALS = "invalid_request", "unguardable_request", "unguarded_path"

sender = ContextVar("sender", default=None)
"""The application whose request is being sent or served."""


def key_of(user):
    return f"{user.encode().hex()}-0123456789abcdef"


@contextmanager
def errors_as_in_the_library(application=None):
    """No exception crosses HTTP, and the suite knows two kinds of failure by their exceptions."""
    try:
        yield
    except openai.APIError as error:
        if error.code in REFUSALS:
            raise ChatomonConfigError(error.body["message"]) from None
        if error.code == "internal_error" and application:
            raise error from application.metadata_error
        raise


class RemoteApplication(Application):
    user_id = "application"
    """Its name as a client of the gateway."""
    handling = None
    """The gateway's task for the last request."""
    metadata_error = None

    def is_guarded(self):
        return hasattr(self.client, "gateway")

    async def create(self, messages, streamed):
        token = sender.set(self)
        try:
            return await super().create(messages, streamed)
        except UnicodeEncodeError:  # A lone surrogate. JavaScript sends it as an escape, like this.
            return await self.client.post(
                "/chat/completions",
                content=json.dumps(
                    {"messages": messages, "stream": streamed, **self.settings}
                ).encode(),
                cast_to=ChatCompletion,
                stream=streamed,
                stream_cls=openai.AsyncStream[ChatCompletionChunk],
            )
        finally:
            sender.reset(token)

    async def request(self, new, streamed):
        try:
            with errors_as_in_the_library(self):
                async with aclosing(super().request(new, streamed)) as texts:
                    async for text in texts:
                        yield text
        except (asyncio.CancelledError, GeneratorExit):
            if self.handling:  # The report comes when the gateway has seen the hang-up.
                await asyncio.wait([self.handling], timeout=10)
            raise


class HarnessConnector(GatewayConnector):
    def __init__(self, harness, needs):
        self.endpoint = harness.endpoint_for(needs)
        super().__init__(self.endpoint, None)
        self.harness, self.needs = harness, needs
        self.turn_metadata = needs.turn_metadata and self.metadata_of

    def metadata_of(self, client):
        try:
            return self.needs.turn_metadata(client)
        except Exception as error:
            sender.get().metadata_error = error
            raise

    def build(self, guard):
        return self.harness.mount(guard, self.endpoint)


class GatewayHarness(AsyncClientHarness):
    name = "Gateway"
    modes = (ASYNC, STREAMED)
    lacks = AsyncClientHarness.lacks | {
        "sync": "over HTTP, every caller is the same",
        "new_event_loops": "a worker has one event loop",
    }
    offers = (*AsyncClientHarness.offers, "users")
    chat_class = RemoteApplication

    async def __aenter__(self):
        self.endpoints = {}
        self.gateways, self.contexts, self.numbers = WeakValueDictionary(), {}, count()
        self.stack = stack = AsyncExitStack()
        self.keys_file = Path(stack.enter_context(TemporaryDirectory()), "keys.toml")
        self.keys, self.users = SimpleNamespace(is_current=True), set()
        self.add_user(RemoteApplication.user_id)
        self.gateway_url = await stack.enter_async_context(serving(self.route, lifespan="off"))
        hooks = {"request": [self.note_context]}
        self.http = openai.DefaultAsyncHttpxClient(verify=False, event_hooks=hooks)
        stack.push_async_callback(self.http.aclose)
        return self

    async def aclose(self):
        await self.stack.aclose()
        await super().aclose()

    def connector(self, needs):
        return HarnessConnector(self, needs)

    def endpoint_for(self, needs):
        """The upstream is where the bare client would send its requests."""
        url = str(self.unguarded(needs).base_url).rstrip("/")
        if url not in self.endpoints:
            self.endpoints[url] = Endpoint(url, "fake", timeout=60)
            self.stack.push_async_callback(self.endpoints[url].aclose)
        return self.endpoints[url]

    def mount(self, guard, endpoint):
        """Serve the guard under a path of its own, and return a plain client for that path."""
        policy, number = SimpleNamespace(value=guard, is_current=True), str(next(self.numbers))
        client = self.client.with_options(
            base_url=f"{self.gateway_url}/{number}/v1",
            api_key=key_of(RemoteApplication.user_id),
            http_client=self.http,
        )
        client.gateway = self.gateways[number] = Gateway(
            endpoint, policy, self.keys, max_requests=1000, max_body_bytes=50_000_000
        )
        return client

    async def note_context(self, request):
        request.headers["x-context"] = number = str(next(self.numbers))
        self.contexts[number.encode()] = copy_context()

    async def route(self, scope, receive, send):
        _, number, path = scope["path"].split("/", 2)
        context = self.contexts.pop(dict(scope["headers"])[b"x-context"])
        handling = self.gateways[number](scope | {"path": f"/{path}"}, receive, send)
        task = asyncio.create_task(handling, context=context)
        if application := context.get(sender):
            application.handling = task
        await task

    def add_user(self, user):
        self.users.add(user)
        self.keys_file.write_text("".join(f'["{u}"]\nkey = "{key_of(u)}"\n' for u in self.users))
        self.keys.value = ClientKeys(self.keys_file)

    def assign_user(self, chat, user_id):
        """A user is a client of the gateway."""
        self.add_user(user_id)
        shared, chat.user_id = chat.client, user_id
        if chat.is_guarded():
            chat.client = shared.with_options(api_key=key_of(user_id))
            chat.client.gateway = shared.gateway

    def refused_runs(self, agent, message):
        async def attempt(run):
            with errors_as_in_the_library():
                await run()

        return [partial(attempt, run) for run in super().refused_runs(agent, message)]
