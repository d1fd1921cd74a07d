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
    ResponseInvalidatedException,
    ResponseStream,
)

from chatomon.connectors.base import Guard
from chatomon.connectors.maf import _compat, clients, messages, responses, tools
from chatomon.connectors.maf.extras import is_call
from chatomon.connectors.maf.messages import TRANSLATOR, contents_of
from chatomon.connectors.maf.tools import Next
from chatomon.engine import (
    Aside,
    Instruction,
    Item,
    Nucleus,
    Reply,
    Request,
    Turn,
    Validator,
    admit,
    respond,
    stream,
)
from chatomon.schemas import Draft

T = TypeVar("T")


class ModelGate:
    """Gives every response of one run."""

    def __init__(self, guard: Guard, turn: Turn) -> None:
        self.guard, self.turn = guard, turn
        self.session: AgentSession | None = None
        """The caller's, or the one that the framework has made for this run."""
        self.admitted: list[Message] = []
        self.has_answered = False
        """Whether the latest model call has a checked response. If not, a reply is a cache's."""
        self._first_update: ChatResponseUpdate | None = None
        self._outcome: dict[str, Any] = {}

    async def call_model(self, context: ChatContext, call_next: Next) -> None:
        """The innermost chat middleware: inside even the one that saves each model call."""
        self.has_answered = False
        clients.check_options(self.guard, context.options or {})
        await self._admit_injected(context)
        call = _ModelCall(context, call_next)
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
        call = _PreparedCall(client, options)
        earlier: list[Message] = []
        for step in responses.steps_of(given):
            checked = await self._check_step(step, call)
            if self.turn.has_ended():
                break
            earlier = checked.messages = [*earlier, *checked.messages]
        checked.usage_details, self.has_answered = given.usage_details, True
        if given.has_internal_conversation_id() and any(
            map(is_call, contents_of(checked.messages))
        ):
            checked.conversation_id = given.conversation_id  # Each model call is being saved.
            checked.mark_internal_conversation_id()
        return checked

    async def _check_step(
        self, step: ChatResponse[Any], call: "_PreparedCall"
    ) -> ChatResponse[Any]:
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

    async def _updates(self, call: "_ModelCall") -> AsyncGenerator[ChatResponseUpdate, None]:
        """New updates only, since each of the client's own may hold the whole draft."""
        update = partial(ChatResponseUpdate, role="assistant", message_id=token_hex(16))
        self._outcome, has_reasoning = {}, False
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

    def _joined(
        self, call: "_ModelCall", updates: Sequence[ChatResponseUpdate]
    ) -> ChatResponse[Any]:
        response = ChatResponse.from_updates(updates, output_format_type=call.response_format)
        self.add_outcome(response)
        return response

    def _model_response(self, reply: Reply, call: "_ModelCall") -> ChatResponse[Any]:
        may_reuse = not (self.turn.enforces("output") or call.response_format)
        response = self._response(reply, call, may_reuse)
        response.usage_details = responses.write_usage(reply.usage)
        return response

    def _response(self, reply: Reply, call: "_PreparedCall", may_reuse: bool) -> ChatResponse[Any]:
        self._outcome = dict(reply.metadata)
        if may_reuse and reply.draft and reply.reasoning and not reply.edited:
            response: ChatResponse[Any] = reply.draft.native
        else:
            keeps_signatures = clients.is_from(call.client, "gemini")
            response = responses.write_response(reply, call.response_format, keeps_signatures)
        self.add_outcome(response)
        return response


class _PreparedCall(Nucleus):
    """A model call as its options describe it: enough to check a response, but not to get one."""

    can_call = False

    def __init__(self, client: object, options: clients.Options) -> None:
        self.client, self.options = client, options
        self.max_tokens, self.instructions = options.get("max_tokens"), options.get("instructions")
        self.response_format = options.get("response_format")
        self.form = "text" if self.response_format in (None, {"type": "text"}) else "json"
        self.tools = {getattr(tool, "name", ""): tool for tool in options.get("tools") or ()}
        self.tool_names = self.tools.keys()
        self.has_tools = bool(self.tools) or clients.is_foundry_agent(client)

    async def call(self, request: Request) -> Draft:
        raise NotImplementedError

    def validator(self, tool: str | None) -> Validator | None:
        if tool is not None:
            return tools.validator(self.tools.get(tool))
        output = clients.output_type(self.options)
        return output.model_validate_json if output else None


class _ModelCall(_PreparedCall):
    can_call = True

    def __init__(self, context: ChatContext, call_next: Next) -> None:
        super().__init__(context.client, context.options or {})
        self.context, self.call_next = context, call_next

    async def call(self, request: Request) -> Draft:
        try:
            return responses.read_draft(await self._send(request))
        except ResponseInvalidatedException as error:
            return _refusal(_compat.invalidated_response(self.client, error), error)

    async def stream(self, request: Request) -> AsyncGenerator[str | Aside | Draft, None]:
        updates = await self._send(request)
        try:
            async with updates:
                async for update in updates:
                    for piece in responses.read_update(update):
                        yield piece
                response = await updates.get_final_response()
        except ResponseInvalidatedException as error:
            yield _refusal(ChatResponse.from_updates(updates.updates), error)
        else:
            yield responses.read_draft(response, clients.gives_stop_reason(self.client))

    def prepared_items(self) -> list[Item]:
        sent = messages.TRANSLATOR.items(messages.paired(self.context.messages))
        return [Instruction(self.instructions or ""), *sent]

    async def _send(self, request: Request) -> Any:
        """Call the model, and leave the context as it was: outer middleware stores from it."""
        context = self.context
        before = context.messages, context.options, context.result
        sent, options = messages.paired(context.messages), dict(self.options)
        if request.messages:
            sent = [*sent, *map(messages.write_message, request.messages)]
        if self.tools and not request.tools:
            clients.switch_tools_off(self.client, options)
        if not request.typed:
            options.pop("response_format", None)
        context.messages, context.options = clients.as_sent(self.client, sent, options)
        try:
            await self.call_next()
            return context.result
        finally:
            context.messages, context.options, context.result = before


def _refusal(response: ChatResponse[Any], error: ResponseInvalidatedException) -> Draft:
    """Claude's client raises if a response stops inside a call. Only a refusal is no failure."""
    if (draft := responses.read_draft(response)).refused:
        return draft
    raise error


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
