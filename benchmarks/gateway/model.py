"""A model that repeats the last message, so that a reply shows what reached the model.

It is a process of its own, and prints its port. The model named `crowd:N` holds each stream open
in its middle until N streams have come that far.
"""

import asyncio
import json
import socket
from typing import Any

from aiohttp import web

USAGE = {"prompt_tokens": 20, "completion_tokens": 20, "total_tokens": 40}

barriers: dict[int, asyncio.Barrier] = {}


def completion(kind: str, **choice: Any) -> bytes:
    body = {"id": "chatcmpl-1", "object": kind, "created": 1, "model": "echo"}
    usage = {"usage": USAGE} if choice.get("finish_reason") else {}
    return json.dumps(body | {"choices": [{"index": 0, **choice}]} | usage).encode()


def chunk(**choice: Any) -> bytes:
    return b"data: %b\n\n" % completion("chat.completion.chunk", **choice)


async def answer(request: web.BaseRequest) -> web.StreamResponse:
    if request.method != "POST":  # LiteLLM asks about the model when it starts.
        return web.Response(status=404)
    body = json.loads(await request.content.read())
    text = body["messages"][-1]["content"]
    if not body.get("stream"):
        message = {"role": "assistant", "content": text}
        reply = completion("chat.completion", message=message, finish_reason="stop")
        return web.Response(body=reply, content_type="application/json")
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    await response.write(chunk(delta={"role": "assistant", "content": ""}))
    words = text.split()
    for position, word in enumerate(words):
        await response.write(chunk(delta={"content": f" {word}" if position else word}))
        if position == len(words) // 2 and (size := body["model"].partition("crowd:")[2]):
            await barriers.setdefault(int(size), asyncio.Barrier(int(size))).wait()
    await response.write_eof(chunk(delta={}, finish_reason="stop") + b"data: [DONE]\n\n")
    return response


async def main() -> None:
    listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
    handler = web.Server(answer, access_log=None)
    server = await asyncio.get_running_loop().create_server(handler, sock=listener, backlog=4096)
    print(listener.getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
