"""`chatomon serve` as a process."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.gateway.support import UPSTREAM_KEY

COMMAND = Path(sys.executable).with_name("chatomon"), "serve"


@contextmanager
def served(folder, upstream, *options, **variables):
    """Serve the folder's policy.yaml, logging to log.txt. Yield the process and its base URL."""
    command = *COMMAND, "policy.yaml", "--upstream", upstream, "--port", "0", *options
    env = os.environ | {"CHATOMON_UPSTREAM_KEY": UPSTREAM_KEY} | variables
    with (
        (folder / "log.txt").open("w") as log,
        subprocess.Popen(
            command, cwd=folder, env=env, text=True, stdout=subprocess.PIPE, stderr=log
        ) as process,
    ):
        try:
            url = re.search(r"http://\S+", process.stdout.readline())
            assert url, (folder / "log.txt").read_text()
            yield process, url[0]
        finally:
            process.terminate()
