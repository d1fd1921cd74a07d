"""A light client, so that its own time hides as little as it can."""

import json

import aiohttp

from benchmarks.gateway.servers import Server


def session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0), timeout=aiohttp.ClientTimeout(total=120)
    )


async def post(http: aiohttp.ClientSession, server: Server, key: str, body: dict) -> bytes:
    headers = {"Authorization": f"Bearer {key}"}
    async with http.post(f"{server.url}/chat/completions", json=body, headers=headers) as response:
        reply = await response.read()
    if response.status != 200:
        raise RuntimeError(f"{server.url} answered {response.status}: {reply[:500]!r}")
    return reply


def text_of(reply: bytes) -> str:
    """The text of a completion, or of a whole stream."""
    if not reply.startswith(b"data:"):
        return json.loads(reply)["choices"][0]["message"]["content"]
    *events, last = reply.strip().split(b"\n\n")
    if last != b"data: [DONE]":
        raise RuntimeError(f"A stream ended with {last[:500]!r}")
    chunks = (json.loads(event.removeprefix(b"data:")) for event in events)
    return "".join(c["delta"].get("content") or "" for chunk in chunks for c in chunk["choices"])
