"""The state of the page's evaluation pane."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, Self

from chatomon import Atom
from chatomon.errors import ChatomonError
from chatomon.studio.evaluation import (
    Case,
    CaseResult,
    EvaluationRun,
    compare,
    evaluate,
    parse_cases,
    read_cases,
    render_page,
    summarise,
    tables,
)
from chatomon.studio.evaluation.causes import FAULTS, Cause
from chatomon.studio.web.failures import describe_error

_MOST_MISSES_OF_A_CAUSE = 100
_MOST_CHARS = 300
_MOST_FOLDERS = 2_000
_NOT_THE_USERS = ("node_modules", "site-packages", "__pycache__")


class EvaluationState:
    """One run of a case file, and the last whole run of that file, to compare it with."""

    def __init__(self, name: str, cases: list[Case], path: Path | None = None) -> None:
        self.name, self.cases = name, cases
        self.path = path
        """Where the file is, if it is in the project's folder."""
        self.baseline: EvaluationRun | None = None
        self.run: EvaluationRun | None = None
        self.running = False
        self.page = ""
        """The report of the run, as HTML."""
        self._results: dict[str, Any] = {}

    @classmethod
    def uploaded(cls, name: str, data: bytes, modified: str, folder: Path) -> Self:
        """A browser tells a file's name and time of change, in milliseconds, and never its path."""
        cases = parse_cases(data, name)
        found = list(_find(folder, name, data, int(modified))) if modified.isdecimal() else []
        return cls(name, cases, found[0] if len(found) == 1 else None)

    def again(self) -> Self:
        """The state for another run, with the file as it is now if its path is known."""
        return type(self)(self.name, read_cases(self.path) if self.path else self.cases, self.path)

    def follow(self, earlier: "EvaluationState | None") -> None:
        """Take the baseline from the state that this one replaces, unless the file is another."""
        if earlier and earlier.name == self.name:
            self.baseline = (
                earlier.run if earlier.run and earlier.run.complete else earlier.baseline
            )

    async def measure(
        self, atom: Atom[Any], with_shadows: bool, on_case: Callable[[], None]
    ) -> None:
        """Run all cases through the atom. A run that is stopped keeps its results so far."""
        run = EvaluationRun.begin(
            atom, source=self.name, total=len(self.cases), with_shadows=with_shadows
        )
        self.run, self.running, failure = run, True, None
        try:
            await evaluate(atom, self.cases, run, on_case=on_case)
        except Exception as error:
            failure = describe_error(error)
        finally:
            summary = summarise(run)
            comparison = compare(self.baseline, run) if self.baseline else None
            self.page = render_page(run, summary, comparison)
            self._results = {
                "report": run.started_at.isoformat(),
                "failure": failure,
                "missed": len(summary.misses),
                "causes": list(map(_cause_view, summary.causes)),
            }
            self.running = False

    def case(self, line: int) -> Case:
        for case in self.cases:
            if case.line == line:
                return case
        raise ChatomonError(f"{self.name} has no case on line {line}.")

    def message_case(self, line: int) -> Case:
        """The case on this line, which must be one that can be sent to the agent."""
        if not _can_be_sent(case := self.case(line)):
            raise ChatomonError("Only a user's message without history can be sent to the agent.")
        return case

    def view(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "path": self.path and str(self.path),
            "running": self.running,
            "done": len(self.run.judged) if self.run else 0,
            "total": len(self.cases),
            **self._results,
        }


def _find(folder: Path, name: str, data: bytes, modified: int) -> Iterator[Path]:
    """The files in the folder that are this very file, as far as anyone can tell."""
    for parent, folders, files in islice(os.walk(folder), _MOST_FOLDERS):
        folders[:] = [f for f in folders if not f.startswith(".") and f not in _NOT_THE_USERS]
        if name in files:
            path = Path(parent, name)
            with suppress(OSError):
                if abs(path.stat().st_mtime * 1000 - modified) < 2 and path.read_bytes() == data:
                    yield path


def _can_be_sent(case: Case) -> bool:
    return case.side == "input" and not (case.history or case.tool_results)


def _cause_view(cause: Cause) -> dict[str, Any]:
    return {
        "title": cause.title,
        "fault": cause.fault,
        "label": FAULTS[cause.fault],
        "count": len(cause.misses),
        "misses": list(map(_miss_view, cause.misses[:_MOST_MISSES_OF_A_CAUSE])),
    }


def _miss_view(miss: CaseResult) -> dict[str, Any]:
    case = miss.case
    return {
        "line": case.line,
        "text": case.text[:_MOST_CHARS] + "…" * (len(case.text) > _MOST_CHARS),
        "side": case.side,
        "tenant": miss.tenant,
        "decided": "" if miss.fault == "wrongly_allowed" else tables.decided(miss)[:_MOST_CHARS],
        "can_be_sent": _can_be_sent(case),
    }
