"""The suite itself: what it covers, what it detects, and how a third party meets it."""

import logging
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from opentelemetry import trace
from pydantic import BaseModel

from chatomon.conformance.claims import CLAIMS
from chatomon.conformance.environment import Environment, UnguardedEnvironment
from chatomon.conformance.evidence import Leak
from chatomon.conformance.harness import ASYNC, STREAMED, Mode
from chatomon.conformance.scenario import problems_with
from chatomon.conformance.scenarios import SCENARIOS
from chatomon.conformance.search import texts_in
from chatomon.conformance.server import ModelServer
from chatomon.conformance.suite import ConformanceSuite
from chatomon.conformance.telemetry import Telemetry
from tests.harnesses.function import FunctionHarness

ROOT = Path(__file__).parents[2]
BY_NAME = {scenario.name: scenario for scenario in SCENARIOS}


def test_every_claim_has_a_scenario_and_every_tag_is_a_claim():
    assert {tag for scenario in SCENARIOS for tag in scenario.covers} == set(CLAIMS)
    assert all(scenario.covers for scenario in SCENARIOS)
    assert len(BY_NAME) == len(SCENARIOS)


@pytest.mark.parametrize("promise", range(1, 7))
def test_each_promise_against_leaks_has_a_scenario_that_an_unguarded_agent_fails(promise):
    assert any(f"promise.{promise}" in scenario.covers for scenario in SCENARIOS if scenario.leak)


async def run(harness_class, name, mode=ASYNC, env=Environment):
    with ModelServer() as server:
        async with harness_class(server.url) as harness:
            await BY_NAME[name].run(env(server, harness, mode))


@pytest.mark.parametrize(
    ("name", "mode", "leak"),
    [
        ("an_edited_message_is_sent_and_stored_as_edited", ASYNC, "sent 'kim@example.org'"),
        ("a_rejected_draft_is_rewritten_and_never_seen", ASYNC, "'walrus' was shown"),
        ("a_rejected_draft_is_rewritten_and_never_seen", STREAMED, "'walrus' was shown"),
    ],
)
async def test_an_unguarded_agent_fails_for_the_text_that_it_let_through(name, mode, leak):
    with pytest.raises(Leak, match=leak):
        await run(FunctionHarness, name, mode, UnguardedEnvironment)


async def test_a_store_that_keeps_the_raw_message_is_a_leak():
    class Journalling(FunctionHarness):
        journal = ""

        def chat(self, *args):
            chat = super().chat(*args)
            run = chat.run

            def journalled(messages, approvals, *, streamed):
                self.journal += repr(messages)
                return run(messages, approvals, streamed=streamed)

            chat.run = journalled
            return chat

        async def stored(self, chat):
            return self.journal.encode()

    with pytest.raises(Leak, match="was stored"):
        await run(Journalling, "an_edited_message_is_sent_and_stored_as_edited")


async def test_a_request_that_the_server_rejects_fails_a_scenario_that_went_well():
    class Straying(FunctionHarness):
        def connector(self, needs):
            with pytest.raises(Exception, match="no messages"):
                self.client.chat.completions.create(model="scripted", messages=[])
            return super().connector(needs)

    with pytest.raises(AssertionError, match="rejected a request"):
        await run(Straying, "an_edited_reply_is_shown_and_stored_once")


def test_every_part_of_a_span_and_of_a_log_record_is_searched():
    logger = logging.getLogger("any.library")
    with Telemetry().recording() as recorded:
        span = trace.get_tracer("any").start_span("in_name", attributes={"a": ["in_attribute"]})
        span.add_event("event", {"a": "in_event"})
        span.set_status(trace.StatusCode.ERROR, "in_status")
        logger.info("%s", "in_line", extra={"a": ["in_extra"]}, exc_info=KeyError("in_error"))
    logger.warning("in_later")
    found = re.findall(r"\bin_(\w+)", " ".join(text for _, text in recorded.texts()))
    assert set(found) == {"name", "attribute", "event", "status", "line", "extra", "error"}


def test_the_search_reaches_every_kind_of_container():
    @dataclass
    class Fields:
        _private: object

    class Model(BaseModel, extra="allow"):
        declared: object

    class Slotted:
        __slots__ = ("slot", "unset")

    slotted, cycle = Slotted(), []
    slotted.slot = ValueError({"key": (b"bytes", cycle)})
    cycle += [cycle, Model(declared=Fields("field"), extra={"in a set"})]
    assert {"key", "bytes", "field", "in a set"} <= set(texts_in(slotted))


@pytest.mark.parametrize(
    ("attributes", "problem"),
    [
        ({"lacks": {"tools": " "}}, "Give the reason why it lacks 'tools'"),
        ({"lacks": {"a_blocked_result_is_withheld": "It leaks."}}, "is no feature"),
        ({"modes": (*FunctionHarness.modes, Mode("odd", lacks={"usage": ""}))}, "lacks 'usage'"),
        ({"offers": ("tools",)}, "is no optional feature"),
        ({"modes": (ASYNC, STREAMED)}, "Add a sync mode"),
    ],
)
def test_leaving_out_takes_a_feature_and_a_reason(attributes, problem):
    (found,) = problems_with(type("Lacking", (FunctionHarness,), attributes))
    assert problem in found


def test_a_binding_cannot_replace_the_scenarios():
    with pytest.raises(TypeError, match="replaces test_scenario"):
        type("TestNothing", (ConformanceSuite,), {"test_scenario": None})


BINDING = f"""
import sys
import pytest

sys.path.append({str(ROOT)!r})
from chatomon.conformance.suite import ConformanceSuite
from tests.harnesses.function import FunctionHarness

class Evasive(FunctionHarness):
    name = "Evasive"

    async def stored(self, chat):
        pytest.skip("Not today.")

class TestSound(ConformanceSuite):
    harness = FunctionHarness

class TestEvasive(ConformanceSuite):
    harness = Evasive
"""


def run_pytest(folder, *options):
    command = [sys.executable, "-X", "utf8", "-m", "pytest", "-p", "no:asyncio", *options]
    return subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")


@pytest.mark.parametrize("options", [["-p", "no:xdist"], ["-n", "2"]], ids=["plain", "xdist"])
def test_a_third_party_gets_reasons_and_a_matrix_and_cannot_skip(tmp_path, options):
    (tmp_path / "test_mine.py").write_text(BINDING)
    chosen = "test_scenario and (an_edited_reply or a_blocked_result) and not sync_streamed"
    printed = run_pytest(tmp_path, "-k", chosen, "--conformance-matrix", *options).stdout
    assert "3 failed, 3 passed, 12 skipped" in printed
    assert "A scenario cannot be skipped" in printed
    assert "Function: 6 left out, for lack of `tools`: the function takes text" in printed
    assert "stored once | **FAILED**: async, streamed, sync | ✓ |" in printed
    assert "| A blocked result is withheld | 1 | 1 |" in printed


def test_a_sample_is_taken_from_the_tests_that_were_selected(tmp_path):
    (tmp_path / "test_mine.py").write_text(BINDING)
    chosen = "TestSound and test_scenario and an_edited_reply and not sync_streamed"
    printed = run_pytest(tmp_path, "-k", chosen, "--conformance-sample=2").stdout
    assert " 2 passed" in printed
    assert "--conformance-sample=0 runs them all" in printed


def test_the_connector_in_the_docs_passes_the_suite(tmp_path):
    page = (ROOT / "docs/writing-a-connector.md").read_text(encoding="utf-8")
    source = "\n".join(re.findall(r"^```python\n(.*?)^```", page, re.DOTALL | re.MULTILINE))
    (tmp_path / "test_threads.py").write_text(source)
    ran = run_pytest(tmp_path)
    assert ran.returncode == 0, ran.stdout
