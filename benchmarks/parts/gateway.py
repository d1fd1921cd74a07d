"""The gateway beside LiteLLM's proxy, and under 500 streams at once.

One client, one scripted model and the two proxies share a network that has only loopback. Each
proxy has one worker, checks a key, and masks email addresses in the input. The model repeats the
last message, so every reply shows that the mask worked. The servers take turns of ten requests.

The streams come in waves, for two tenants, with a mask on both sides. The model holds each stream
of a wave open until all have begun. A reply that is not exactly its own request's fails the part.
"""

import subprocess
import sys

from benchmarks import environments
from benchmarks.lab import Lab


def gateway(lab: Lab) -> str:
    environments.python(environments.LITELLM)  # Installing it needs the network.
    sizes = ["--rounds=8", "--waves=4"] if lab.quick else []
    command = [*environments.isolation(), sys.executable, "-m", "benchmarks.gateway", *sizes]
    return subprocess.check_output(command, cwd=environments.ROOT, text=True).strip()
