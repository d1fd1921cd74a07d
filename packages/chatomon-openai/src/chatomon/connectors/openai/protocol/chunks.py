"""Joins a provider's chunks into a completion, and writes the chunks that the caller gets."""

from base64 import b64decode, b64encode

from chatomon.connectors.openai.protocol.calls import INPUT_KEYS, as_text
from chatomon.connectors.openai.protocol.completions import only_choice, split_content
from chatomon.connectors.openai.protocol.fields import (
    STEPS_KEY,
    InvalidResponse,
    Json,
    only,
    received,
    without,
)

_HELD = frozenset(
    {"role", "content", "refusal", "tool_calls", "function_call", "annotations", "audio", STEPS_KEY}
)
"""The fields of a delta that leave only as checked. Any other, such as reasoning, is an aside."""
_ENVELOPE = ("id", "created", "model", "system_fingerprint", "service_tier")


class _Joined:
    """An object that arrives in pieces: texts and arrays are joined, and other values replaced."""

    def __init__(self) -> None:
        self._pieces: dict[str, list[object]] = {}

    def add(self, key: str, piece: object) -> None:
        if piece is not None:
            self._pieces.setdefault(key, []).append(piece)

    def whole(self) -> Json:
        whole: Json = {}
        for key, pieces in self._pieces.items():
            if isinstance(pieces[0], str):
                whole[key] = "".join(received(piece, str, key) for piece in pieces)
            elif isinstance(pieces[0], list):
                whole[key] = [item for piece in pieces for item in received(piece, list, key)]
            else:
                whole[key] = pieces[-1]
        return whole


class ChunkReader:
    """The stream of one draft."""

    def __init__(self) -> None:
        self.fields: Json = {}
        """The latest value of each field beside `choices`."""
        self.has_usage_in_choice_chunk = False
        """Whether the server puts the usage there, as some do even if nobody asks for it."""
        self._choice: Json = {}
        self._message, self._logprobs = _Joined(), _Joined()
        self._audio: list[Json] = []
        self._calls: list[list[Json]] = []
        """The pieces of each call."""
        self._call_at: dict[int, list[Json]] = {}

    @property
    def has_audio(self) -> bool:
        return bool(self._audio)

    def read(self, native: object) -> tuple[str, Json]:
        """Take in a chunk, and return its text and its asides."""
        chunk = received(native, dict, "a chunk")
        choice = only_choice(chunk)
        self.fields.update({key: value for key, value in chunk.items() if value})
        self.has_usage_in_choice_chunk |= bool(choice and chunk.get("usage"))
        self._choice.update({key: value for key, value in choice.items() if value is not None})
        for key, tokens in received(choice.get("logprobs"), dict, "logprobs").items():
            self._logprobs.add(key, tokens)
        delta = received(choice.get("delta"), dict, "delta")
        text, thinking = split_content(delta.get("content"))
        if isinstance(delta.get("content"), list):
            delta = {**delta, "content": text}
        for key, piece in delta.items():
            if key == "tool_calls":
                for call in received(piece, list, key):
                    self._add_call(received(call, dict, "tool_calls[]"))
            elif key == "audio" and piece:
                self._audio.append(received(piece, dict, key))
            elif key != "role":
                self._message.add(key, piece)
        asides = {key: piece for key, piece in delta.items() if piece and key not in _HELD}
        return text, asides | {"content": thinking} if thinking else asides

    def _add_call(self, piece: Json) -> None:
        """Some servers give every call the same index, or none. A new id then begins a call."""
        index = received(piece.get("index"), int, "tool_calls[].index")
        pieces = self._call_at.get(index)
        if pieces is None or (piece.get("id") and piece["id"] != pieces[0].get("id")):
            pieces = self._call_at[index] = []
            self._calls.append(pieces)
        pieces.append(piece)

    def completion(self) -> Json:
        """All that has arrived, as the completion of a request without a stream."""
        message = {"role": "assistant", "content": None, **self._message.whole()}
        if self._calls:
            message["tool_calls"] = [_whole_call(pieces) for pieces in self._calls]
        if self._audio:
            message["audio"] = _whole_audio(self._audio)
        choice = without(self._choice, {"delta"})
        choice |= {"message": message, "logprobs": self._logprobs.whole() or None}
        return {**self.fields, "choices": [choice] if self._choice else []}


def _whole_call(pieces: list[Json]) -> Json:
    call = {key: value for piece in pieces for key, value in piece.items() if value}
    kind = "custom" if "custom" in call else "function"
    tools = [received(piece.get(kind), dict, f"tool_calls[].{kind}") for piece in pieces]
    name, key = next(filter(None, (tool.get("name") for tool in tools)), ""), INPUT_KEYS[kind]
    written = "".join(received(as_text(tool.get(key)), str, key) for tool in tools)
    return {**call, "type": kind, kind: {"name": name, key: written}}


def _whole_audio(pieces: list[Json]) -> Json:
    encoded = [received(each.get("data"), str, "audio.data") for each in pieces]
    try:
        data = b"".join(map(b64decode, encoded))
    except ValueError:
        raise InvalidResponse("In the provider's answer, audio.data is not base64.") from None
    transcript = "".join(received(each.get("transcript"), str, "transcript") for each in pieces)
    audio = {key: value for piece in pieces for key, value in piece.items() if value}
    return {**audio, "data": b64encode(data).decode(), "transcript": transcript}


class ChunkWriter:
    """The stream that the caller gets. All of its chunks have one id, whatever is rewritten."""

    def __init__(self, opening: Json) -> None:
        self._opening = opening
        """Fields for the first chunk."""
        self._envelope: Json = {}
        self._text_length = 0
        self._sent_keys = {"role", "content"}

    def chunk(self, source: Json, delta: Json) -> Json:
        """A chunk with this delta. The first chunk takes its id and its model from `source`."""
        if isinstance(text := delta.get("content"), str):
            self._text_length += len(text)
        self._sent_keys.update(delta)
        opening = {}
        if not self._envelope:
            self._envelope = only(source, _ENVELOPE)
            self._envelope["object"] = "chat.completion.chunk"
            opening, delta = self._opening, {"role": "assistant", **delta}
        choice = {"index": 0, "delta": delta, "finish_reason": None}
        return {**self._envelope, "choices": [choice], **opening}

    def rest_of(self, completion: Json) -> Json | None:
        """A chunk with all of the checked message that has not been sent, if there is any."""
        message = completion["choices"][0]["message"]
        delta = {
            key: value for key, value in message.items() if value and key not in self._sent_keys
        }
        if text := (message.get("content") or "")[self._text_length :]:
            delta["content"] = text
        if calls := delta.get("tool_calls"):
            delta["tool_calls"] = [{**call, "index": n} for n, call in enumerate(calls)]
        return self.chunk(completion, delta) if delta or not self._envelope else None

    def ending(self, completion: Json, with_usage: bool, reader: ChunkReader) -> list[Json]:
        """The chunk with the finish reason and the outcome, and then the one with the usage."""
        keeps_usage = reader.has_usage_in_choice_chunk and not with_usage
        fields = completion if keeps_usage else without(completion, {"usage"})
        choice = {"index": 0, "finish_reason": None, **completion["choices"][0], "delta": {}}
        del choice["message"]
        chunks = [{**fields, **self._envelope, "choices": [choice]}]
        if with_usage and completion["usage"]:
            chunks.append({**self._envelope, "choices": [], "usage": completion["usage"]})
        return chunks
