"""How a tool such as the studio sees a turn while the turn runs.

A report is made at the end, and holds only the model calls that ended and the results that an
orbital checked. A listener is told at the gates what is sent and what runs, whether or not it ends.
It is given unchecked content. A turn has a listener only if its scope's `listen` returns one.
"""

from collections.abc import AsyncGenerator
from typing import Protocol

from chatomon.engine.nucleus import Aside, Nucleus, Request
from chatomon.schemas import Draft, ToolCall


class Model(Protocol):
    """The two methods of a `Nucleus` that reach the model."""

    async def call(self, request: Request) -> Draft: ...

    def stream(self, request: Request) -> AsyncGenerator[str | Aside | Draft, None]: ...


class Listener(Protocol):
    """Listens to one turn."""

    def wrap_model(self, nucleus: Nucleus) -> Model:
        """What the model gate calls in place of the nucleus. It must pass each call on."""

    def on_supplied(self, draft: Draft) -> None:
        """A draft is about to be checked that a cache, a hook or the user's own node has given."""

    def on_tool_start(self, call: ToolCall) -> None:
        """A call has been cleared to run. A connector may clear one call several times."""

    def on_tool_error(self, call: ToolCall, error: BaseException) -> None:
        """A tool has raised. The text of the exception then follows as a result."""

    def on_tool_result(self, call: ToolCall, text: str) -> None:
        """A result is about to be checked. A second result for a call comes from a user's hook."""
