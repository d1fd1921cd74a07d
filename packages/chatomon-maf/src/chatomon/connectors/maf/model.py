"""The gate around the model."""

from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Sequence
from contextlib import aclosing
from functools import partial
from itertools import takewhile
from secrets import token_hex
from typing import Any, TypeVar

from agent_framework import (
    MESSAGE_INJECTION_PENDING_MESSAGES_STATE_KEY,
    AgentResponse,
    AgentSession,
    ChatContext,
    ChatResponse,
    ChatResponseUpdate,
    Content,
    Message,
    MiddlewareTermination,
    ResponseStream,
)

from chatomon.connectors.base import Guard
from chatomon.connectors.maf import clients, messages, responses
from chatomon.connectors.maf.extras import is_call
from chatomon.connectors.maf.messages import TRANSLATOR, contents_of
from chatomon.connectors.maf.model_call import ModelCall, PreparedCall
from chatomon.connectors.maf.tools import Next
from chatomon.engine import (
    Aside,
    Reply,
    Turn,
    admit,
    respond,
    stream,
)

T = TypeVar("T")


class ModelGate:
    """Gives every response of one run."""

    def __init__(self, guard: Guard, turn: Turn) -> None:
        self.guard, self.turn = guard, turn
        self.session: AgentSession | None = None
        """The caller's, or the one that the framework has made for this run."""
        self.admitted: list[Message] = []
        self.resumed_calls: list[str] = []
        """The ids of the calls from before a pause that this run has begun to run."""
        self.has_answered = False
        """Whether the latest model call has a checked response. If not, a reply is a cache's."""
        self._first_update: ChatResponseUpdate | None = None
        self._outcome: dict[str, Any] = {}
        self._streamed: ChatResponse[Any] | None = None
        """The checked response of the latest stream, once all of its updates have been read."""

    async def call_model(self, context: ChatContext, call_next: Next) -> None:
        """The innermost chat middleware: inside even the one that saves each model call."""
        self.has_answered = False
        clients.check_options(self.guard, context.options or {})
        await self._admit_injected(context)
        call = ModelCall(context, call_next)
        if context.stream:
            # Compaction keeps its summary only if it has run by the time this method returns.
            updates = self._updates(call)
            self._first_update = await anext(updates)
            updates = _chain([self._first_update], updates)
            context.result = ResponseStream(updates, finalizer=partial(self._joined, call))
        else:
            context.result = self._model_response(await respond(self.turn, call), call)
        self.has_answered = True

    async def check_other_middleware(self, context: ChatContext, call_next: Next) -> None:
        """Goes before the user's chat middleware, which may supply or replace the response."""
        await self._admit_injected(context)
        try:
            await call_next()
        except MiddlewareTermination as termination:
            context.result = termination.result if context.result is None else context.result
        result, options = context.result, context.options or {}
        if isinstance(result, ChatResponse):
            context.result = await self.check_supplied(result, context.client, options)
        elif result is not None:
            first = await anext(result, None)
            if first is not None and first is self._first_update:
                context.result = ResponseStream(
                    _chain([first], result),
                    finalizer=lambda _: result.get_final_response(),
                    cleanup_hooks=[result.close],
                )
                return
            whole = await result.get_final_response()
            checked = await self.check_supplied(whole, context.client, options)
            context.result = ResponseStream(
                _chain(checked.to_updates()), finalizer=lambda _: checked
            )

    async def check_supplied(
        self, given: ChatResponse[Any], client: object, options: clients.Options
    ) -> ChatResponse[Any]:
        """Check a response that may be a cache's, say. This gate's own is not checked again."""
        call = PreparedCall(client, options)
        earlier: list[Message] = []
        for step in responses.steps_of(given):
            checked = await self._check_step(step, call)
            if self.turn.has_ended():
                break
            earlier = checked.messages = [*earlier, *checked.messages]
        checked.usage_details, self.has_answered = given.usage_details, True
        has_calls = any(map(is_call, contents_of(checked.messages)))
        if has_calls and given.has_internal_conversation_id():  # Each model call is being saved.
            checked.conversation_id = given.conversation_id
            checked.mark_internal_conversation_id()
        return checked

    async def _check_step(self, step: ChatResponse[Any], call: PreparedCall) -> ChatResponse[Any]:
        if any(message.role == "tool" for message in step.messages):
            admission = await admit(self.turn, new=step.messages, translator=TRANSLATOR)
            if not self.turn.has_ended():
                return ChatResponse(messages=admission.messages)
        call.supplied = responses.read_draft(step)  # If the turn has ended, its reply comes back.
        return self._response(await respond(self.turn, call), call, may_reuse=True)

    def add_outcome(self, response: ChatResponse[Any] | AgentResponse[Any]) -> None:
        """The framework loses a message's metadata whenever it joins the updates of a stream."""
        if self._outcome and response.messages:
            for holder in response, response.messages[-1]:
                holder.additional_properties = {**holder.additional_properties, **self._outcome}

    async def _admit_injected(self, context: ChatContext) -> None:
        """Check the messages that `enqueue_messages` has put at the end, past the entry gate."""
        if (
            not self.session
            or MESSAGE_INJECTION_PENDING_MESSAGES_STATE_KEY not in self.session.state
        ):
            return
        known = set(map(id, contents_of(self.admitted)))

        def is_injected(message: Message) -> bool:
            return messages.is_from_user(message) and known.isdisjoint(map(id, message.contents))

        if injected := list(takewhile(is_injected, reversed(context.messages)))[::-1]:
            new = (await admit(self.turn, new=injected, translator=TRANSLATOR)).messages
            self.admitted += new
            context.messages = [*context.messages[: -len(new)], *new]

    async def _updates(self, call: ModelCall) -> AsyncGenerator[ChatResponseUpdate, None]:
        """New updates only, since each of the client's own may hold the whole draft."""
        update = partial(ChatResponseUpdate, role="assistant", message_id=token_hex(16))
        self._outcome, self._streamed, has_reasoning = {}, None, False
        async with aclosing(stream(self.turn, call)) as pieces:
            async for piece in pieces:
                if isinstance(piece, str):
                    yield update(contents=[Content.from_text(piece)])
                elif isinstance(piece, Aside):
                    has_reasoning = True
                    yield update(**piece.native)
                else:
                    response = self._model_response(piece, call)
        contents = list(contents_of(response.messages))
        rest = [c for c in contents if c.type not in ("text", "text_reasoning")]
        if citations := [n for c in contents if c.type == "text" for n in c.annotations or ()]:
            rest.insert(0, Content.from_text("", annotations=citations))
        if response.usage_details:
            rest.append(Content.from_usage(response.usage_details))
        yield update(
            contents=rest,
            response_id=response.response_id,
            model=response.model,
            created_at=response.created_at,
            finish_reason=response.finish_reason,
            additional_properties=response.additional_properties,
        )
        has_more = any(c.type == "text_reasoning" or c.additional_properties for c in contents)
        if has_reasoning or has_more:
            # For the history only. Providers want each part back whole, signed and in its place.
            yield update(contents=contents, merge_mode="replace")
        self._streamed = response

    def _joined(self, call: ModelCall, updates: Sequence[ChatResponseUpdate]) -> ChatResponse[Any]:
        """Only a stream that was left early needs its updates joined, which is slow."""
        if self._streamed:
            return self._streamed
        response = ChatResponse.from_updates(updates, output_format_type=call.response_format)
        self.add_outcome(response)
        return response

    def _model_response(self, reply: Reply, call: ModelCall) -> ChatResponse[Any]:
        may_reuse = not (self.turn.enforces("output") or call.response_format)
        response = self._response(reply, call, may_reuse)
        response.usage_details = responses.write_usage(reply.usage)
        return response

    def _response(self, reply: Reply, call: PreparedCall, may_reuse: bool) -> ChatResponse[Any]:
        self._outcome = dict(reply.metadata)
        if may_reuse and reply.draft and reply.reasoning and not reply.edited:
            response: ChatResponse[Any] = reply.draft.native
        else:
            keeps_signatures = clients.is_from(call.client, "gemini")
            response = responses.write_response(reply, call.response_format, keeps_signatures)
        self.add_outcome(response)
        return response


async def _chain(
    first: Iterable[T], rest: AsyncIterator[T] | None = None
) -> AsyncGenerator[T, None]:
    try:
        for update in first:
            yield update
        if rest:
            async for update in rest:
                yield update
    finally:
        if isinstance(rest, AsyncGenerator):
            await rest.aclose()
