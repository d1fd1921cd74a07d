"""An upstream that fails, hangs, resets or sends garbage, and a client that leaves or lags."""

import asyncio
import json
import socket

import pytest

from chatomon.connectors.openai.gateway import http
from chatomon.connectors.openai.gateway import upstream as upstream_module
from tests.gateway.support import (
    CHAT,
    END,
    POLICY,
    STREAM,
    UPSTREAM_KEY,
    chunk,
    close,
    completion,
    error_of,
    events_of,
    framed,
    hang,
    question,
    raw_post,
    reset,
    text_of,
    until,
    whole,
)

both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


def posting(gateway, **fields):
    body = json.dumps(question(**fields)).encode()
    return raw_post(gateway, f"Content-Length: {len(body)}", body)


@both_ways
async def test_an_error_keeps_its_status_body_and_retry_after(start, upstream, reports, stream):
    gateway = await start()
    error = {"message": "Slow down.", "type": "tokens", "param": None, "code": "rate_limit"}
    headers = "Retry-After: 7", "retry-after-ms: 7000", "X-Request-Id: r-1", "X-Internal: 1"
    for status in 400, 403, 404, 429, 500, 529:
        upstream.play(whole(status, {"error": error}, *headers))
        response = await gateway.post(CHAT, json=question(stream=stream))
        assert (response.status_code, response.json()) == (status, {"error": error})
        passed = map(response.headers.get, ["retry-after", "retry-after-ms", "x-request-id"])
        assert list(passed) == ["7", "7000", "r-1"] and "x-internal" not in response.headers
    assert [report.outcome for report in reports()] == ["aborted"] * 6


async def test_errors_of_other_servers_get_openais_shape(start, upstream):
    gateway = await start()
    for body, message in [
        ({"error": "No model."}, "No model."),
        ({"detail": "No model."}, "No model."),
        ({"object": "error", "message": "No model.", "code": 503}, "No model."),
        ([{"error": {"message": "No model.", "status": "UNAVAILABLE"}}], "No model."),
        (b"<html>\xff nginx at 10.0.0.7</html>", "The upstream answered with the status 503."),
    ]:
        upstream.play(whole(503, body))
        response = await gateway.post(CHAT, json=question())
        assert (error_of(response)[0], response.json()["error"]["message"]) == (503, message)


async def test_no_error_shows_the_upstreams_key(start, upstream, caplog):
    gateway = await start()
    escaped = "".join(f"\\u{ord(letter):04x}" for letter in UPSTREAM_KEY)
    for status, body in [
        (401, {"error": {"message": f"Wrong key: {UPSTREAM_KEY[:8]}***{UPSTREAM_KEY[-4:]}"}}),
        (403, {"error": {"message": f"{UPSTREAM_KEY} is banned.", "param": UPSTREAM_KEY}}),
        (500, f'{{"error": {{"message": "Bearer {escaped}"}}}}'.encode()),
        (200, {"error": {"message": f"No credit on {UPSTREAM_KEY}."}}),
    ]:
        upstream.play(whole(status, body, f"X-Request-Id: {UPSTREAM_KEY}"))
        response = await gateway.post(CHAT, json=question())
        assert error_of(response)[0] == (502 if status == 200 else status)
        assert UPSTREAM_KEY[:8] not in f"{response.text}{response.headers}{caplog.text}"


async def test_no_error_shows_an_unchecked_or_rejected_draft(start, upstream):
    policy = POLICY.replace(", reply: Only our own parcels.", "") + "output: [rivals]\n"
    gateway = await start(policy=policy)
    upstream.play(
        whole(400, {"error": {"message": "Bad call.", "failed_generation": "SpeedyPost"}})
    )
    upstream.play(completion("Try SpeedyPost."))
    upstream.play(whole(422, {"error": {"message": "Invalid input: 'Try SpeedyPost.'"}}))
    for status in 400, 422:
        response = await gateway.post(CHAT, json=question())
        assert error_of(response)[0] == status and "SpeedyPost" not in response.text


FAULTS = {
    "hangs": ([hang], 504),
    "hangs in the headers": ([b"HTTP/1.1 200 OK\r\n", hang], 504),
    "hangs in the body": ([STREAM, hang], 504),
    "closes": ([close], 502),
    "resets": ([reset], 502),
    "closes in the body": ([completion("Tomorrow.")[:-5], close], 502),
    "is not HTTP": ([b"\x00\xff garbage \r\n\r\n", close], 502),
    "breaks the framing": ([STREAM, b"garbage\r\n", hang], 502),
    "breaks the compression": ([whole(200, b"garbage", "Content-Encoding: gzip")], 502),
    "redirects": ([whole(307, b"", "Location: /v1/elsewhere")], 502),
    "has no such status": ([whole(999, b"")], 502),
    "is empty": ([whole(200, b"")], 502),
    "is a page": ([whole(200, b"<html>garbage</html>")], 502),
    "is not UTF-8": ([whole(200, b"data: \xff\xfe\xfd\n\n")], 502),
    "is too deep": ([whole(200, b"[" * 100_000)], 502),
    "is a list": ([whole(200, ["garbage"])], 502),
    "has no choice": ([whole(200, {"choices": []})], 502),
    "has odd choices": ([whole(200, {"choices": [{"message": "garbage"}]})], 502),
    "has odd chunks": ([whole(200, b'data: {"choices": "garbage"}\n\n')], 502),
    "has only the end": ([whole(200, b"data: [DONE]\n\n")], 502),
}


@both_ways
async def test_the_gateway_survives_a_faulty_upstream(start, upstream, reports, caplog, stream):
    patient, hasty = await start(max_requests=1), await start(max_requests=1, timeout=0.3)
    for fault, (steps, status) in FAULTS.items():
        upstream.play(*steps)
        gateway = hasty if status == 504 else patient
        response = await gateway.post(CHAT, json=question(stream=stream))
        assert (fault, error_of(response)[0]) == (fault, status)
        assert "garbage" not in response.text + caplog.text
        assert text_of(await patient.post(CHAT, json=question(stream=stream))) == "Tomorrow."
    assert [report.outcome for report in reports()] == ["aborted", "answered"] * len(FAULTS)
    assert not any("elsewhere" in head for head in upstream.heads)


async def test_an_upstream_that_is_down_is_a_bad_gateway(start):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        port = deaf.getsockname()[1]
        gateway = await start(upstream=f"http://127.0.0.1:{port}/v1")
        response = await gateway.post(CHAT, json=question())
    assert error_of(response) == (502, "upstream_connection_error")
    assert str(port) not in response.text


@pytest.mark.parametrize(
    ("step", "code"),
    [
        (hang, "upstream_timeout"),
        (reset, "upstream_connection_error"),
        (close, "upstream_connection_error"),
        (b"garbage\r\n", "upstream_connection_error"),
        (framed(b"data: garbage\n\n"), "upstream_invalid_response"),
        (framed(b'data: {"error": {"message": "Overloaded.", "code": "busy"}}\n\n'), "busy"),
    ],
)
async def test_a_fault_in_a_stream_is_its_last_event(start, upstream, reports, step, code):
    gateway, has_begun = await start(timeout=1 if step is hang else 60), asyncio.Event()
    upstream.play(STREAM, framed(chunk("It comes ")), has_begun, step)
    async with gateway.stream("POST", CHAT, json=question(stream=True)) as response:
        has_begun.set()
        await response.aread()
    *chunks, last = events_of(response)
    assert "It comes " in "".join(chunks) and json.loads(last)["error"]["code"] == code
    assert [report.outcome for report in reports()] == ["aborted"]


@both_ways
async def test_an_endless_reply_is_cut_off(start, upstream, monkeypatch, stream):
    monkeypatch.setattr(upstream_module, "MAX_REPLY_BYTES", 100_000)
    monkeypatch.setattr(upstream_module, "MAX_STREAM_BYTES", 100_000)
    gateway = await start()
    upstream.play(STREAM, *[framed(b": ping\n\n" * 1000)] * 20, hang)
    response = await gateway.post(CHAT, json=question(stream=stream))
    assert error_of(response) == (502, "upstream_invalid_response")
    await until(lambda: upstream.open_connections == 0)


async def test_one_connection_serves_stream_after_stream(start, upstream):
    gateway = await start()
    for stream in True, True, False, True:
        text_of(await gateway.post(CHAT, json=question(stream=stream)))
    assert upstream.connections == 1


async def test_a_stream_may_end_with_its_connection(start, upstream):
    """As on simple servers, which send neither a length nor chunks."""

    async def pause(reader, writer):
        await asyncio.sleep(0)

    gateway, head = await start(), b"HTTP/1.0 200 OK\r\n\r\n"
    for pauses in range(8):
        upstream.play(head, chunk("Yes.", "stop"), *[pause] * pauses, close)
        assert text_of(await gateway.post(CHAT, json=question(stream=True))) == "Yes."


async def test_the_usual_variable_names_a_proxy(start, upstream, monkeypatch):
    monkeypatch.setenv("http_proxy", upstream.url.removesuffix("/v1"))
    monkeypatch.setenv("no_proxy", "")
    gateway = await start()
    assert text_of(await gateway.post(CHAT, json=question())) == "Tomorrow."
    assert upstream.heads[0].startswith(f"POST {upstream.url}/chat/completions ")


async def test_a_stream_ends_even_if_the_upstream_stays_open_after_done(start, upstream):
    gateway = await start()
    upstream.play(STREAM, framed(chunk("Yes.")), END.removesuffix(framed(b"")), hang)
    assert text_of(await gateway.post(CHAT, json=question(stream=True))) == "Yes."


@pytest.mark.parametrize(
    ("stream", "steps"), [(False, []), (True, []), (True, [STREAM, framed(chunk("It comes "))])]
)
async def test_the_upstream_is_cancelled_when_the_client_leaves(
    start, upstream, reports, caplog, stream, steps
):
    gateway = await start(max_requests=1, timeout=60)
    upstream.play(*steps, hang)
    async with posting(gateway, stream=stream) as reader:
        await (reader.readuntil(b"It comes ") if steps else until(lambda: upstream.heads))
    await until(lambda: upstream.open_connections == 0 and reports())
    assert text_of(await gateway.post(CHAT, json=question())) == "Tomorrow."
    assert [report.outcome for report in reports()] == ["aborted", "answered"]
    assert not [record for record in caplog.records if record.levelname != "INFO"]


class Flood:
    """A stream of 60 MB with little text. It notes when its reader makes it wait."""

    PIECE = framed(chunk("a ").replace(b'"1"', b'"%b"' % (b"1" * 60_000)))
    sent = 0
    is_held = False

    async def __call__(self, reader, writer):
        for self.sent in range(1, 1001):
            writer.write(self.PIECE)
            draining = asyncio.ensure_future(writer.drain())
            self.is_held |= not (await asyncio.wait([draining], timeout=0.3))[0]
            await draining


async def test_a_slow_client_slows_the_upstream_down(start, upstream):
    gateway, flood = await start(), Flood()
    upstream.play(STREAM, flood, END)
    async with gateway.stream("POST", CHAT, json=question(stream=True)) as response:
        await until(lambda: flood.is_held or flood.sent == 1000)
        assert flood.sent < 500  # What has been sent fills the buffers of the four sockets.
        await response.aread()
    assert text_of(response) == "a " * 1000


async def test_a_client_that_stops_reading_is_dropped(start, upstream, reports, monkeypatch):
    monkeypatch.setattr(http, "CLIENT_SECONDS", 0.5)
    gateway = await start()
    upstream.play(STREAM, Flood(), END)
    async with posting(gateway, stream=True):
        await until(lambda: reports() and upstream.open_connections == 0)
    assert reports()[0].outcome == "aborted"
