"""The README's first command."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from chatomon.conformance.server import ModelServer
from examples.connectors import FRAMEWORKS, Endpoint
from examples.courier import script
from examples.courier.__main__ import converse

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
    page = (ROOT / "examples/README.md").read_text("utf-8")
    shown = re.findall(r"```text\n(.*?)```", page, re.DOTALL)[0]
    assert shown in output


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("framework", FRAMEWORKS)
async def test_the_policy_file_does_what_the_python_does(framework, stream):
    transcripts = []
    for policy in (False, True):
        with ModelServer(script.MODEL) as server:
            endpoint = Endpoint(server.openai_url, "model", "none", 200)
            transcripts.append(await converse(framework, endpoint, stream, policy))
    assert transcripts[0] == transcripts[1]
    assert "tool_arguments_refused" in transcripts[1].turns[3]


def test_an_option_names_another_endpoint():
    with ModelServer(lambda request: "Hello from elsewhere.") as server:
        output = run("--base-url", server.openai_url, "--model", "mine", "--framework", "maf")
    assert "scripted" not in output
    assert "bot: Hello from elsewhere." in output
    assert {request.body["model"] for request in server.requests} == {"mine"}
