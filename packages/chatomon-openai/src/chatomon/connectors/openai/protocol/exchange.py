"""One request, taken through the gates as one run."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from chatomon.connectors.base import Guard
from chatomon.connectors.openai.protocol.caller_steps import check_calls, check_result_as_reply
from chatomon.connectors.openai.protocol.chunks import ChunkWriter
from chatomon.connectors.openai.protocol.completions import (
    checked_completion,
    own_completion,
    with_calls_only,
)
from chatomon.connectors.openai.protocol.fields import (
    EDITS_KEY,
    RESULTS_KEY,
    InvalidRequest,
    Json,
    only,
    without,
)
from chatomon.connectors.openai.protocol.messages import TRANSLATOR, ReadMessage
from chatomon.connectors.openai.protocol.model import CompletionNucleus, Upstream
from chatomon.connectors.openai.protocol.request import CompletionRequest
from chatomon.engine import Aside, Reply, Turn, admit, respond, stream

_METADATA_KEYS = (Reply.OUTCOME_KEY, Reply.HOSTED_KEY)


class Exchange:
    """A request to `/chat/completions`, and its guarded answer.

    Args:
        body: The caller's JSON, which is never changed.
        user_id: The caller, where conversation ids are unique only within one caller's.
        context: For `turn_metadata`. By default, the body.
        model: An object with the method `ask`, for `ctx.ask`. By default, the connector.

    Raises:
        InvalidRequest: if the body is malformed, or asks for something that cannot be guarded.
    """

    def __init__(
        self,
        guard: Guard,
        body: object,
        upstream: Upstream,
        *,
        user_id: str | None = None,
        context: Any = None,
        model: Any = None,
    ) -> None:
        self._guard, self._upstream = guard, upstream
        self._given = given = CompletionRequest(body)
        self._user_id = user_id
        self._context, self._model = body if context is None else context, model
        self._edits: dict[int, ReadMessage] = {}
        """Each changed message, by its position after the leading system messages."""
        self.streamed = given.streamed
        """Whether the caller expects `stream`, and not `complete`."""
        if given.body.get("prediction") and guard.enforces("input"):
            raise InvalidRequest(
                "prediction cannot be guarded: the provider would read a text that has not passed "
                "the input chain. Leave it out, since it only makes a reply faster.",
                "prediction",
            )

    async def complete(self) -> Json:
        async with self._start_turn() as turn:
            nucleus = await self._admit(turn)
            if self._given.check:
                completion = await self._check_step(turn, nucleus)
            else:
                completion = self._completion(turn, nucleus, await respond(turn, nucleus))
            return completion | self._edits_field()

    async def stream(self) -> AsyncGenerator[Json, None]:
        """The chunks, without `[DONE]`. The first one comes when there is something to show."""
        async with self._start_turn() as turn:
            nucleus = await self._admit(turn)
            if self._given.check:
                completion = await self._check_step(turn, nucleus)
                writer = ChunkWriter(self._edits_field())
            else:
                writer = ChunkWriter(self._edits_field())
                async with aclosing(stream(turn, nucleus)) as pieces:
                    async for piece in pieces:
                        if isinstance(piece, Reply):
                            completion = self._completion(turn, nucleus, piece)
                        elif isinstance(piece, Aside):
                            yield writer.chunk(nucleus.reader.fields, piece.native)
                        elif _is_content(turn, nucleus):
                            yield writer.chunk(nucleus.reader.fields, {"content": piece})
            if rest := writer.rest_of(completion):
                yield rest | only(completion, _METADATA_KEYS)
        # The run is over, so a caller who stops at the finish reason does not abort it.
        with_usage = bool(self._given.stream_options.get("include_usage"))
        for chunk in writer.ending(completion, with_usage, nucleus.reader):
            yield chunk

    def _start_turn(self) -> Turn:
        turn = self._guard.start_turn(
            self._given.conversation_id,
            self._context,
            self._model,
            max_tokens=self._given.max_tokens,
            instructions=self._given.instructions(self._guard.instructions),
            user_id=self._user_id,
        )
        turn.return_refusals()  # The protocol has a field for the refusal of a typed request.
        return turn

    async def _admit(self, turn: Turn) -> CompletionNucleus:
        """The model call on the checked messages."""
        given = self._given
        turn.use_provider_history(given.body)
        admission = await admit(
            turn, passed=given.messages, translator=TRANSLATOR, caller_runs_tools=True
        )
        if given.hosted_tools and not turn.has_ended():
            turn.note_hosted_tools(given.hosted_tools)
        dropped = len(given.messages) - len(admission.messages)  # A history that is too long.
        self._edits = {
            position: admission.messages[position - dropped]
            for position, checked in admission.items()
            if checked.changed and position >= dropped
        }
        system = given.system_messages(self._guard.instructions_for(turn))
        messages = system + TRANSLATOR.to_send(admission.messages)
        return CompletionNucleus(given, messages, self._upstream)

    async def _check_step(self, turn: Turn, nucleus: CompletionNucleus) -> Json:
        """The answer to a request with the option `check`, which calls no model."""
        position = len(self._given.messages) - 1
        last = self._edits.get(position, self._given.messages[position])
        if self._given.check == "calls":
            step = await check_calls(turn, last, nucleus)
        else:
            step = await check_result_as_reply(turn, last)
        if step.edit:
            self._edits[position] = step.edit
        if turn.has_ended():
            completion = self._completion(turn, nucleus, await respond(turn, nucleus))
        else:
            reply = Reply(step.reply, metadata=turn.reply_metadata())
            completion = self._completion(turn, nucleus, reply)
            if self._given.check == "calls":
                completion = with_calls_only(completion, step.calls_to_run)
        return completion | {RESULTS_KEY: list(step.results)}

    def _edits_field(self) -> Json:
        """The field that tells the caller which of its messages were masked or withheld."""
        first = len(self._given.system)
        edits = [{"index": first + n, "message": m.json} for n, m in sorted(self._edits.items())]
        return {EDITS_KEY: edits} if edits else {}

    def _completion(self, turn: Turn, nucleus: CompletionNucleus, reply: Reply) -> Json:
        if reply.draft:
            completion = checked_completion(reply, reply.draft, turn.enforces("output"))
        else:
            completion = own_completion(reply, self._given.model, nucleus.latest.refused)
        if hosted := reply.metadata.get(Reply.HOSTED_KEY):  # A caller sends back only the message.
            choice = completion["choices"][0]
            choice["message"] = {**choice["message"], Reply.HOSTED_KEY: hosted}
        # The provider may be a gateway too. Its edits have the indexes of another list of messages.
        return {**without(completion, (*_METADATA_KEYS, EDITS_KEY)), **reply.metadata}


def _is_content(turn: Turn, nucleus: CompletionNucleus) -> bool:
    """Whether a piece of text may leave as a delta. A refusal and a transcript leave whole."""
    return not (turn.has_ended() or turn.owed_refusal() or nucleus.reader.has_audio)
