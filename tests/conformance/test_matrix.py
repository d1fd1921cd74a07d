from collections import defaultdict
from importlib import import_module
from pathlib import Path

import pytest

from chatomon.conformance import matrix
from chatomon.conformance.sampling import Candidate, _framework, sample
from chatomon.conformance.scenario import NOT_IN_PROTOCOL, NOT_OFFERED
from chatomon.conformance.scenarios import SCENARIOS
from chatomon.conformance.suite import ConformanceSuite

PAGE = Path(__file__).parents[2] / "docs/conformance.md"
BINDINGS = ("function", "pydantic_ai", "langchain", "maf", "adk", "openai_client", "gateway")


def harnesses():
    for binding in BINDINGS:
        for value in vars(import_module(f"tests.conformance.test_{binding}")).values():
            if isinstance(value, type) and ConformanceSuite in value.__mro__[1:]:
                yield value.harness


def test_the_docs_hold_the_matrix_of_a_run_in_which_everything_passes():
    played = [
        matrix.Entry(
            position,
            scenario.topic,
            scenario.name,
            harness.name,
            mode.name,
            reason := scenario.reason_to_skip(harness, mode),
            "left out" if reason else "passed",
        )
        for harness in harnesses()
        for position, scenario in enumerate(SCENARIOS)
        for mode in filter(scenario.only_in, harness.modes)
    ]
    page = PAGE.read_text(encoding="utf-8")
    current = page == matrix.insert(matrix.render(played), page)
    assert current, "Run: pytest tests/conformance -n auto --conformance-page docs/conformance.md"


def test_both_openai_clients_run_the_leak_scenarios_of_mcp():
    left_out = [
        {
            scenario.name
            for scenario in SCENARIOS
            if scenario.leak and scenario.topic == "mcp"
            if all(
                not scenario.only_in(m) or scenario.reason_to_skip(harness, m)
                for m in harness.modes
            )
        }
        for harness in harnesses()
        if harness.name.startswith("OpenAI client")
    ]
    assert left_out == [set(), set()]


def test_no_scenario_is_left_out_only_because_a_harness_does_not_implement_it():
    left_out = {
        (harness.name, scenario.name)
        for harness in harnesses()
        for scenario in SCENARIOS
        if "users" not in scenario.needs  # Most frameworks have no user ids.
        for mode in harness.modes
        if NOT_OFFERED in (scenario.reason_to_skip(harness, mode) or "")
    }
    assert not left_out


def test_each_leak_scenario_runs_wherever_the_framework_and_the_protocol_have_what_it_needs():
    left_out = {
        (harness.name, scenario.name)
        for harness in harnesses()
        for scenario in SCENARIOS
        if scenario.leak and not set(scenario.needs) & set(harness.lacks)
        if harness.protocol or not scenario.provider_sends
        if all(reasons := [scenario.reason_to_skip(harness, mode) for mode in harness.modes])
        if NOT_IN_PROTOCOL not in reasons[0]
    }
    assert not left_out


@pytest.mark.parametrize("size", [1, 2, 3])
def test_a_sample_has_each_scenario_on_each_framework_and_uses_every_mode(size):
    candidates = [
        Candidate(f"{scenario.name} {harness.name} {mode.name}", scenario.name, harness, mode)
        for harness in harnesses()
        for scenario in SCENARIOS
        for mode in harness.modes
    ]
    ids = sample(candidates, size)
    assert ids == sample(reversed(candidates), size)
    chosen = [candidate for candidate in candidates if candidate.id in ids]
    groups = defaultdict(list)
    for candidate in chosen:
        groups[candidate.test, _framework(candidate.harness)].append(candidate.mode.streamed)
    assert len(groups) == len(SCENARIOS) * (len(BINDINGS) - 1)  # The gateway is OpenAI's.
    assert {(len(kinds), len(set(kinds))) for kinds in groups.values()} == {(size, min(size, 2))}
    pairs = {(candidate.harness, candidate.mode.name) for candidate in chosen}
    assert pairs == {(harness, mode.name) for harness in harnesses() for mode in harness.modes}


def test_each_harness_has_a_column_of_its_own():
    names = [harness.name for harness in harnesses()]
    assert len(set(names)) == len(names) >= len(BINDINGS)
