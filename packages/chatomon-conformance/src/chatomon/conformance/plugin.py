"""The pytest plugin: fails a scenario skipped without a reason, prints reasons and the matrix."""

from collections import Counter
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from chatomon.conformance import matrix
from chatomon.conformance.matrix import Played

MARK = "chatomon_scenario"
"""The suite puts it on each scenario, with the fields of `Played` but for the result."""


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("chatomon")
    group.addoption(
        "--conformance-matrix", action="store_true", help="Print the scenarios by connector."
    )
    group.addoption(
        "--conformance-page", type=Path, metavar="PATH", help="Write that matrix into this page."
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"{MARK}: a scenario of chatomon's conformance suite")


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
    if not (played := _played(terminalreporter)):
        return
    left_out = Counter((each.harness, each.excuse) for each in played if each.excuse)
    if left_out:
        terminalreporter.section("conformance scenarios left out")
    for (harness, excuse), count in sorted(left_out.items()):
        terminalreporter.line(f"{harness}: {count} left out, for {excuse}")
    if config.getoption("conformance_matrix"):
        terminalreporter.section("conformance matrix")
        terminalreporter.line(matrix.render(played))
    if page := config.getoption("conformance_page"):
        text = page.read_text(encoding="utf-8") if page.exists() else ""
        page.write_text(matrix.insert(matrix.render(played), text), encoding="utf-8")


def _played(reporter: pytest.TerminalReporter) -> list[Played]:
    results = {"passed": "passed", "skipped": "left out", "failed": "failed", "error": "failed"}
    return [
        Played._make((*fields, result))
        for status, result in results.items()
        for report in reporter.stats.get(status, ())
        for name, fields in getattr(report, "user_properties", ())
        if name == MARK
    ]
