"""The server: it takes each request's reply from the script, and plays it."""

import json
from collections import deque
from collections.abc import Callable, Iterable
from typing import Self

from chatomon.conformance.server import chat, gemini, responses
from chatomon.conformance.server.reply import Reply
from chatomon.conformance.server.request import Json, Request
from chatomon.conformance.server.rules import objections
from chatomon.conformance.server.transport import Connection, Listener
from chatomon.conformance.server.wire import CHUNK, Wire, openai_error

Script = Iterable[Reply | str] | Callable[[Request], Reply | str]
"""Replies to use in order, or a function. It runs on the server's loop, so it must not block."""

_WIRES: dict[str, Wire] = {
    "/chat/completions": chat,
    "/responses": responses,
    ":generateContent": gemini,
    ":streamGenerateContent": gemini,
}


class ModelServer:
    """A scripted model, served inside a `with` block. Load tests pass `record=False`."""

    def __init__(self, script: Script = (), *, record: bool = True) -> None:
        self.record = record
        self.requests: list[Request] = []
        """Every call to the model, rejected ones too, in order of arrival."""
        self.faults: list[str] = []
        """Why each request was rejected. Errors that the script asked for are not faults."""
        self._listener: Listener | None = None
        self.play(script)

    def __enter__(self) -> Self:
        self._listener = Listener(self._handle)
        return self

    def __exit__(self, *exc_info: object) -> None:
        if self._listener:
            self._listener.close()
            self._listener = None

    @property
    def url(self) -> str:
        """The base URL for a Gemini client."""
        if self._listener is None:
            raise RuntimeError("The server is not running: use it in a `with` block.")
        return f"http://127.0.0.1:{self._listener.port}"

    @property
    def openai_url(self) -> str:
        """The base URL for an OpenAI client, of either protocol."""
        return f"{self.url}/v1"

    @property
    def foundry_url(self) -> str:
        """The project endpoint for a Foundry client."""
        return f"{self.url}/api/projects/scripted"

    @property
    def unused(self) -> tuple[Reply | str, ...]:
        """The listed replies that no request has taken yet."""
        return tuple(self._replies)

    def play(self, script: Script) -> None:
        """Replace the script."""
        if isinstance(script, str):
            raise TypeError("A script is a list of replies or a function: put the text in a list.")
        self._function = script if callable(script) else None
        self._replies = deque(() if callable(script) else script)

    def extend(self, *replies: Reply | str) -> None:
        """Add replies to the list. They go before a function, if the script is one."""
        self._replies.extend(replies)

    async def _handle(self, connection: Connection, path: str, body: bytes) -> None:
        wire = next((wire for end, wire in _WIRES.items() if path.endswith(end)), None)
        if wire is None:
            if path.endswith("/conversations"):
                return connection.send_json(200, responses.new_conversation())
            return connection.send_json(
                404, openai_error(404, self._fault(f"no such path: {path}"))
            )
        try:
            raw = body.decode()
            request = wire.read(path, json.loads(raw), raw)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            fault = self._fault(f"malformed request: {error!r}")
            return connection.send_json(400, wire.error(400, fault))
        if self.record:
            self.requests.append(request)
        try:
            await self._answer(connection, wire, request)
        finally:
            if request.ending is None:
                request.end("hung_up")

    async def _answer(self, connection: Connection, wire: Wire, request: Request) -> None:
        try:
            reply = self._next_reply(request)
            content = _render(wire, request, reply)
        except Exception as error:
            reply = Reply(error=self._fault(f"the script failed: {error!r}"))
            content = wire.error(400, str(reply.error))
        await connection.wait(reply.delay)
        if isinstance(content, list):
            await _stream(connection, request, reply, content)
        else:
            await _pass_gate(connection, request, reply)
            failed = _fails_whole(request, reply)
            request.end("error" if failed else "finished")
            connection.send_json(reply.status if failed else 200, content)

    def _next_reply(self, request: Request) -> Reply:
        if reasons := list(objections(request)):
            return Reply(error=self._fault("; ".join(reasons)))
        if self._replies:
            reply = self._replies.popleft()
        elif self._function:
            reply = self._function(request)
        else:
            return Reply(error=self._fault("the script has run out of replies"))
        return Reply(reply) if isinstance(reply, str) else reply.fitted_to(request)

    def _fault(self, reason: str) -> str:
        self.faults.append(reason)
        return reason


def _fails_whole(request: Request, reply: Reply) -> bool:
    return reply.error is not None or (reply.break_at is not None and not request.streamed)


def _render(wire: Wire, request: Request, reply: Reply) -> Json | list[str]:
    """A JSON body; or a stream's opening events, then the events of each chunk."""
    if _fails_whole(request, reply):
        return wire.error(reply.status, reply.error or "the model broke off")
    if not request.streamed:
        return wire.whole(request, reply)
    pieces = [""]
    for event in wire.stream(request, reply):
        if event == CHUNK:
            pieces.append("")
        pieces[-1] += event
    return pieces if len(pieces) > 1 else ["", *pieces]


async def _stream(
    connection: Connection, request: Request, reply: Reply, pieces: list[str]
) -> None:
    opening, *chunks = pieces
    gate_at = _position(reply.gate_at, chunks)
    break_at = None if reply.break_at is None else _position(reply.break_at, chunks)
    connection.start_stream()
    connection.send_events(opening)
    for index, events in enumerate(chunks):
        if index:
            await connection.wait(reply.chunk_delay)
        if index == gate_at:
            await _pass_gate(connection, request, reply)
        if index == break_at:
            request.end("broken")
            connection.close()
            break
        last = index == len(chunks) - 1
        if last:  # Recorded first, so that a client that has its reply finds the record complete.
            request.end("finished")
        connection.send_events(events, last=last)


async def _pass_gate(connection: Connection, request: Request, reply: Reply) -> None:
    if reply.gate:
        request.gate_opened = await connection.wait(reply.gate_timeout, reply.gate)


def _position(index: int, chunks: list[str]) -> int:
    """Protocols cut a reply differently, so an index past either end means that end."""
    return min(index, len(chunks) - 1) if index >= 0 else max(len(chunks) + index, 0)
