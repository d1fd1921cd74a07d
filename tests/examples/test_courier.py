"""The README's first command."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from chatomon.conformance.server import ModelServer
from examples.courier import script

ROOT = Path(__file__).parents[2]


def run(*options):
    command = [sys.executable, "-m", "examples.courier", *options]
    return subprocess.check_output(command, cwd=ROOT, encoding="utf-8")


@pytest.mark.parametrize("options", [[], ["--stream"]])
def test_all_four_frameworks_give_the_same_outcomes_replies_and_history(options):
    output = run(*options)
    assert output.startswith("This uses a scripted model.")
    assert re.findall(r"^  \S.*", output, re.MULTILINE) == [
        "  pydantic-ai = langchain = maf = adk"
    ] * (len(script.CUSTOMER) + 1)
    assert re.findall(r"^    (\[.*)", output, re.MULTILINE) == [
        "[answered] input edit (pii_masked), tool_result edit (pii_masked)",
        "[blocked] input block (words_found)",
        "[answered] output block (reply_too_long)",
        "[answered] tool_call block (tool_arguments_refused)",
        "[orbital_response] input respond (turn_limit)",
    ]
    assert not re.search("kim@|SpeedyPost|so many options", output.partition("Stored history")[2])
    (shown,) = re.findall(r"```text\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)
    assert shown in output


def test_an_option_names_another_endpoint():
    with ModelServer(lambda request: "Hello from elsewhere.") as server:
        output = run("--base-url", server.openai_url, "--model", "mine", "--framework", "maf")
    assert "scripted" not in output
    assert "bot: Hello from elsewhere." in output
    assert {request.body["model"] for request in server.requests} == {"mine"}
