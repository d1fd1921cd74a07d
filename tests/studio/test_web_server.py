import socket

import httpx
import pytest

from chatomon.errors import ChatomonError
from chatomon.studio.web import serve
from chatomon.studio.web.access import MAX_BYTES
from tests.studio.web_helpers import served


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with (
        served(tmp_path_factory.mktemp("demo")) as address,
        httpx.Client(base_url=address, trust_env=False, timeout=60) as client,
    ):
        yield client


def test_the_page_is_on_loopback_under_a_strict_policy(client):
    response = client.get("")
    assert (client.base_url.host, response.status_code) == ("127.0.0.1", 200)
    policy = response.headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy


@pytest.mark.parametrize("path", ["/", "/main.js", "/api/changes", "/wrong/api/new", "/é/"])
def test_a_request_without_the_token_is_refused(client, path):
    for method in ("GET", "POST"):
        assert client.request(method, client.base_url.copy_with(path=path)).status_code == 403


@pytest.mark.parametrize(
    "headers", [{"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}, {"Host": "other.test"}]
)
def test_another_origin_or_host_is_refused_even_with_the_token(client, headers):
    assert client.post("api/new", json={}).status_code == 200
    assert client.post("api/new", json={}, headers=headers).status_code == 403


def test_no_file_beside_the_static_ones_is_served(client):
    assert client.get("%2e%2e/server.py").status_code == 404


def test_a_large_request_is_refused(client):
    assert client.post("api/send", json={"message": "x" * MAX_BYTES}).status_code == 413
    assert client.post("api/send", content=iter([b"{}"])).status_code == 411


@pytest.mark.parametrize(
    ("action", "body", "cause"),
    [
        ("send", b"{", "must be a JSON object"),
        ("send", b'{"message": 1}', "message: Input should be a valid string"),
        ("resume", b'{"pause": 1, "approved": [true]}', "no longer waiting"),
        ("cases?name=a.csv", b"text\nhello\n", "expected"),
    ],
)
def test_a_bad_request_is_told_its_cause(client, action, body, cause):
    response = client.post(f"api/{action}", content=body)
    assert response.status_code == 400
    assert cause in response.json()["error"]


def test_a_port_in_use_gets_one_line():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(ChatomonError, match=f"Cannot listen on port {port}"):
            serve(None, port=port, open_browser=False)
