"""The `adk` command loads a module's `app`, and so its guard."""

import json
import os
import subprocess
import sys

import pytest
from fastapi.testclient import TestClient

from chatomon.engine import wording
from tests.adk.support import ADDRESS, REFUSAL

MODULE = """
from chatomon import Atom
from chatomon.connectors.adk import ADKConnector
from tests.adk.support import mask, no_walrus
from tests.harnesses.adk import gemini

app = Atom(
    name="parcel-bot",
    instructions="Answer as {{json}}.",
    connector=ADKConnector(gemini({url!r})),
    input_orbitals=[no_walrus, mask],
    output_orbitals=[mask],
).build()
root_agent = app.root_agent
"""


@pytest.fixture
def agents(server, tmp_path, monkeypatch):
    """A folder of agents, and a home of its own with ADK's telemetry off."""
    settings = tmp_path / "home" / ".adk" / "config.json"
    module = tmp_path / "agents" / "parcels" / "agent.py"
    for path, text in (settings, '{"telemetry": false}'), (module, MODULE.format(url=server.url)):
        path.parent.mkdir(parents=True)
        path.write_text(text)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    server.extend(f"Ask {ADDRESS}.")
    return tmp_path / "agents"


def test_adk_run_is_guarded(server, agents, tmp_path, pytestconfig):
    done = subprocess.run(
        [sys.executable, "-m", "google.adk.cli", "run", str(agents / "parcels")],
        input=f"A walrus\nI am {ADDRESS}\nexit\n",
        env={**os.environ, "PYTHONPATH": str(pytestconfig.rootpath), "TMPDIR": str(tmp_path)},
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=True,
    )
    assert f"[parcel_bot]: {REFUSAL}" in done.stdout
    assert "[parcel_bot]: Ask [EMAIL]." in done.stdout
    files = [path for path in tmp_path.rglob("*") if path.suffix in (".db", ".log")]
    written = b"".join(path.read_bytes() for path in files).decode(errors="replace")
    assert "I am [EMAIL]" in written
    assert [text for text in ("A walrus", ADDRESS) if text in written] == []


def test_the_server_of_adk_web_is_guarded(server, agents, tmp_path, pytestconfig):
    """In a process of its own, since the server installs a tracer provider."""
    done = subprocess.run(
        [sys.executable, "-m", "tests.adk.test_cli", str(agents)],
        env={**os.environ, "TMPDIR": str(tmp_path)},
        cwd=pytestconfig.rootpath,
        capture_output=True,
        text=True,
        check=True,
    )
    served = json.loads(done.stdout.splitlines()[-1])
    assert REFUSAL in served["streams"][0]
    assert "Ask [EMAIL]." in served["streams"][1]
    assert wording.PLACEHOLDER in served["session"]
    assert "I am [EMAIL]" in served["traces"]
    assert "parcel_bot" in served["graph"]
    assert [text for text in ("A walrus", ADDRESS) if text in done.stdout] == []


def browse(agents):
    """What the page of `adk web` would be served in a chat of two turns."""
    from google.adk.cli.fast_api import get_fast_api_app

    web = get_fast_api_app(agents_dir=agents, web=True)
    with TestClient(web, base_url="http://127.0.0.1:8000") as client:

        def fetch(path, body=None):
            response = client.get(path) if body is None else client.post(path, json=body)
            return response.raise_for_status().text

        def say(text):
            message = {"role": "user", "parts": [{"text": text}]}
            ids = {"app_name": "parcels", "user_id": "u", "session_id": "s"}
            return fetch("/run_sse", {**ids, "new_message": message, "streaming": True})

        fetch("/apps/parcels/users/u/sessions", {"session_id": "s"})
        return {
            "streams": [say("A walrus"), say(f"I am {ADDRESS}")],
            "session": fetch("/apps/parcels/users/u/sessions/s"),
            "traces": fetch("/dev/apps/parcels/debug/trace/session/s"),
            "graph": fetch("/dev/apps/parcels/build_graph"),
        }


if __name__ == "__main__":
    print(json.dumps(browse(sys.argv[1])))
