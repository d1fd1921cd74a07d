"""Server-sent events, as the Chat Completions protocol uses them."""

from collections.abc import AsyncGenerator, AsyncIterable

from chatomon.connectors.openai.gateway.errors import unreadable_reply

DONE = b"[DONE]"
MAX_EVENT_BYTES = 8_000_000
_BYTE_ORDER_MARK = "\ufeff".encode()


def event(data: bytes) -> bytes:
    """An event with this data, which must hold no line break."""
    return b"data: %b\n\n" % data


async def read_events(blocks: AsyncIterable[bytes]) -> AsyncGenerator[bytes, None]:
    """The data of each event in a stream. Comments and other fields are skipped."""
    unfinished = bytearray()
    data: list[bytes] = []
    size = 0
    async for block in blocks:
        *lines, rest = block.split(b"\n")
        if lines:
            lines[0] = bytes(unfinished) + lines[0]
            unfinished.clear()
        unfinished += rest
        for line in lines:
            if (value := _data_of(line)) is not None:
                data.append(value)
                size += len(line)
            elif line in (b"", b"\r"):
                if any(data):
                    yield b"\n".join(data)
                data, size = [], 0
        if size + len(unfinished) > MAX_EVENT_BYTES:
            raise unreadable_reply(f"an event is longer than {MAX_EVENT_BYTES:,} bytes")
    # Some servers end the stream without the blank line.
    if last := b"\n".join([*data, _data_of(bytes(unfinished)) or b""]).strip():
        yield last


def _data_of(line: bytes) -> bytes | None:
    name, _, value = line.removeprefix(_BYTE_ORDER_MARK).partition(b":")
    return value.strip() if name == b"data" else None
