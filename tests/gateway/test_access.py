"""Who may use the gateway, and what each client can see of another."""

import re

import pytest

from chatomon import ChatomonConfigError, Verdict, orbital
from chatomon.connectors.openai.gateway.clients import Client, ClientKeys
from tests.gateway.support import (
    CHAT,
    DESK,
    KEYS,
    POLICY,
    SHOP,
    UPSTREAM_KEY,
    bearer,
    completion,
    error_of,
    question,
    text_of,
)
from tests.gateway.vaults import VAULT, placeholder_for, receipt_for

TENANTS = f"{POLICY}tenants:\n  acme:\n    orbitals:\n      rivals: {{words: [FastShip]}}\n"


async def test_without_keys_a_web_page_is_refused(start, upstream):
    gateway = await start()
    for headers in [
        {"Origin": "https://example.org"},
        {"Origin": "null"},
        {"Origin": "http://localhost:3000"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Host": "example.org:8080"},
        {"Host": "127.0.0.1.example.org"},
        {"Host": "localhost.example.org"},
    ]:
        posted = await gateway.post(CHAT, json=question(), headers=headers)
        listed = await gateway.get("/v1/models", headers=headers)
        assert error_of(posted) == error_of(listed) == (403, "not_a_local_program")
    form = await gateway.post(CHAT, json=question(), headers={"Content-Type": "text/plain"})
    assert error_of(form) == (415, "unsupported_media_type")
    assert upstream.heads == []

    for host in "localhost:8080", "LOCALHOST", "127.0.0.1:8080", "[::1]:8080":
        assert text_of(await gateway.post(CHAT, json=question(), headers={"Host": host}))


async def test_with_keys_only_their_holders_are_served(start, upstream):
    gateway = await start(keys=KEYS)
    for headers in [{}, bearer(SHOP[:-1]), bearer(UPSTREAM_KEY), {"Authorization": SHOP}]:
        posted = await gateway.post(CHAT, json=question(), headers=headers)
        listed = await gateway.get("/v1/models", headers=headers)
        assert error_of(posted) == error_of(listed) == (401, "invalid_api_key")
    assert upstream.heads == []

    for key in SHOP, DESK, "desk-fedcba9876543210":
        headers = bearer(key) | {"Host": "gateway.example.org"}
        assert text_of(await gateway.post(CHAT, json=question(), headers=headers)) == "Tomorrow."
    assert (await gateway.get("/health")).status_code == 200


async def test_the_key_chooses_the_tenant_and_the_request_does_not(start, reports):
    gateway = await start(policy=TENANTS, keys=KEYS)
    claim = {"metadata": {"tenant": "desk"}, "user": "desk"}

    async def say(key, text):
        return text_of(await gateway.post(CHAT, json=question(text, **claim), headers=bearer(key)))

    assert await say(SHOP, "FastShip?") == await say(DESK, "SpeedyPost?") == "Only our own parcels."
    assert await say(SHOP, "SpeedyPost?") == await say(DESK, "FastShip?") == "Tomorrow."
    assert [dict(report.metadata) for report in reports()[:2]] == [
        {"client": "shop", "tenant": "acme"},
        {"client": "desk", "tenant": "desk"},
    ]


async def test_a_policy_with_tenants_needs_keys(start):
    with pytest.raises(ChatomonConfigError, match=r"tenants.*--keys"):
        await start(policy=TENANTS)


async def test_no_header_of_a_client_reaches_the_upstream_nor_a_cookie_the_next(start, upstream):
    gateway = await start(keys=KEYS, upstream=upstream.url.replace("127.0.0.1", "localhost"))
    upstream.play(completion("Tomorrow.", "Set-Cookie: session=first"))
    headers = bearer(SHOP) | {"OpenAI-Organization": "theirs", "Cookie": "theirs=1"}
    first = await gateway.post(f"{CHAT}?theirs=1", json=question(), headers=headers)
    await gateway.post(CHAT, json=question(), headers=bearer(DESK))
    assert "set-cookie" not in first.headers and len(upstream.heads) == 2
    for head in upstream.heads:
        assert f"Authorization: Bearer {UPSTREAM_KEY}\r\n" in head
        assert not re.search(f"theirs|session|{SHOP}|{DESK}", head)


async def test_a_client_cannot_resolve_the_placeholder_of_another(start, upstream):
    keys = KEYS.replace('tenant = "acme"', 'tenant = "desk"')  # Even within one tenant.
    gateway = await start(policy=VAULT, keys=keys)
    placeholder = await placeholder_for(gateway, upstream, SHOP)
    assert "kim@example.org" in await receipt_for(gateway, upstream, SHOP, placeholder)
    assert "kim@example.org" not in await receipt_for(gateway, upstream, DESK, placeholder)
    assert await placeholder_for(gateway, upstream, DESK) != placeholder


async def test_a_client_gets_no_decision_from_the_cache_of_another(start):
    checked = []

    @orbital
    async def counting(ctx):
        checked.append(ctx.message)
        return Verdict.allow()

    policy = "version: 1\nname: shop\ninput: [counting]\n"
    keys = KEYS.replace('tenant = "acme"', 'tenant = "desk"')
    gateway = await start(policy=policy, keys=keys, app=lambda: {"orbitals": [counting]})
    old = [{"role": "user", "content": "Old."}, {"role": "assistant", "content": "Yes."}]
    body = question(messages=old + question()["messages"])
    counts = []
    for key in SHOP, SHOP, DESK, DESK:
        text_of(await gateway.post(CHAT, json=body, headers=bearer(key)))
        counts.append(checked.count("Old."))
    assert counts == [1, 1, 2, 2]


def test_a_keys_file_may_be_saved_on_windows(tmp_path):
    (path := tmp_path / "keys.toml").write_text(KEYS, encoding="utf-8-sig", newline="\r\n")
    assert ClientKeys(path).client({"authorization": f"bearer {SHOP}"}) == Client("shop", "acme")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"shop: {SHOP}", "not TOML.*line 1"),
        (f'"{SHOP}" = "shop"', "entry 1 is no table"),
        (f'[shop]\nkey = "{SHOP}"\ntennant = "acme"', "other than key and tenant"),
        (f'[shop]\nkey = "{SHOP}"\ntenant = 7', "tenant of"),
        ('[shop]\nkey = "short"', "at least 16"),
        ('[shop]\ntenant = "acme"', "needs a key"),
        (f'[shop]\nkey = "{SHOP}"\n[desk]\nkey = "{SHOP}"', r"same key as \[shop\]"),
        (f'[shop]\nkey = "{SHOP}"\n[shop]\nkey = "{DESK}"', "twice"),
    ],
)
def test_a_bad_keys_file_is_refused_without_quoting_a_key(tmp_path, text, cause):
    (path := tmp_path / "keys.toml").write_text(text)
    with pytest.raises(ChatomonConfigError, match=cause) as raised:
        ClientKeys(path)
    assert SHOP not in str(raised.value)
