"""The server: it takes each request's reply from the script, and plays it."""

import json
from collections import deque
from collections.abc import Callable, Iterable
from typing import Self

from aiohttp import web

from chatomon.conformance.server import anthropic, bedrock, chat, gemini, ollama, responses
from chatomon.conformance.server.playback import Playback
from chatomon.conformance.server.reply import Reply
from chatomon.conformance.server.request import ProtocolName, Request
from chatomon.conformance.server.rules import objections
from chatomon.conformance.server.storage import Storage
from chatomon.conformance.server.transport import Listener, json_response
from chatomon.conformance.server.wire import Wire, openai_error

Script = Iterable[Reply | str] | Callable[[Request], Reply | str]
"""Replies to use in order, or a function. It runs on the server's loop, so it must not block."""

_WIRES: dict[ProtocolName, tuple[Wire, tuple[str, ...]]] = {  # With the endings of their paths.
    "chat": (chat, ("/chat/completions",)),
    "responses": (responses, ("/responses",)),
    "gemini": (gemini, (":generateContent", ":streamGenerateContent")),
    "anthropic": (anthropic, ("/v1/messages",)),
    "bedrock": (bedrock, ("/converse", "/converse-stream")),
    "ollama": (ollama, ("/api/chat",)),
}
_EXTRAS = ("audio", "citations", "hosted_step", "logprobs", "redacted_reasoning")


def unsupported(protocol: ProtocolName, reply: Reply) -> list[str]:
    """What the reply has that the protocol cannot carry. To script such a reply is a fault."""
    wire, _ = _WIRES[protocol]
    extras = [name for name in _EXTRAS if getattr(reply, name) and name not in wire.EXTRAS]
    if reply.stop == "refusal" and not reply.whole_text and protocol in ("chat", "responses"):
        return ["refusal without text", *extras]  # There, the text is the only sign of a refusal.
    return extras if reply.stop_reason in wire.STOPS else [reply.stop_reason, *extras]


class ModelServer:
    """A scripted model, served inside a `with` block. Load tests pass `record=False`."""

    def __init__(self, script: Script = (), *, record: bool = True) -> None:
        self.record = record
        self.requests: list[Request] = []
        """Every call to the model, rejected ones too, in order of arrival."""
        self.faults: list[str] = []
        """Why each request was rejected. Errors that the script asked for are not faults."""
        self.stored = Storage()
        """What the provider would keep of the recorded requests and their replies."""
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
        """The base URL for an Anthropic, Bedrock, Gemini or Ollama client."""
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

    def reset(self) -> None:
        """Forget the script, the requests, the faults, and all that was stored."""
        self.play(())
        self.requests.clear()
        self.faults.clear()
        self.stored = Storage()

    def extend(self, *replies: Reply | str) -> None:
        """Add replies to the list. They go before a function, if the script is one."""
        self._replies.extend(replies)

    async def _handle(self, http: web.BaseRequest) -> web.StreamResponse:
        path, body = http.path, await http.content.read()
        wire = next((wire for wire, ends in _WIRES.values() if path.endswith(ends)), None)
        if wire is None:
            if path.endswith("/conversations"):
                return json_response(200, responses.new_conversation())
            return json_response(404, openai_error(404, self._fault(f"no such path: {path}")))
        try:
            raw = body.decode()
            request = wire.read(path, json.loads(raw), raw)
            request.headers = http.headers
            reasons = [*objections(request), *wire.objections(request)]
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            fault = self._fault(f"malformed request: {error!r}")
            return json_response(400, wire.error(400, fault))
        request.held = self.stored.history(request)
        if self.record:
            self.requests.append(request)
        try:
            return await self._prepare(wire, request, reasons).send(http)
        finally:
            if request.ending is None:
                request.end("hung_up")

    def _prepare(self, wire: Wire, request: Request, reasons: list[str]) -> Playback:
        try:
            reply = self._next_reply(request, reasons)
            if lacking := unsupported(request.protocol, reply):
                raise ValueError(f"the {request.protocol} protocol has no {lacking[0]}")
            playback = Playback(wire, request, reply)
        except Exception as error:
            fault = self._fault(f"the script failed: {error!r}")
            return Playback(wire, request, Reply(error=fault))
        if self.record and playback.status == 200:
            self.stored.keep(request, reply)
        return playback

    def _next_reply(self, request: Request, reasons: list[str]) -> Reply:
        if reasons:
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
