"""Paths, bodies and limits."""

import asyncio
import json
import re
from contextlib import suppress
from pathlib import Path

import pytest

from chatomon.connectors.openai.gateway import http
from tests.gateway.support import (
    CHAT,
    POLICY,
    bearer,
    completion,
    error_of,
    question,
    raw_post,
    text_of,
    until,
    whole,
)

JSON = {"Content-Type": "application/json"}


@pytest.mark.parametrize("stream", [False, True])
async def test_a_request_is_guarded_and_reported(start, upstream, reports, stream):
    gateway = await start()
    answered = await gateway.post(CHAT, json=question("I am kim@example.org", stream=stream))
    blocked = await gateway.post("/chat/completions/", json=question("SpeedyPost?", stream=stream))
    assert (text_of(answered), text_of(blocked)) == ("Tomorrow.", "Only our own parcels.")
    assert (len(upstream.bodies), upstream.heard()) == (1, "I am [EMAIL]")
    assert [report.outcome for report in reports()] == ["answered", "blocked"]
    assert reports()[1].turn_id in blocked.text


async def test_the_manuals_files_do_what_it_says(start):
    page = (Path(__file__).parents[2] / "docs/gateway.md").read_text(encoding="utf-8")
    policy, keys = re.findall(r'```\w+ title="[^"]+"\n(.*?)```', page, re.DOTALL)
    gateway, headers = await start(policy=policy, keys=keys), bearer("the-new-key-of-helpdesk")
    response = await gateway.post(CHAT, json=question("Is SpeedyPost quicker?"), headers=headers)
    assert f"// {text_of(response)}\n" in page
    assert f"// {response.json()['chatomon']['outcome']}\n" in page


async def test_the_upstream_keeps_its_path_and_query(start, upstream):
    gateway = await start(upstream=f"{upstream.url}/deployments/a%20b/?api-version=7")
    text_of(await gateway.post(CHAT, json=question()))
    assert upstream.heads[0].startswith(
        "POST /v1/deployments/a%20b/chat/completions?api-version=7 "
    )


async def test_paths_that_cannot_be_guarded_are_not_forwarded(start, upstream):
    gateway = await start()
    for path in [
        *("responses", "completions", "embeddings", "messages", "audio/speech", "batches", ""),
        *("chat/completions/chatcmpl-1", "chat/completions/%2e%2e/%2e%2e/responses", "models/a"),
    ]:
        posted, got = await gateway.post(f"/v1/{path}", json={}), await gateway.get(f"/v1/{path}")
        assert error_of(posted) == error_of(got) == (404, "unguarded_path")
    assert error_of(await gateway.get(CHAT)) == (405, "method_not_allowed")
    assert error_of(await gateway.post("/v1/models", json={})) == (405, "method_not_allowed")
    assert upstream.heads == []


async def test_the_models_are_listed(start, upstream):
    gateway, models = await start(), {"object": "list", "data": [{"id": "gpt-5-mini"}]}
    upstream.play(whole(200, models))
    assert (await gateway.get("/v1/models")).json() == models
    assert upstream.heads[0].startswith("GET /v1/models ")


async def test_a_bad_body_is_refused_with_its_cause(start, upstream):
    gateway = await start()
    for body in b"", b"{", b'{"a": "\xff"}', b"[" * 100_000, b"1" * 5000:
        response = await gateway.post(CHAT, content=body, headers=JSON)
        assert error_of(response) == (400, "invalid_json")
    fields = {"messages": "hi"}, {"messages": [7]}, {"n": 2}
    long_id = question(chatomon={"conversation_id": "c" * 1001})
    for body in [], "hi", {}, long_id, *(question(**each) for each in fields):
        for stream in {"stream": True}, {}:
            sent = body | stream if isinstance(body, dict) else body
            assert error_of(await gateway.post(CHAT, json=sent)) == (400, "invalid_request")
    zipped = await gateway.post(CHAT, json=question(), headers={"Content-Encoding": "gzip"})
    assert error_of(zipped) == (415, "unsupported_media_type")
    assert upstream.heads == []


async def test_no_depth_of_json_is_the_gateways_own_failure(start):
    gateway = await start()
    for depth in range(930, 1000, 3):
        body = json.dumps(question(deep=0)).replace("0", "[" * depth + "]" * depth)
        response = await gateway.post(CHAT, content=body, headers=JSON)
        assert response.status_code != 500


async def test_a_repeated_field_cannot_hide_a_message_from_the_checks(start, upstream):
    gateway = await start()
    hidden, plain = json.dumps(question("SpeedyPost?")), json.dumps(question())
    body = f"\ufeff{hidden[:-1]}, {plain[1:]}".encode()
    assert text_of(await gateway.post(CHAT, content=body, headers=JSON)) == "Tomorrow."
    assert int(upstream.heads[0].split("Content-Length: ")[1].split()[0]) < len(hidden) + 30
    assert upstream.heard() == "Where is my parcel?"


async def test_a_large_body_is_refused_before_it_has_arrived(start, upstream):
    gateway = await start(max_body_mb=0.01)
    stated = "Content-Length: 10001", b""
    unstated = "Transfer-Encoding: chunked", b"2711\r\n" + b" " * 10_001 + b"\r\n"
    for header, sent in stated, unstated:
        async with raw_post(gateway, header, sent) as reader:
            assert b" 413 " in await reader.readline()
    fitting = json.dumps(question()).ljust(10_000)
    assert text_of(await gateway.post(CHAT, content=fitting, headers=JSON)) == "Tomorrow."
    too_large = await gateway.post(CHAT, content=fitting * 300, headers=JSON)
    assert error_of(too_large) == (413, "request_too_large")


async def test_a_body_of_too_many_pieces_is_refused(start, upstream, reports):
    gateway = await start(max_body_mb=5)
    messages, arrays = question()["messages"] * 20_001, [[]] * 1_000_000
    for body in question(messages=messages), question(tools=arrays):
        assert error_of(await gateway.post(CHAT, json=body)) == (413, "request_too_large")
    assert upstream.heads == reports() == []


async def test_headers_without_an_end_are_refused(start):
    gateway = await start()
    async with raw_post(gateway, f"Content-Length: 1\r\nX-Long: {'a' * 1_000_000}", b"") as reader:
        with suppress(ConnectionResetError):  # The gateway may hang up before all has been sent.
            assert (await reader.readline()).split()[1:2] in ([], [b"400"], [b"431"])


async def test_a_request_that_offers_http2_is_served(start):
    """Java's HTTP client does so by default, and some parsers then drop the body."""
    gateway = await start()
    offer = {
        "Connection": "Upgrade, HTTP2-Settings",
        "Upgrade": "h2c",
        "HTTP2-Settings": "AAMAAABk",
    }
    for _ in range(2):
        assert text_of(await gateway.post(CHAT, json=question(), headers=offer)) == "Tomorrow."


async def test_a_body_that_never_ends_gives_up_its_place(start, monkeypatch):
    gateway = await start(max_requests=1)
    with monkeypatch.context() as patch:
        patch.setattr(http, "CLIENT_SECONDS", 0.05)
        async with raw_post(gateway, "Content-Length: 100", b"{") as reader:
            assert b" 408 " in await reader.readline()
    assert text_of(await gateway.post(CHAT, json=question())) == "Tomorrow."


async def test_requests_past_the_limit_are_refused_at_once(start, upstream):
    gateway, go_on = await start(max_requests=2), asyncio.Event()
    for _ in range(2):
        upstream.play(go_on, completion("At last."))
    held = asyncio.gather(*(gateway.post(CHAT, json=question()) for _ in range(2)))
    await until(lambda: len(upstream.heads) == 2)
    refused = await gateway.post(CHAT, json=question())
    assert (error_of(refused), refused.headers["retry-after"]) == ((503, "overloaded"), "1")
    assert (await gateway.get("/health")).json() == {"status": "ok", "policy": "current"}
    go_on.set()
    assert [text_of(response) for response in await held] == ["At last."] * 2
    assert text_of(await gateway.post(CHAT, json=question())) == "Tomorrow."


@pytest.mark.parametrize(("judge_model", "asked"), [(None, "gpt-5-mini"), ("strict", "strict")])
async def test_a_judge_asks_the_upstream(start, upstream, judge_model, asked):
    policy = POLICY.replace("input: [", "  judge: {instructions: Only parcels.}\ninput: [judge, ")
    gateway = await start(policy=policy, judge_model=judge_model)
    upstream.play(completion('{"verdict": "allow"}'))
    assert text_of(await gateway.post(CHAT, json=question())) == "Tomorrow."
    assert [body["model"] for body in upstream.bodies] == [asked, "gpt-5-mini"]


async def test_json_that_only_the_standard_codec_takes_passes_both_ways(start, upstream):
    """JavaScript sends a lone surrogate for a text that was cut inside an emoji."""
    gateway = await start()
    upstream.play(whole(200, {"choices": [{"message": {"content": "Hi."}}], "echo": "\ud83d"}))
    body = b"\xef\xbb\xbf" + json.dumps(question(user="\ud83d", seed=2**70)).encode()
    response = await gateway.post(CHAT, content=body, headers=JSON)
    assert (upstream.bodies[0]["user"], upstream.bodies[0]["seed"]) == ("\ud83d", 2**70)
    assert response.json()["echo"] == "\ud83d"
