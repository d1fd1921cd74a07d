"""The model calls of a request: the prepared one, its rewrites, and judges' questions."""

from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from typing import Protocol

from chatomon.connectors.openai.protocol.chunks import ChunkReader
from chatomon.connectors.openai.protocol.completions import draft_of
from chatomon.connectors.openai.protocol.fields import Json
from chatomon.connectors.openai.protocol.messages import TRANSLATOR, read_message
from chatomon.connectors.openai.protocol.request import CompletionRequest
from chatomon.engine import Aside, Item, Nucleus, Request, Validator
from chatomon.schemas import Draft, Question


class Upstream(Protocol):
    """Sends a body to the provider's `/chat/completions`. Its errors reach the caller unchanged."""

    async def complete(self, body: Json) -> Json: ...

    def stream(self, body: Json) -> AsyncGenerator[Json, None]:
        """The chunks, without the final `[DONE]`. Closing the generator must hang up."""


async def ask(upstream: Upstream, model: str, question: Question) -> Draft:
    """Put an orbital's question to the bare model."""
    system = [{"role": "system", "content": question.instructions}] if question.instructions else []
    body = {"model": model, "messages": [*system, {"role": "user", "content": question.prompt}]}
    limit = {"max_completion_tokens": question.max_tokens} if question.max_tokens else {}
    return draft_of(await upstream.complete({**body, **limit}))


class CompletionNucleus(Nucleus):
    caller_runs_tools = True

    def __init__(self, given: CompletionRequest, messages: list[Json], upstream: Upstream) -> None:
        self._given, self._messages, self._upstream = given, messages, upstream
        self.form = "json" if given.is_typed else "text"
        self.tool_names = given.tool_schemas.keys()
        self.has_tools = bool(self.tool_names) and given.body.get("tool_choice") != "none"
        self.latest = Draft()
        """The last draft that the provider has finished."""
        self.reader = ChunkReader()
        """Of the last stream."""

    async def call(self, request: Request) -> Draft:
        self.latest = draft_of(await self._upstream.complete(self._body(request)))
        return self.latest

    async def stream(self, request: Request) -> AsyncGenerator[str | Aside | Draft, None]:
        self.reader = reader = ChunkReader()
        body = self._body(request)
        # The report needs the tokens, which a stream has only on request. A null switches that off.
        if body.pop("stream_options", {}) is not None:
            body["stream_options"] = {"include_usage": True, **self._given.stream_options}
        async with aclosing(self._upstream.stream(body)) as chunks:
            async for chunk in chunks:
                text, asides = reader.read(chunk)
                if asides:
                    yield Aside(asides)
                if text:
                    yield text
        completion = reader.completion()
        draft = draft_of(completion)
        finish_reason = completion["choices"][0].get("finish_reason")
        self.latest = draft.with_stop_reason(finish_reason, is_required=True)
        yield self.latest

    def prepared_items(self) -> Iterable[Item]:
        return TRANSLATOR.items(read_message(each, "message") for each in self._messages)

    def validator(self, tool: str | None) -> Validator | None:
        schema = self._given.output_schema if tool is None else self._given.tool_schemas.get(tool)
        if not isinstance(schema, dict):
            return None

        def fits(text: str) -> None:
            from chatomon.connectors.openai.protocol.validation import validate

            validate(schema, text)

        return fits

    def _body(self, request: Request) -> Json:
        added = [{"role": each.role, "content": each.content} for each in request.messages]
        body = {**self._given.body, "messages": self._messages + added}
        if not request.tools and body.get("tools"):
            body["tool_choice"] = "none"
        if not request.typed:
            body.pop("response_format", None)
        return body
