"""A real client on a model in this process, for the trial turn on a new release of the library."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import httpx2
from openai import AsyncOpenAI, OpenAI

from chatomon.chat import Chat
from chatomon.connectors.base import Connector, Guard
from chatomon.connectors.openai.chat import ClientChat
from chatomon.connectors.openai.client import guarded
from chatomon.schemas import Draft, Message, Question


class ScriptedConnector(Connector[Any]):
    def __init__(
        self, write: Callable[[object], Draft], tool: Callable[..., str], is_async: bool
    ) -> None:
        super().__init__()
        self._tool = tool
        transport = httpx2.MockTransport(lambda request: _response(request, write))
        kind, http = (AsyncOpenAI, httpx2.AsyncClient) if is_async else (OpenAI, httpx2.Client)
        http_client: Any = http(transport=transport)
        self._client = kind(api_key="none", base_url="http://localhost", http_client=http_client)

    def build(self, guard: Guard) -> Any:
        return guarded(self._client, guard)

    async def ask(self, question: Question) -> Draft:
        raise NotImplementedError("The trial has no judge.")

    def chat(
        self, agent: Any, conversation_id: str | None = None, history: Sequence[Message] = ()
    ) -> Chat:
        name = self._tool.__name__
        settings = {
            "model": "scripted",
            "tools": [{"type": "function", "function": {"name": name}}],
        }
        return ClientChat(agent, settings, conversation_id, history, {name: self._tool})


def _response(request: httpx2.Request, write: Callable[[object], Draft]) -> httpx2.Response:
    body = json.loads(request.content)
    draft = write(body)
    calls = [
        {"id": call.id, "function": {"name": call.name, "arguments": call.arguments_json}}
        for call in draft.calls
    ]
    message = {"role": "assistant", "content": draft.text, "tool_calls": calls}
    choice = {
        "index": 0,
        "finish_reason": "stop",
        "delta" if body["stream"] else "message": message,
    }
    if body["stream"]:
        return httpx2.Response(200, text=f"data: {json.dumps({'choices': [choice]})}\n\n")
    return httpx2.Response(200, json={"choices": [choice]})
