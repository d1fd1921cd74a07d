"""Starts the model, the gateway and LiteLLM's proxy, each as its users would."""

import json
import re
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks import environments

KEY = "sk-benchmark-0123456789abcdef"
_START_SECONDS = 180


@dataclass(frozen=True)
class Server:
    url: str
    process: psutil.Process

    def cpu_seconds(self) -> float:
        """Of the process and its children. Linux counts it in steps of 10 ms."""
        family = [self.process, *self.process.children(recursive=True)]
        return sum(sum(process.cpu_times()[:2]) for process in family)

    def megabytes(self) -> float:
        return self.process.memory_info().rss / 1e6


@contextmanager
def _running(*command: str | Path, **options: object) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(command, text=True, env=environments.variables(), **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def model() -> Iterator[Server]:
    command = sys.executable, Path(__file__).with_name("model.py")
    with _running(*command, stdout=subprocess.PIPE) as process:
        port = int(process.stdout.readline())
        yield Server(f"http://127.0.0.1:{port}/v1", psutil.Process(process.pid))


@contextmanager
def gateway(upstream: Server, policy: str, keys: dict[str, str], folder: Path) -> Iterator[Server]:
    (folder / "policy.yaml").write_text(policy)
    (folder / "keys.toml").write_text("".join(f'[{n}]\nkey = "{k}"\n' for n, k in keys.items()))
    command = Path(sys.executable).with_name("chatomon"), "serve", "policy.yaml"
    options = "--upstream", upstream.url, "--port", "0", "--keys", "keys.toml"
    with _running(*command, *options, cwd=folder, stdout=subprocess.PIPE) as process:
        if not (url := re.search(r"http://\S+", process.stdout.readline())):
            raise RuntimeError("The gateway did not start. Its error is above.")
        yield Server(url[0], psutil.Process(process.pid))


@contextmanager
def litellm(upstream: Server, folder: Path) -> Iterator[Server]:
    """The built-in content filter, as LiteLLM's manual sets it up, with a key and no database."""
    mask = {"pattern_type": "prebuilt", "pattern_name": "email", "action": "MASK"}
    guardrail = {"guardrail": "litellm_content_filter", "mode": "pre_call", "default_on": True}
    route = {"model": "openai/echo", "api_base": upstream.url, "api_key": "fake"}
    config = {
        "model_list": [{"model_name": "echo", "litellm_params": route}],
        "guardrails": [
            {"guardrail_name": "email", "litellm_params": guardrail | {"patterns": [mask]}}
        ],
        "general_settings": {"master_key": KEY},
    }
    (folder / "litellm.yaml").write_text(json.dumps(config))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = environments.python(environments.LITELLM).with_name("litellm")
    options = "--config", "litellm.yaml", "--host", "127.0.0.1", "--port", str(port)
    log = folder / "litellm.log"
    with (
        log.open("w") as output,
        _running(command, *options, cwd=folder, stdout=output, stderr=output) as process,
    ):
        deadline = time.monotonic() + _START_SECONDS
        while not _is_listening(port):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"LiteLLM did not start:\n{log.read_text()[-2000:]}")
            time.sleep(0.2)
        yield Server(f"http://127.0.0.1:{port}/v1", psutil.Process(process.pid))


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
