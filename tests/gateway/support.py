"""A gateway on the test's own event loop, and an upstream that can send any bytes."""

import asyncio
import json
import socket
import struct
from contextlib import asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import uvicorn

from chatomon.connectors.openai.gateway.server import uvicorn_config
from chatomon.connectors.openai.gateway.settings import Settings

CHAT = "/v1/chat/completions"
UPSTREAM_KEY = "sk-upstream-0123456789"
SETTINGS = Settings(
    policy=Path("policy.yaml"),
    upstream="http://127.0.0.1/v1",
    upstream_key=UPSTREAM_KEY,
    host="127.0.0.1",
    port=0,
    keys=None,
    app=None,
    vault=None,
    judge_model=None,
    reports=None,
    workers=1,
    max_requests=100,
    max_body_mb=1,
    timeout=10,
    shutdown_timeout=0,
    log_turns=False,
)
POLICY = """\
version: 1
name: courier
orbitals:
  pii: {types: [EMAIL]}
  rivals: {type: words, words: [SpeedyPost], reply: Only our own parcels.}
input: [pii, rivals]
"""
KEYS = """\
[shop]
key = "shop-0123456789abcdef"
tenant = "acme"

[desk]
key = ["desk-0123456789abcdef", "desk-fedcba9876543210"]
"""
SHOP, DESK = "shop-0123456789abcdef", "desk-0123456789abcdef"


class _Server(uvicorn.Server):
    def capture_signals(self):
        return nullcontext()


@asynccontextmanager
async def serving(app, lifespan="on"):
    """Serve an ASGI application as `chatomon serve` would, and yield its URL without a path."""
    config = uvicorn_config(lambda: app, SETTINGS, logs=None)
    config.lifespan = lifespan
    server = _Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        running = asyncio.create_task(server.serve([listener]))
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            await running


def settings_in(folder, upstream, policy=POLICY, keys=None, **changes):
    (folder / "policy.yaml").write_text(policy)
    if keys:
        (folder / "keys.toml").write_text(keys)
        changes["keys"] = folder / "keys.toml"
    files = {"policy": folder / "policy.yaml", "reports": folder / "turns.jsonl"}
    return replace(SETTINGS, **{"upstream": upstream, **files, **changes})


def question(text="Where is my parcel?", **fields):
    return {"model": "gpt-5-mini", "messages": [{"role": "user", "content": text}], **fields}


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


@asynccontextmanager
async def raw_post(gateway, header, body):
    """Send these very bytes as a body, yield the reader of the response, and then hang up."""
    reader, writer = await asyncio.open_connection("127.0.0.1", gateway.base_url.port)
    head = f"POST {CHAT} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    writer.write(f"{head}{header}\r\n\r\n".encode() + body)
    try:
        async with asyncio.timeout(15):
            yield reader
    finally:
        writer.close()


def text_of(response):
    """The text of a completion or of a whole stream."""
    assert response.status_code == 200, response.text
    if response.headers["content-type"] == "application/json":
        return response.json()["choices"][0]["message"]["content"]
    *chunks, last = events_of(response)
    assert last == "[DONE]"
    choices = [choice for chunk in chunks for choice in json.loads(chunk)["choices"]]
    return "".join(choice["delta"].get("content") or "" for choice in choices)


def events_of(response):
    return [event.removeprefix("data: ") for event in response.text.split("\n\n") if event]


def error_of(response):
    """The status and code of an error, which must have OpenAI's shape."""
    error = response.json()["error"]
    assert list(error) == ["message", "type", "param", "code"] and error["message"]
    return response.status_code, error["code"]


async def until(condition, seconds=10):
    async with asyncio.timeout(seconds):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


def chunk(text=None, finish_reason=None):
    choice = {"index": 0, "delta": {"content": text}, "finish_reason": finish_reason}
    body = {"id": "1", "object": "chat.completion.chunk", "created": 1, "choices": [choice]}
    return b"data: %b\n\n" % json.dumps(body).encode()


def whole(status, body, *headers):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    lines = [f"HTTP/1.1 {status} X", f"Content-Length: {len(body)}", *headers, "", ""]
    return "\r\n".join(lines).encode() + body


def completion(text, *headers):
    choice = {"index": 0, "message": {"role": "assistant", "content": text}}
    return whole(200, {"id": "1", "choices": [choice | {"finish_reason": "stop"}]}, *headers)


def framed(data):
    """One piece of a chunked body. An empty one ends the body."""
    return b"%x\r\n%b\r\n" % (len(data), data)


STREAM = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
END = framed(chunk(finish_reason="stop") + b"data: [DONE]\n\n") + framed(b"")


async def hang(reader, writer):
    await reader.read()


async def close(reader, writer):
    writer.close()


async def reset(reader, writer):
    linger = struct.pack("ii", 1, 0)
    writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
    writer.transport.abort()


@dataclass
class RawUpstream:
    """Answers each request with the next script, and else with "Tomorrow.".

    A script's steps are bytes to send, events to wait for, and functions of the connection.
    """

    url: str = ""
    scripts: list = field(default_factory=list)
    heads: list = field(default_factory=list)
    bodies: list = field(default_factory=list)
    connections: int = 0
    open_connections: int = 0

    def play(self, *steps):
        self.scripts.append(steps)

    def heard(self):
        return self.bodies[-1]["messages"][-1]["content"]

    @asynccontextmanager
    async def running(self):
        async with await asyncio.start_server(self._serve, "127.0.0.1", 0) as server:
            self.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
            yield self

    async def _serve(self, reader, writer):
        self.connections += 1
        self.open_connections += 1
        with suppress(ConnectionError, asyncio.IncompleteReadError, asyncio.CancelledError):
            while not writer.is_closing():
                await self._answer(reader, writer)
        writer.close()
        self.open_connections -= 1

    async def _answer(self, reader, writer):
        head = (await reader.readuntil(b"\r\n\r\n")).decode()
        length = int(head.lower().partition("content-length:")[2].partition("\r")[0] or 0)
        body = json.loads(await reader.readexactly(length) or "{}")
        self.heads.append(head)
        self.bodies.append(body)
        streamed = STREAM + framed(chunk("Tomorrow.")) + END
        usual = [streamed if body.get("stream") else completion("Tomorrow.")]
        for step in self.scripts.pop(0) if self.scripts else usual:
            if isinstance(step, bytes):
                writer.write(step)
                await writer.drain()
            elif isinstance(step, asyncio.Event):
                await step.wait()
            else:
                await step(reader, writer)
