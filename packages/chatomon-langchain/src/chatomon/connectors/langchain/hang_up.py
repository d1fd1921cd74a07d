"""Closes a chat model's connection as soon as its stream is left.

The async streams of Claude and Gemini leave that to the garbage collector. Until then, the provider
goes on writing a reply that nobody reads, and charges for it.
"""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from langchain_core.messages import AIMessage, BaseMessage

from chatomon import blocking
from chatomon.connectors.langchain import _compat, providers
from chatomon.connectors.langchain.inner_model import InnerModel

_MOST_BUFFERED = 10_000
"""Chunks that may have arrived while the stream's reader was busy."""
_SECONDS_TO_REACH_A_WAIT = {providers.GEMINI: 0, providers.CLAUDE: 0.05}
"""Claude's model reads each chunk in a new task, and a cancellation between two is too early."""


@asynccontextmanager
async def open_stream(
    model: InnerModel, messages: list[BaseMessage], sync: bool
) -> AsyncIterator[AsyncIterator[AIMessage]]:
    """The model's stream. Leaving the block hangs up, whichever fallback has answered."""
    cancel_after: list[float] = []

    def watched(inner: InnerModel) -> InnerModel:
        # Only the class itself is copied: a subclass may keep state, such as a renewed token.
        if type(inner.model).__name__ == providers.CLAUDE:
            return InnerModel(_compat.with_responses_closed_by(inner.model, stack), inner.keywords)
        if (client := providers.client_of(inner.model)) in _SECONDS_TO_REACH_A_WAIT:
            cancel_after.append(_SECONDS_TO_REACH_A_WAIT[client])
        return inner

    async with AsyncExitStack() as stack:
        chunks = (model if sync else model.each(watched, {})).stream(messages, sync)
        stack.push_async_callback(chunks.aclose)
        if cancel_after:
            stack.push_async_callback(
                blocking.cancel_next_wait, chunks, _MOST_BUFFERED, max(cancel_after)
            )
        yield chunks
