"""The guarded client: a subclass of the user's client, in which `request` is the one gate.

Every HTTP call of the library goes through `request`: `create`, `parse` and `stream`, their raw and
streaming forms, and a hand-made `post`. For a chat completion, `request` makes an HTTP response of
the guarded answer, and the library reads that response as it would read the provider's.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, TypeVar

from openai import AsyncOpenAI, OpenAI

from chatomon import blocking
from chatomon.connectors.base import Guard
from chatomon.connectors.openai._compat import Options, result_of
from chatomon.connectors.openai.endpoints import WITH_WEBSOCKETS, is_guarded, without_websockets
from chatomon.connectors.openai.protocol import Exchange
from chatomon.connectors.openai.transport import ClientUpstream, body_of

Client = TypeVar("Client", bound=OpenAI | AsyncOpenAI)


class Guarded:
    """Marks the class of a guarded client."""


def guarded(client: Client, guard: Guard) -> Client:
    """A copy of the client that enforces the guard. It shares the client's connections.

    The guard is part of the copy's class, since `with_options` passes on only the class and the
    library's own settings. The class adds no state, so the library's `copy` makes the instance.
    """
    bare_class: Any = type(client)

    def request(self: Any, cast_to: Any, options: Options, **streaming: Any) -> Any:
        bare_request = partial(bare_class.request, self)
        if not is_guarded(options):
            return bare_request(cast_to, options, **streaming)
        answering = _answer(self, guard, bare_request, cast_to, options, **streaming)
        return answering if isinstance(self, AsyncOpenAI) else blocking.run(answering)

    def resource(name: str) -> cached_property[Any]:
        return cached_property(
            lambda self: without_websockets(getattr(bare_class, name).func(self))
        )

    resources = {name: resource(name) for name in WITH_WEBSOCKETS if hasattr(bare_class, name)}
    members = {"request": request, **resources}
    copy: Any = client.copy()
    copy.__class__ = type(f"Guarded{bare_class.__name__}", (bare_class, Guarded), members)
    return copy  # type: ignore[no-any-return]


async def _answer(
    client: OpenAI | AsyncOpenAI,
    guard: Guard,
    bare_request: Callable[..., Any],
    cast_to: Any,
    options: Options,
    stream: bool = False,
    stream_cls: Any = None,
) -> Any:
    """The guarded result of a request for a chat completion. For a sync client, this blocks."""
    hides_drafts = guard.enforces("output") or guard.enforces("tool_call")
    upstream = ClientUpstream(client, bare_request, options, hides_drafts)
    exchange = Exchange(guard, body_of(options), upstream)
    if exchange.streamed:
        response = await upstream.streamed_response(exchange.stream(), read=not stream)
    else:
        response = upstream.whole_response(await exchange.complete())
    result = result_of(client, response, cast_to, options, stream=stream, stream_cls=stream_cls)
    return await blocking.resolved(result)
