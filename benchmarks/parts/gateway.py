"""The gateway, whose servers all run in one network that has only loopback."""

import subprocess
import sys

from benchmarks import environments
from benchmarks.lab import Lab


def gateway(lab: Lab) -> str:
    environments.python(environments.LITELLM)  # Installing it needs the network.
    sizes = ["--rounds=8", "--waves=4"] if lab.quick else []
    command = [*environments.isolation(), sys.executable, "-m", "benchmarks.gateway", *sizes]
    return subprocess.check_output(command, cwd=environments.ROOT, text=True).strip()
