"""`chatomon serve`: its refusals, its workers, its telemetry and its shutdown."""

import asyncio
import json
import re
import signal
import socket

import httpx
import psutil
import pytest
from typer.testing import CliRunner

from benchmarks.gateway import servers, streams
from chatomon.connectors.openai.gateway.settings import upstream_key_for
from chatomon.studio.cli import app
from tests.gateway.command import served
from tests.gateway.support import (
    END,
    POLICY,
    STREAM,
    UPSTREAM_KEY,
    chunk,
    events_of,
    framed,
    hang,
    question,
    text_of,
    until,
)
from tests.gateway.vaults import VAULT

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
# What `opentelemetry-instrument` does: Python runs this module at the start of every process.
SITECUSTOMIZE = """
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter

trace.set_tracer_provider(provider := TracerProvider())
file = open("spans.txt", "a")
exporter = ConsoleSpanExporter(out=file, formatter=lambda span: span.to_json(None) + "\\n")
provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=600_000))
"""


def client(url):
    """It keeps no connection, so that any worker may get the next request."""
    limits = httpx.Limits(max_keepalive_connections=0)
    return httpx.AsyncClient(base_url=url, limits=limits, timeout=60, trust_env=False)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("policy.yaml --host 0.0.0.0", "--keys"),
        ("policy.yaml --host ::", "--keys"),
        ("policy.yaml --keys missing.toml", "missing.toml"),
        ("policy.yaml --upstream api.example.org", "must be a URL"),
        ("policy.yaml --upstream http://127.0.0.1:port/v1", "must be a URL"),
        ("policy.yaml --upstream http://kim:secret@127.0.0.1/v1", "CHATOMON_UPSTREAM_KEY"),
        ("policy.yaml --upstream http://127.0.0.1/v1/chat/completions", "base URL"),
        ("policy.yaml --port TAKEN", "Cannot listen"),
        ("policy.yaml --app missing:keywords", "missing"),
        ("missing.yaml", "missing.yaml"),
        ("broken.yaml --workers 2", "line 5"),
        ("vault.yaml --workers 2", "one process"),
    ],
)
def test_a_bad_start_is_refused_in_one_line(tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    files = {"policy": POLICY, "broken": POLICY.replace("words: [", "wrods: ["), "vault": VAULT}
    for name, text in files.items():
        (tmp_path / f"{name}.yaml").write_text(text)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        usual = ["--upstream", f"http://127.0.0.1:{port}/v1", "--port", port]
        result = CliRunner().invoke(
            app, ["serve", *usual, *arguments.replace("TAKEN", port).split()]
        )
    assert (result.exit_code, result.output.count("\n")) == (2, 1)
    assert cause in result.output and "secret" not in result.output


def test_openais_key_goes_only_to_openai(monkeypatch):
    monkeypatch.delenv("CHATOMON_UPSTREAM_KEY", raising=False)
    monkeypatch.setenv("OPENAI_API_KEY", "openai\n")
    assert upstream_key_for("https://api.openai.com/v1") == "openai"
    assert upstream_key_for("https://api.openai.com.example.org/v1") is None
    monkeypatch.setenv("CHATOMON_UPSTREAM_KEY", "own")
    assert upstream_key_for("https://api.openai.com/v1") == "own"


@pytest.mark.parametrize(("workers", "stop"), [(1, signal.SIGINT), (2, signal.SIGTERM)])
async def test_a_shutdown_finishes_streams_and_reports_the_rest(
    tmp_path, upstream, reports, workers, stop
):
    (tmp_path / "policy.yaml").write_text(POLICY)
    (tmp_path / "sitecustomize.py").write_text(SITECUSTOMIZE)
    go_on = asyncio.Event()
    upstream.play(STREAM, framed(chunk("It comes ")), go_on, framed(chunk("today.")), END)
    upstream.play(STREAM, framed(chunk("It comes ")), hang)
    options = f"--workers={workers}", "--reports=turns.jsonl", "--shutdown-timeout=2", "--log-turns"
    body = question("I am kim@example.org", stream=True)
    post = "POST", "chat/completions"
    headers = {"traceparent": f"00-{TRACE}-00f067aa0ba902b7-01"}
    with served(tmp_path, upstream.url, *options, PYTHONPATH=".") as (process, url):
        async with (
            client(url) as gateway,
            gateway.stream(*post, json=body, headers=headers) as finishing,
            gateway.stream(*post, json=body, headers=headers) as hanging,
        ):
            family = psutil.Process(process.pid).children()
            process.send_signal(stop)
            await asyncio.sleep(1)
            go_on.set()
            await asyncio.gather(finishing.aread(), hanging.aread())
        assert await asyncio.to_thread(process.wait, 30) == 0
    assert text_of(finishing) == "It comes today."
    assert json.loads(events_of(hanging)[-1])["error"]["code"] == "shutting_down"
    assert [report.outcome for report in reports()] == ["answered", "aborted"]
    assert f"Bearer {UPSTREAM_KEY}" in upstream.heads[0]
    await until(lambda: not any(map(is_alive, family)))

    spans, log = (tmp_path / "spans.txt").read_text(), (tmp_path / "log.txt").read_text()
    turns = [s for s in map(json.loads, spans.splitlines()) if s["name"] == "chatomon.turn courier"]
    assert [span["context"]["trace_id"] for span in turns] == [f"0x{TRACE}"] * 2
    assert all(report.turn_id in log for report in reports())
    assert not re.search(f"Traceback|kim@|{UPSTREAM_KEY}", spans + log)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


OWN_ORBITAL = """
import os
from chatomon import Verdict, orbital

@orbital
async def which_worker(ctx):
    return Verdict.respond(str(os.getpid())) if ctx.message == "Who?" else Verdict.allow()

keywords = {"orbitals": [which_worker]}
"""


async def test_every_worker_takes_up_a_policy_and_a_dead_one_is_replaced(tmp_path, upstream):
    path, policy = tmp_path / "policy.yaml", POLICY.replace("rivals]", "rivals, which_worker]")
    path.write_text(policy)
    (tmp_path / "checks.py").write_text(OWN_ORBITAL)

    def logged(words):
        return (tmp_path / "log.txt").read_text().count(words)

    async def say(text):
        return text_of(await gateway.post("chat/completions", json=question(text)))

    async def worker_other_than(worker):
        worker.suspend()
        try:
            return psutil.Process(int(await say("Who?")))
        finally:
            worker.resume()

    with served(tmp_path, upstream.url, "--workers=2", "--app=checks:keywords") as (_, url):
        async with client(url) as gateway:
            living = psutil.Process(int(await say("Who?")))
            dying = await worker_other_than(living)
            path.write_text(policy.replace("SpeedyPost", "FastShip"))
            await until(lambda: logged("loaded again") == 2)
            path.write_text("input: [")
            await until(lambda: logged("last good version") == 2)
            dying.kill()
            await until(lambda: logged("A new worker cannot start"), 60)
            assert await say("FastShip?") == "Only our own parcels."
            path.write_text(policy)
            assert await worker_other_than(living) not in (living, dying)


async def test_500_streams_are_open_at_once_and_nothing_crosses(tmp_path):
    with servers.model() as model:
        async with streams.crowd(model, tmp_path) as crowd:
            await crowd.wave(500)
    (wave,) = crowd.steps
    assert wave.wrong_replies == 0
