"""The fake model as a chat-completions server on loopback, for peers that need HTTP."""

import asyncio
import json
import socket
from contextlib import closing, suppress
from typing import Any

from benchmarks.subjects.base import Model

TOOL_CALL = {"id": "1", "type": "function", "function": {"name": "refund", "arguments": "{}"}}


class Endpoint:
    def __init__(self, model: Model) -> None:
        self.model = model
        listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        self._starting = asyncio.create_task(asyncio.start_server(self._serve, sock=listener))

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(ConnectionError, asyncio.IncompleteReadError):
            # Or each chunk would wait for the last one's acknowledgement.
            writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            length = int(head.partition(b"content-length:")[2].split()[0])
            request = json.loads(await reader.readexactly(length))
            self.model.hear(request["messages"])
            writer.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: ")
            if request.get("stream"):
                writer.write(b"text/event-stream\r\n\r\n")
                async for chunk in self.model.stream():
                    writer.write(b"data: %s\n\n" % completion(delta={"content": chunk}))
                    await writer.drain()
                last = completion(delta={}, finish_reason="stop")
                writer.write(b"data: %s\n\ndata: [DONE]\n\n" % last)
            else:
                message = {"role": "assistant", "content": await self.model.reply()}
                if self.model.wants_tool():
                    message |= {"content": None, "tool_calls": [TOOL_CALL]}
                writer.write(b"application/json\r\n\r\n")
                writer.write(completion(message=message, finish_reason="stop"))
            await writer.drain()


def completion(**choice: Any) -> bytes:
    kind = "chat.completion.chunk" if "delta" in choice else "chat.completion"
    body = {"id": "1", "object": kind, "created": 0, "model": "fake"}
    return json.dumps(body | {"choices": [{"index": 0, **choice}]}).encode()
