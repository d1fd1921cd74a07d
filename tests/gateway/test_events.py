import pytest
from hypothesis import given
from hypothesis import strategies as st

from chatomon import blocking
from chatomon.connectors.openai.gateway.errors import UpstreamError
from chatomon.connectors.openai.gateway.events import MAX_EVENT_BYTES, read_events


def events(blocks):
    async def source():
        for block in blocks:
            yield block

    async def read():
        return [data async for data in read_events(source())]

    return blocking.run(read())


@pytest.mark.parametrize(
    "stream",
    [
        "data: é\n\ndata: b\n\n",
        "data:é\r\n\r\ndata:b\r\n\r\n",
        "\ufeffdata: é\n\ndata: b",
        ": ping\n\nevent: message\nid: 7\ndata: é\n\n\n\ndata:\n\ndata: b\n",
    ],
)
@given(cuts=st.sets(st.integers(0, 60)))
def test_events_are_read_however_they_are_written_and_cut(stream, cuts):
    ends = [0, *sorted(cuts), None]
    blocks = [stream.encode()[ends[n] : ends[n + 1]] for n in range(len(ends) - 1)]
    assert events(blocks) == ["é".encode(), b"b"]


def test_the_lines_of_one_event_are_joined():
    assert events([b'data: {"a":\ndata: 1}\n\n']) == [b'{"a":\n1}']


@pytest.mark.parametrize("block", [b"x" * 100_000, b"data: %b\n" % (b"x" * 100_000)])
def test_an_event_without_an_end_is_refused(block):
    with pytest.raises(UpstreamError, match="longer than"):
        events([block] * (MAX_EVENT_BYTES // 100_000 + 2))
