"""A real client on a model in this process, for the trial turn on a new release of the library."""

import json
from collections.abc import Callable
from typing import Any

import httpx2
from openai import AsyncOpenAI, OpenAI

from chatomon.schemas import Draft


def scripted_client(write: Callable[[object], Draft], is_async: bool) -> OpenAI | AsyncOpenAI:
    kind, http = (AsyncOpenAI, httpx2.AsyncClient) if is_async else (OpenAI, httpx2.Client)
    http_client: Any = http(transport=httpx2.MockTransport(lambda sent: _response(sent, write)))
    return kind(api_key="none", base_url="http://localhost", http_client=http_client)


def _response(request: httpx2.Request, write: Callable[[object], Draft]) -> httpx2.Response:
    body = json.loads(request.content)
    draft = write(body)
    calls = [
        {"id": call.id, "function": {"name": call.name, "arguments": call.arguments_json}}
        for call in draft.calls
    ]
    message = {"role": "assistant", "content": draft.text, "tool_calls": calls}
    choice = {"finish_reason": "stop", "delta" if body["stream"] else "message": message}
    answer = json.dumps({"choices": [choice]})
    return httpx2.Response(200, text=f"data: {answer}\n\n" if body["stream"] else answer)
