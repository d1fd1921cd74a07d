"""The stream that PydanticAI reads in the place of the model's.

A custom `StreamedResponse` is a public extension point, though its members have underscores.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from pydantic_ai.messages import (
    ModelResponse,
    ModelResponsePart,
    PartDeltaEvent,
    PartStartEvent,
    SpeechPart,
    TextPart,
    TextPartDelta,
    ThinkingPart,
)
from pydantic_ai.models import StreamedResponse
from pydantic_ai.usage import RequestUsage

from chatomon.engine import Aside, Reply

if TYPE_CHECKING:
    from chatomon.connectors.pydantic_ai.model import Step

Piece = str | Aside | Reply
Event = PartStartEvent | PartDeltaEvent


class StreamCancelled(Exception):
    """The reader has cancelled the stream, so the draft is neither checked nor rewritten."""


class CheckedStream(StreamedResponse):
    """Turns the pieces that the gate releases into events. Until it ends, it holds only those."""

    def __init__(self, step: Step, first: Piece, rest: AsyncIterator[Piece]) -> None:
        # A fallback model settles the output mode only once it has chosen a model.
        settled = step.live if step.request.typed else None
        super().__init__(settled.model_request_parameters if settled else step.parameters)
        self._step, self._first, self._rest = step, first, rest
        self._opened = datetime.now(UTC)
        self._response: ModelResponse | None = None
        self._count = 0
        self._in_text = False
        self._asides: dict[int, int] = {}
        """From the model's part numbers to ours."""
        self.canonical_system = step.live.canonical_system if step.live else None

    async def _get_event_iterator(self) -> AsyncIterator[Event]:
        piece: Piece | None = self._first
        with suppress(StreamCancelled):
            while piece is not None:
                for event in self._events(piece):
                    self._parts_manager.apply_event(event)
                    yield event
                piece = None if self.cancelled else await anext(self._rest, None)

    def _events(self, piece: Piece) -> Iterator[Event]:
        match piece:
            case str() if self._in_text:
                yield PartDeltaEvent(index=self._count - 1, delta=TextPartDelta(piece))
            case str():
                yield self._start(TextPart(piece))
            case Aside(PartStartEvent(index=index, part=part)):
                self._asides[index] = self._count
                yield self._start(part)
            case Aside(event):
                yield replace(event, index=self._asides[event.index])
            case Reply():
                response = self._step.response(piece)
                for part in response.parts:
                    relayed = piece.draft and self._asides and self._step.is_aside(part)
                    if not relayed and not isinstance(part, TextPart | SpeechPart | ThinkingPart):
                        yield self._start(part)
                self._response, self.state = response, response.state
                self.finish_reason = response.finish_reason

    def _start(self, part: ModelResponsePart) -> PartStartEvent:
        self._count += 1
        self._in_text = isinstance(part, TextPart)
        return PartStartEvent(index=self._count - 1, part=part)

    def get(self) -> ModelResponse:
        return self._response or super().get()

    async def close_stream(self) -> None:
        if self._step.live:
            await self._step.live.cancel()

    def get_stream_cancel_errors(self) -> tuple[type[BaseException], ...]:
        live = self._step.live
        return live.get_stream_cancel_errors() if live else ()

    @property
    def usage(self) -> RequestUsage:
        source = self._response or self._step.live
        return source.usage if source else RequestUsage()

    @property
    def model_name(self) -> str:
        return (self._step.live or self._step.model).model_name

    @property
    def provider_name(self) -> str | None:
        return self._step.live.provider_name if self._step.live else None

    @property
    def provider_url(self) -> str | None:
        return self._step.live.provider_url if self._step.live else None

    @property
    def timestamp(self) -> datetime:
        return self._step.live.timestamp if self._step.live else self._opened
