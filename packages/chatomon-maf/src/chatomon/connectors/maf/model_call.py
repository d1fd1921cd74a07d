"""One model call that the framework has prepared, as the engine makes and repeats it."""

from collections.abc import AsyncGenerator
from typing import Any

from agent_framework import ChatContext, ChatResponse, ResponseInvalidatedException

from chatomon.connectors.maf import _compat, clients, messages, responses, tools
from chatomon.connectors.maf.tools import Next
from chatomon.engine import Aside, Instruction, Item, Nucleus, Request, Validator
from chatomon.schemas import Draft


class PreparedCall(Nucleus):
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

    def validator(self, tool: str | None) -> Validator | None:
        if tool is not None:
            return tools.validator(self.tools.get(tool))
        output = clients.output_type(self.options)
        return output.model_validate_json if output else None


class ModelCall(PreparedCall):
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
        ids: dict[str, str] = {}
        try:
            async with updates:
                async for update in updates:
                    responses.keep_calls_apart(update, ids)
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
