"""The scripts that measure the built-in orbitals and load, each of which also runs alone."""

import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from benchmarks import environments
from benchmarks.lab import Lab

FOLDER = environments.ROOT / "benchmarks"


def output(*command: str | Path, variables: Mapping[str, str]) -> str:
    """What a script prints. It exits with 1 on a missed target, which is a result like another."""
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    if done.returncode not in (0, 1) or "Traceback" in done.stderr:
        raise RuntimeError(f"status {done.returncode}\n{done.stderr}")
    return f"```text\n{done.stdout.strip()}\n```"


def ours(script: str, *arguments: str | Path) -> str:
    """Not isolated, since TopicOrbital downloads its model once."""
    variables = os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1"}
    return output(sys.executable, FOLDER / script, *arguments, variables=variables)


def data(lab: Lab) -> Path:
    if not lab.data.is_dir():
        raise RuntimeError(f"There is no folder {lab.data}. Name the data's folder with --data.")
    return lab.data.resolve()


def pii(lab: Lab) -> str:
    command = environments.python(environments.DETECTORS), FOLDER / "pii.py", data(lab)
    return output(*environments.isolation(), *command, variables=environments.variables())


def hard(lab: Lab) -> str:
    return ours("hard.py", data(lab))


def topic(lab: Lab) -> str:
    return ours("topic.py", "--data", data(lab))


def agent_dojo(lab: Lab) -> str:
    command = environments.python(environments.AGENT_DOJO), FOLDER / "agent_dojo.py"
    return output(*environments.isolation(), *command, variables=environments.variables())


def linear(lab: Lab) -> str:
    return ours("linear.py", *([] if lab.long else ["--quick"]))


def tenants(lab: Lab) -> str:
    return ours("tenants.py", *(["--quick"] if lab.quick else []))


def load(lab: Lab) -> str:
    return output(sys.executable, "-m", "benchmarks.load", variables=os.environ)
