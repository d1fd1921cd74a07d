"""Closes a chat model's connection as soon as its stream is left.

The async streams of Claude and Gemini leave that to the garbage collector. Until then, the provider
goes on writing a reply that nobody reads, and charges for it.
"""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from chatomon import blocking
from chatomon.connectors.langchain import _compat, providers
from chatomon.connectors.langchain.inner_model import InnerModel


@asynccontextmanager
async def open_stream(
    model: InnerModel, messages: list[BaseMessage], config: Any, sync: bool
) -> AsyncIterator[AsyncIterator[AIMessage]]:
    """The model's stream. Leaving the block hangs up, whichever fallback has answered."""
    clients: set[str | None] = set()

    def watched(inner: InnerModel) -> InnerModel:
        clients.add(client := providers.client_of(inner.model))
        if client != providers.CLAUDE:
            return inner
        # Claude's model reads in a task of its own, which a cancellation can miss.
        return InnerModel(_compat.with_responses_closed_by(inner.model, stack), inner.keywords)

    async with AsyncExitStack() as stack:
        chunks = (model if sync else model.each(watched, config)).stream(messages, sync)
        stack.push_async_callback(chunks.aclose)
        if providers.GEMINI in clients:
            stack.push_async_callback(blocking.cancel_next_wait, chunks)
        yield chunks
