"""Calls the user's function, in whichever way it answers."""

import inspect
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Iterable
from contextlib import aclosing
from dataclasses import replace
from typing import Any, TypeVar

from chatomon import blocking
from chatomon._threads import Workers
from chatomon.schemas import Draft, Message

T = TypeVar("T")


class Prompt(list[Message]):
    """The messages that the function is to answer, with the rest of the request."""

    instructions: str | None = None
    """The atom's. Guidance comes as a last message, so that prompt caches stay valid."""
    max_tokens: int | None = None
    streamed: bool = False
    """Whether the caller is streaming. The function may answer in either way all the same."""

    def as_dicts(self) -> list[dict[str, str]]:
        """The `messages` of a chat-completions request, the instructions first."""
        system = [{"role": "system", "content": self.instructions}] if self.instructions else []
        return system + [{"role": m.role, "content": m.content} for m in self]


Piece = str | Draft
Written = Piece | Iterable[Piece] | AsyncIterable[Piece]
ModelFunction = Callable[[Prompt], Written | Awaitable[Written]]


class Model:
    """The function, sync or async, streaming or not, behind two async methods."""

    def __init__(self, function: ModelFunction) -> None:
        self.function = function
        self._starts_at_once = inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(
            function
        )
        self._workers = Workers()

    async def draft(self, prompt: Prompt) -> Draft:
        written = await self._start(prompt)
        if isinstance(written, str):
            return Draft(written)
        *_, draft = [piece async for piece in self._read(written)]
        assert isinstance(draft, Draft)
        return draft

    async def pieces(self, prompt: Prompt) -> AsyncGenerator[Piece, None]:
        async with aclosing(self._read(await self._start(prompt))) as pieces:
            async for piece in pieces:
                yield piece

    async def _start(self, prompt: Prompt) -> Written:
        if self._starts_at_once:
            written = self.function(prompt)
        else:
            written = await self._off_loop(self.function, prompt)
        if inspect.isawaitable(written):
            return await blocking.on_loop(written)
        return written

    async def _read(self, written: Written) -> AsyncGenerator[Piece, None]:
        """The text in pieces, then the draft."""
        texts: list[str] = []
        draft = Draft()
        async with aclosing(self._iterate(written)) as pieces:
            async for piece in pieces:
                if isinstance(piece, Draft):
                    draft, piece = piece, "" if texts else piece.text
                elif not isinstance(piece, str):
                    raise TypeError(f"The function gave {type(piece).__name__}, not text.")
                if piece:
                    texts.append(piece)
                    yield piece
        yield replace(draft, text="".join(texts))

    async def _iterate(self, written: Written) -> AsyncGenerator[object, None]:
        end = object()
        if isinstance(written, AsyncIterable):
            source = aiter(written)
            try:
                while (piece := await blocking.on_loop(anext(source, end))) is not end:
                    yield piece
            finally:
                if isinstance(source, AsyncGenerator):
                    await blocking.on_loop(source.aclose())
        elif isinstance(written, Iterable) and not isinstance(written, str | dict):
            steps = iter(written)
            while (piece := await self._off_loop(next, steps, end)) is not end:
                yield piece
        else:
            yield written

    async def _off_loop(self, function: Callable[..., T], *args: Any) -> T:
        if blocking.is_blocking():
            return function(*args)
        return await self._workers.run(function, *args)
