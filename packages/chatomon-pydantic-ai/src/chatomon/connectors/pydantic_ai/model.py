"""The model gate: a wrapper model that shows PydanticAI only accepted responses.

No hook could do this, since PydanticAI streams a response before any hook sees it.
"""

from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.messages import (
    ModelMessage,
    ModelResponse,
    ModelResponsePart,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
    ThinkingPart,
)
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings
from pydantic_ai.usage import RequestUsage

from chatomon.connectors.pydantic_ai.nucleus import ModelCall, StreamCancelled
from chatomon.connectors.pydantic_ai.responses import SpokenPart, citations_in
from chatomon.connectors.pydantic_ai.state import RunState
from chatomon.engine import Aside, Reply, respond, stream

Piece = str | Aside | Reply
Event = PartStartEvent | PartDeltaEvent


class GuardedModel(WrapperModel):
    def __init__(self, wrapped: Model, run: RunState, ctx: RunContext[Any]) -> None:
        super().__init__(wrapped)
        self._run, self._ctx = run, ctx

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        prepared = messages, model_settings, model_request_parameters
        call = ModelCall(self._run, self._ctx, self.wrapped, prepared)
        return call.write(await respond(self._run.turn, call))

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncGenerator[StreamedResponse]:
        prepared = messages, model_settings, model_request_parameters
        self._run.is_streamed = True
        call = ModelCall(self._run, run_context or self._ctx, self.wrapped, prepared)
        async with aclosing(stream(self._run.turn, call)) as pieces:
            # Fallbacks and retries act only on an error that comes while the stream is opened.
            yield CheckedStream(call, await anext(pieces), pieces)


class CheckedStream(StreamedResponse):
    """Turns the pieces that the gate releases into events, and holds nothing else until it ends.

    `_get_event_iterator` and `_parts_manager` are how PydanticAI documents a custom stream.
    """

    def __init__(self, call: ModelCall, first: Piece, rest: AsyncIterator[Piece]) -> None:
        # A fallback model decides the output mode only once it has chosen a model.
        decided = call.model_stream if call.request.typed else None
        super().__init__(decided.model_request_parameters if decided else call.parameters)
        self._call, self._first, self._rest = call, first, rest
        self._opened = datetime.now(UTC)
        self._response: ModelResponse | None = None
        self._part_count = 0
        self._in_text = False
        self._aside_indexes: dict[int, int] = {}
        """From the index of a part in the model's stream to its index in this one."""
        self.canonical_system = call.model_stream.canonical_system if call.model_stream else None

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
                yield PartDeltaEvent(index=self._part_count - 1, delta=TextPartDelta(piece))
            case str():
                yield self._start(TextPart(piece))
            case Aside(PartStartEvent(index=index, part=part)):
                self._aside_indexes[index] = self._part_count
                yield self._start(part)
            case Aside(event):
                yield replace(event, index=self._aside_indexes[event.index])
            case Reply():
                response = self._call.write(piece)
                if self._in_text and (citations := citations_in(response)):
                    delta = TextPartDelta("", citations_delta=citations)
                    yield PartDeltaEvent(index=self._part_count - 1, delta=delta)
                for part in response.parts:
                    was_sent = piece.draft and self._aside_indexes and self._call.is_aside(part)
                    if not (was_sent or isinstance(part, SpokenPart | ThinkingPart)):
                        yield self._start(part)
                self._response, self.state = response, response.state
                self.finish_reason = response.finish_reason

    def _start(self, part: ModelResponsePart) -> PartStartEvent:
        self._part_count += 1
        self._in_text = isinstance(part, TextPart)
        return PartStartEvent(index=self._part_count - 1, part=part)

    def get(self) -> ModelResponse:
        return self._response or super().get()

    async def close_stream(self) -> None:
        if self._call.model_stream:
            await self._call.model_stream.cancel()

    def get_stream_cancel_errors(self) -> tuple[type[BaseException], ...]:
        return self._call.model_stream.get_stream_cancel_errors() if self._call.model_stream else ()

    @property
    def usage(self) -> RequestUsage:
        source = self._response or self._call.model_stream
        return source.usage if source else RequestUsage()

    @property
    def model_name(self) -> str:
        return (self._call.model_stream or self._call.model).model_name

    @property
    def provider_name(self) -> str | None:
        return self._call.model_stream.provider_name if self._call.model_stream else None

    @property
    def provider_url(self) -> str | None:
        return self._call.model_stream.provider_url if self._call.model_stream else None

    @property
    def timestamp(self) -> datetime:
        return self._call.model_stream.timestamp if self._call.model_stream else self._opened
