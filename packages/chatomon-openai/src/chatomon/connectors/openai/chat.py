"""The neutral chat on a client. The chat is the caller, so it keeps the history itself."""

import json
from base64 import b64encode
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import aclosing
from typing import Any

from openai import AsyncOpenAI, OpenAI

from chatomon import ChatomonConfigError, blocking
from chatomon.chat import Approval, Chat, Finished, Parts
from chatomon.connectors.openai.protocol import EDITS_KEY, Json
from chatomon.connectors.openai.protocol.chunks import ChunkReader
from chatomon.connectors.openai.protocol.messages import TRANSLATOR, read_message
from chatomon.engine import Reply, Translator
from chatomon.schemas import Message

_RESENT = ("role", "content", "tool_calls", "reasoning_content", Reply.HOSTED_KEY)


class ClientChat(Chat):
    """A message joins the history only once it has been checked, and in its checked form.

    Args:
        settings: The other arguments of each `create`, such as the model.
        tools: Functions to run when the model calls them. `settings` may declare their schemas.
    """

    def __init__(
        self,
        client: OpenAI | AsyncOpenAI,
        settings: Mapping[str, Any],
        conversation_id: str | None = None,
        history: Sequence[Message] = (),
        tools: Sequence[Callable[..., Any]] = (),
    ) -> None:
        super().__init__(conversation_id)
        self.client, self.tools = client, {tool.__name__: tool for tool in tools}
        declared = [{"type": "function", "function": {"name": name}} for name in self.tools]
        self.settings = {"tools": declared, **settings} if tools else settings
        self.messages: list[Json] = [{"role": m.role, "content": m.content} for m in history]

    async def native_history(self) -> tuple[Translator[Any], Sequence[Any]]:
        return TRANSLATOR, [read_message(each, "message") for each in self.messages]

    def open_with(self, native: list[Any]) -> None:
        self.messages = [message.json for message in native]

    async def run(
        self, messages: Sequence[Parts], approvals: Sequence[Approval], *, streamed: bool
    ) -> AsyncGenerator[str | Finished, None]:
        if approvals:
            raise ChatomonConfigError("A plain client pauses for no approval. Send a message.")
        new = list(map(user_message, messages))
        while new:
            async with aclosing(self.request(new, streamed)) as texts:
                async for text in texts:
                    yield text
            calls = self.messages[-1].get("tool_calls", ()) if self.tools else ()
            new = await self.answer_calls(calls)
        yield Finished(self.messages[-1]["content"] or "")

    async def request(self, new: list[Json], streamed: bool) -> AsyncGenerator[str, None]:
        """Send the history and the new messages, yield the streamed text, and store the reply."""
        sent = [*self.messages, *new]
        result = await self._call(lambda: self.create(sent, streamed))
        if streamed:
            reader = ChunkReader()
            try:
                while chunk := await self._call(lambda: _next(result)):
                    self.observe(chunk)
                    yield reader.read(chunk.to_dict())[0]
            finally:
                await self._call(result.close)
            completion = reader.completion()
        else:
            self.observe(result)
            completion = result.to_dict()
        for edit in completion.get(EDITS_KEY, ()):
            sent[edit["index"]] = edit["message"]
        self.messages = [*sent, self.to_store(completion)]

    def create(self, messages: list[Json], streamed: bool) -> Any:
        """The client's own call."""
        options = {"conversation_id": self.conversation_id}
        create: Callable[..., Any] = self.client.chat.completions.create
        return create(
            messages=messages, stream=streamed, extra_body={"chatomon": options}, **self.settings
        )

    def to_store(self, completion: Json) -> Json:
        """The assistant's message, as the next request sends it."""
        message = completion["choices"][0]["message"]
        stored = {key: message[key] for key in _RESENT if message.get(key)}
        text = message.get("content") or message.get("refusal")
        return {**stored, "content": text or (None if "tool_calls" in stored else "")}

    async def answer_calls(self, calls: Sequence[Json]) -> list[Json]:
        """Run the tools, and return a message with each result."""
        results = []
        for call in calls:
            function = call["function"]
            result = self.tools[function["name"]](**json.loads(function["arguments"]))
            results.append({"role": "tool", "tool_call_id": call["id"], "content": result})
        return results

    async def _call(self, function: Callable[[], Any]) -> Any:
        """A sync client blocks, so it is called on a worker thread."""
        if isinstance(self.client, AsyncOpenAI):
            return await function()
        return await blocking.off_loop(blocking.as_async(function)())


def _next(stream: Any) -> Any:
    return anext(stream, None) if hasattr(stream, "__anext__") else next(stream, None)


def user_message(parts: Parts) -> Json:
    content: list[Json] = []
    for part in parts:
        if isinstance(part, str):
            content.append({"type": "text", "text": part})
            continue
        url = f"data:{part.media_type};base64,{b64encode(part.data).decode()}"
        if part.media_type.startswith("image/"):
            content.append({"type": "image_url", "image_url": {"url": url}})
        else:
            content.append({"type": "file", "file": {"filename": "attachment", "file_data": url}})
    is_plain = len(parts) == 1 and isinstance(parts[0], str)
    return {"role": "user", "content": parts[0] if is_plain else content}
