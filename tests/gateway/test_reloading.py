"""Files that change while the gateway runs."""

import asyncio
import logging

from chatomon.connectors.openai.gateway import reloading
from chatomon.connectors.openai.gateway.reloading import Reloading
from tests.gateway.support import (
    CHAT,
    DESK,
    END,
    KEYS,
    POLICY,
    SHOP,
    STREAM,
    bearer,
    chunk,
    error_of,
    framed,
    question,
    text_of,
    until,
)
from tests.gateway.vaults import VAULT, placeholder_for, receipt_for


async def change(path, text, caplog):
    """Write or remove a file, and return what the gateway logs about that."""
    caplog.clear()
    with caplog.at_level(logging.INFO, "chatomon.gateway"):
        path.unlink() if text is None else path.write_text(text)
        await until(lambda: path.name in caplog.text)
    return caplog.text


async def test_a_changed_policy_is_taken_up_and_no_request_is_dropped(
    start, upstream, tmp_path, caplog
):
    gateway, go_on = await start(), asyncio.Event()
    upstream.play(STREAM, framed(chunk("It comes ")), go_on, framed(chunk("by FastShip.")), END)
    replies = []

    async def keep_asking():
        while "Only our own parcels." not in replies:
            replies.append(text_of(await gateway.post(CHAT, json=question("FastShip?"))))

    async with gateway.stream("POST", CHAT, json=question(stream=True)) as under_way:
        asking = asyncio.create_task(keep_asking())
        await until(lambda: replies)
        changed = POLICY.replace("SpeedyPost", "FastShip") + "output: [rivals]\n"
        await change(tmp_path / "policy.yaml", changed, caplog)
        await asking
        go_on.set()
        await under_way.aread()
    assert text_of(under_way) == "It comes by FastShip."  # It ends under the policy it began with.
    assert set(replies[:-1]) == {"Tomorrow."}


async def test_a_broken_policy_leaves_the_last_good_one(start, tmp_path, caplog):
    gateway, path = await start(), tmp_path / "policy.yaml"
    tenants = f"{POLICY}tenants:\n  acme: {{refusal: No.}}\n"
    for text, cause in [
        (POLICY.replace("words: [", "wrods: ["), "line 5"),
        ("input: [", "line 1"),
        ("", "policy.yaml"),
        (tenants, "--keys"),
        (None, "policy.yaml"),
    ]:
        logged = await change(path, text, caplog)
        assert "last good version stays" in logged and cause in logged
        blocked = await gateway.post(CHAT, json=question("SpeedyPost?"))
        assert text_of(blocked) == "Only our own parcels."
        assert (await gateway.get("/health")).json() == {"status": "ok", "policy": "stale"}
    await change(path, POLICY.replace("SpeedyPost", "FastShip"), caplog)
    assert text_of(await gateway.post(CHAT, json=question("SpeedyPost?"))) == "Tomorrow."
    assert (await gateway.get("/health")).json()["policy"] == "current"


async def test_placeholders_outlive_a_change_of_the_policy(start, upstream, tmp_path, caplog):
    gateway = await start(policy=VAULT, keys=KEYS)
    placeholder = await placeholder_for(gateway, upstream, SHOP)
    changed = VAULT.replace("[EMAIL]", "[EMAIL, PHONE]")
    assert "loaded again" in await change(tmp_path / "policy.yaml", changed, caplog)
    assert "kim@example.org" in await receipt_for(gateway, upstream, SHOP, placeholder)


async def test_a_key_is_revoked_without_a_restart(start, tmp_path, caplog):
    gateway, path = await start(keys=KEYS), tmp_path / "keys.toml"
    for text, state in (KEYS[KEYS.index("[desk]") :], "current"), ("[desk", "stale"):
        await change(path, text, caplog)
        revoked = await gateway.post(CHAT, json=question(), headers=bearer(SHOP))
        assert error_of(revoked) == (401, "invalid_api_key")
        assert text_of(await gateway.post(CHAT, json=question(), headers=bearer(DESK)))
        assert (await gateway.get("/health")).json()["keys"] == state
    await change(path, "", caplog)
    last = await gateway.post(CHAT, json=question(), headers=bearer(DESK))
    assert error_of(last) == (401, "invalid_api_key")


async def test_a_file_is_not_loaded_while_it_is_being_written(tmp_path, monkeypatch):
    (path := tmp_path / "file").write_text("")
    loaded, lines, sleep = [], list("abc"), asyncio.sleep

    async def write_between_polls(seconds):
        if seconds == reloading.POLL_SECONDS and lines:
            path.write_text(path.read_text() + lines.pop(0))
        await sleep(0.001)

    monkeypatch.setattr(asyncio, "sleep", write_between_polls)
    watching = asyncio.create_task(Reloading(path, lambda p: loaded.append(p.read_text())).watch())
    await until(lambda: len(loaded) > 1)
    watching.cancel()
    assert loaded == ["", "abc"]
