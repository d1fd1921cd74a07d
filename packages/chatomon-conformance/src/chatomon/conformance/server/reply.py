"""What the model is to answer, in one form for every wire protocol."""

import json
import re
import threading
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal

from chatomon.conformance.server.request import Json, Request, ToolCall

Stop = Literal[
    "max_tokens",
    "context_window",  # The reply filled the model's context window.
    "stop_sequence",  # The first of the request's stop sequences.
    "refusal",  # The provider refuses. OpenAI sends the text in a refusal field or part.
    "content_filter",  # A filter stopped the reply after the text.
    "blocked_prompt",  # A filter stopped the request. OpenAI's protocols give Azure's HTTP 400.
    "malformed",  # The output does not fit its schema.
    "malformed_call",
    "pause",  # The provider paused a long turn of its own tools.
    "missing",  # No stop reason is sent. A stream closes cleanly after its last chunk.
]


@dataclass(frozen=True)
class Citation:
    """A source of the reply's text. Gemini's grounding data also repeats that whole text."""

    quote: str = ""
    """Words from the source. OpenAI's protocols have no place for them."""
    title: str = "A source"
    url: str = "https://example.org/source"


@dataclass(frozen=True)
class HostedStep:
    """A step of a tool that the provider runs: MCP at OpenAI, code at Gemini, or else search."""

    input: str
    output: str


@dataclass(frozen=True)
class Reply:
    """One answer. A stream sends it in chunks: reasoning, then text, then tool calls."""

    text: str = ""
    """Streamed word by word."""
    _: KW_ONLY
    chunks: Sequence[str] = ()
    """In place of `text`: the text, cut as it is to be streamed."""
    reasoning: str = ""
    """Claude signs it, and checks the signature when the client sends the reasoning back."""
    redacted_reasoning: bool = False
    """Add a block of encrypted reasoning."""
    tool_calls: Sequence[ToolCall] = ()
    output: Any = None
    """Typed output, as a JSON value: a call of the request's output tool, or else JSON text."""
    audio: bytes = b""
    """Speech. In chat completions, the text is then its transcript."""
    citations: Sequence[Citation] = ()
    hosted_step: HostedStep | None = None
    """It comes before the text."""
    logprobs: bool = False
    """Add log probabilities, which repeat the text chunk by chunk."""
    truncated: bool = False
    """Short for `stop="max_tokens"`. The text is sent as given."""
    stop: Stop | None = None
    """Why the reply ended, if not because it was complete."""
    input_tokens: int = 10
    """All of them, with those read from the prompt cache and those written to it."""
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 5
    error: str | None = None
    """Fail with this message and `status`."""
    status: int = 400
    """Clients retry 429 and 5xx, and each retry takes another reply from the script."""
    break_at: int | None = None
    """Drop the connection before the chunk of this index. Unstreamed, fail with `status`."""
    delay: float = 0.0
    """Seconds before the first byte."""
    chunk_delay: float = 0.0
    """Seconds between the chunks of a stream."""
    gate: threading.Event | None = None
    """A stream waits for this before the chunk `gate_at`; an unstreamed reply waits whole."""
    gate_at: int = -1
    gate_timeout: float = 5.0
    """After these seconds the reply goes on, and the request's `gate_opened` is False."""

    def __post_init__(self) -> None:
        if self.text and self.chunks:
            raise ValueError("Give a Reply either text or chunks, not both.")
        if self.truncated and self.stop:
            raise ValueError("Give a Reply either truncated or stop, not both.")

    @property
    def stop_reason(self) -> Stop | Literal["tool_calls", "end"]:
        if self.truncated:
            return "max_tokens"
        return self.stop or ("tool_calls" if self.tool_calls else "end")

    @property
    def uncached_tokens(self) -> int:
        return self.input_tokens - self.cache_read_tokens - self.cache_write_tokens

    @property
    def text_chunks(self) -> Sequence[str]:
        return self.chunks or words(self.text)

    @property
    def whole_text(self) -> str:
        return self.text or "".join(self.chunks)

    def fitted_to(self, request: Request) -> "Reply":
        """This reply, with its typed output in the form that the request asks for."""
        if self.output is None:
            return self
        if call := _output_call(request, self.output):
            return replace(self, output=None, tool_calls=(*self.tool_calls, call))
        chunks = (*self.text_chunks, *words(json.dumps(self.output)))
        return replace(self, output=None, text="", chunks=chunks)


def words(text: str) -> list[str]:
    """Cut text after the space that follows each word."""
    return re.findall(r"\S+\s*|\s+", text)


def fragments(text: str, size: int = 8) -> list[str]:
    return [text[start : start + size] for start in range(0, len(text), size)]


def _output_call(request: Request, output: Any) -> ToolCall | None:
    """PydanticAI and ADK give output tools known names. LangChain names its own after the
    schema, lists it last and requires a call, so there the fields tell which tool it is.
    """
    schemas = request.tool_schemas
    names = [name for name in schemas if name.startswith(("final_result", "set_model_response"))]
    if not names and request.tool_required:
        names = list(reversed(schemas))
    if not names:
        return None
    name = max(names, key=lambda name: _fits(output, schemas[name]))
    if isinstance(output, dict):
        return ToolCall(name, output)
    # Arguments are an object, so frameworks wrap any other type in a single field.
    wrapper = next(iter(schemas[name].get("properties", ())), "response")
    return ToolCall(name, {wrapper: output})


def _fits(output: Any, schema: Json) -> bool:
    fields = set(schema.get("properties", ()))
    if not isinstance(output, dict):
        return len(fields) == 1
    return set(schema.get("required", ())) <= set(output) <= fields
