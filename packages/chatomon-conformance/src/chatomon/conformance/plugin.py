"""The pytest plugin: samples the matrix, prints it, and fails a skip that has no reason."""

from collections import Counter
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from chatomon.conformance import matrix
from chatomon.conformance.matrix import Entry
from chatomon.conformance.sampling import Candidate, sample

MARK = "chatomon_scenario"
"""The suite puts it on each scenario, with the fields of `Entry` except the result."""
CONTROL_MARK = "chatomon_control"
"""The suite puts it on each run of a scenario on an unguarded agent."""


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("chatomon")
    group.addoption(
        "--conformance-matrix", action="store_true", help="Print the scenarios by connector."
    )
    group.addoption(
        "--conformance-page", type=Path, metavar="PATH", help="Write that matrix into this page."
    )
    group.addoption(
        "--conformance-sample",
        type=int,
        default=0,
        metavar="N",
        help="Run each scenario on only N of a framework's harnesses and modes. 0 runs them all.",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"{MARK}: a scenario of chatomon's conformance suite")
    config.addinivalue_line("markers", f"{CONTROL_MARK}: such a scenario on an unguarded agent")


@pytest.hookimpl(trylast=True)  # After `-k`, so that whatever is selected runs somewhere.
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if size := _sample_size(config):
        candidates = list(filter(None, map(_candidate, items)))
        dropped = {candidate.id for candidate in candidates} - sample(candidates, size)
        config.hook.pytest_deselected(items=[item for item in items if item.nodeid in dropped])
        items[:] = [item for item in items if item.nodeid not in dropped]


def _sample_size(config: pytest.Config) -> int:
    """A matrix must show every harness and mode, so asking for one turns sampling off."""
    size: int = config.getoption("conformance_sample")
    if size < 0:
        raise pytest.UsageError("--conformance-sample must be 0, for all, or more.")
    whole = config.getoption("conformance_matrix") or config.getoption("conformance_page")
    return 0 if whole else size


def _candidate(item: Any) -> Candidate | None:
    """None for other tests, and for a scenario that is left out: that one only prints why."""
    if not any(mark.name in (MARK, CONTROL_MARK) for mark in item.own_markers):
        return None
    scenario, mode = item.callspec.params["scenario"], item.callspec.params["mode"]
    if scenario.reason_to_skip(item.cls.harness, mode):
        return None
    return Candidate(item.nodeid, f"{item.originalname} {scenario.name}", item.cls.harness, mode)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, pytest.TestReport]:
    report: pytest.TestReport = yield
    if mark := item.get_closest_marker(MARK):
        report.user_properties.append((MARK, mark.args))  # These reach xdist's controller.
        if report.skipped and not mark.args[-1]:
            vars(report).pop("wasxfail", None)
            report.outcome = "failed"
            report.longrepr = (
                "A scenario cannot be skipped or expected to fail. If the framework lacks a "
                "feature that it needs, put that in the harness's `lacks`, with the reason."
            )
    return report


def pytest_terminal_summary(
    terminalreporter: pytest.TerminalReporter, config: pytest.Config
) -> None:
    if not (entries := _entries(terminalreporter)):
        return
    if size := _sample_size(config):
        terminalreporter.line(
            f"Each scenario ran on at most {size} of a framework's harnesses and modes. "
            "--conformance-sample=0 runs them all."
        )
    left_out = Counter((each.harness, each.reason) for each in entries if each.reason)
    if left_out:
        terminalreporter.section("conformance scenarios left out")
    for (harness, reason), count in sorted(left_out.items()):
        terminalreporter.line(f"{harness}: {count} left out, for {reason}")
    if config.getoption("conformance_matrix"):
        terminalreporter.section("conformance matrix")
        terminalreporter.line(matrix.render(entries))
    if page := config.getoption("conformance_page"):
        text = page.read_text(encoding="utf-8") if page.exists() else ""
        page.write_text(matrix.insert(matrix.render(entries), text), encoding="utf-8")


def _entries(reporter: pytest.TerminalReporter) -> list[Entry]:
    results = {"passed": "passed", "skipped": "left out", "failed": "failed", "error": "failed"}
    return [
        Entry._make((*fields, result))
        for status, result in results.items()
        for report in reporter.stats.get(status, ())
        for name, fields in getattr(report, "user_properties", ())
        if name == MARK
    ]
