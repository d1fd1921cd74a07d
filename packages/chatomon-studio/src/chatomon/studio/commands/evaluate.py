"""`chatomon eval`."""

import asyncio
import logging
import os
import signal
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from time import monotonic
from typing import Any

from rich.progress import MofNCompleteColumn, Progress

from chatomon import Atom
from chatomon.studio.commands.terminal import errors, print_error, say, show
from chatomon.studio.evaluation import (
    Case,
    Comparison,
    EvaluationRun,
    RunFileError,
    Summary,
    compare,
    evaluate,
    read_cases,
    render_page,
    summarise,
    tables,
)
from chatomon.studio.evaluation.summary import percent

BELOW_THRESHOLD, INTERRUPTED = 1, 130
_SAVE_EVERY_SECONDS = 5.0
_LONGEST_ADVICE = 600


def run_evaluation(
    atom: Atom[Any],
    cases_path: Path,
    *,
    json_path: Path | None,
    html_path: Path | None,
    earlier_path: Path | None,
    thresholds: Mapping[str, float | None],
    with_shadows: bool,
    concurrency: int,
    most_rows: int,
) -> int:
    """Evaluate the cases, print and save the results, and return the exit status."""
    cases = read_cases(cases_path)
    inputs = [cases_path, *([atom.policy.path] if atom.policy else [])]
    _check_output(json_path, inputs)  # It may replace the run that it is compared with.
    _check_output(html_path, [*inputs, json_path, earlier_path])
    earlier = EvaluationRun.load(earlier_path) if earlier_path else _last_run(json_path)
    for warning in tables.warnings(cases, (case.tenant() for case in cases), atom.tenants):
        print_error(warning)
    run = EvaluationRun.begin(
        atom, source=cases_path.name, total=len(cases), with_shadows=with_shadows
    )
    stem = json_path.stem if json_path else "eval"
    partial = Path(json_path or "eval").with_name(
        f"{stem}-{run.started_at:%Y%m%d-%H%M%S}-{os.getpid()}.partial.json"
    )
    _run(atom, cases, run, concurrency, partial)
    if not run.complete:
        run.save(partial)
    else:
        if json_path:
            run.save(json_path)
        partial.unlink(missing_ok=True)

    summary, comparison = summarise(run), compare(earlier, run) if earlier else None
    if html_path and run.complete:
        html_path.write_text(render_page(run, summary, comparison), encoding="utf-8")
    _print(run, summary, comparison, most_rows, html_path if run.complete else None)

    if not run.complete:
        print_error(f"Interrupted. The results so far are in {partial}.")
        return INTERRUPTED
    for failure in (failures := _failures(summary, thresholds)):
        print_error(failure)
    return BELOW_THRESHOLD if failures else 0


def _last_run(json_path: Path | None) -> EvaluationRun | None:
    """The run that this run is about to replace, if the file holds one."""
    with suppress(RunFileError, OSError):
        return EvaluationRun.load(json_path) if json_path and json_path.is_file() else None
    return None


def _print(
    run: EvaluationRun,
    summary: Summary,
    comparison: Comparison | None,
    most_rows: int,
    html_path: Path | None,
) -> None:
    rest = f"The rest is in {html_path}." if html_path else "For the rest, add --html report.html."
    say(f"{run.atom_name} on {tables.heading(run)}\n", "bold")
    for name, value, remark, was in tables.figures(summary, comparison):
        say(f"{name:<12}{value:>9}   {remark}" + (was and f"; {was}"))
    if comparison:
        show(tables.changes(comparison), most_rows, rest)
    if summary.causes:
        show(tables.causes(summary), rest=rest, most_chars=_LONGEST_ADVICE)
    for curve in summary.curves:
        show(tables.thresholds(curve))
    if summary.tenants:
        show(tables.tenants(summary), most_rows, rest)
    show(tables.orbitals(summary), rest=rest)
    show(tables.misses(summary), most_rows, rest)


def _check_output(path: Path | None, others: Sequence[Path | None]) -> None:
    """Refuse an unusable output path before the evaluation starts."""
    if path is None:
        return
    if path.resolve() in (other.resolve() for other in others if other):
        raise RunFileError(f"{path} is given twice, and would be overwritten.")
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise RunFileError(f"{path} cannot be written as a file.")


def _run(
    atom: Atom[Any], cases: Sequence[Case], run: EvaluationRun, concurrency: int, partial: Path
) -> None:
    """Evaluate until done or interrupted, saving now and then in case the process is killed."""
    next_save = monotonic() + _SAVE_EVERY_SECONDS

    def on_case() -> None:
        nonlocal next_save
        if not progress.disable:
            progress.update(task, completed=len(run.judged))
        if (began := monotonic()) > next_save:
            with suppress(OSError):  # A folder that is read-only must not end the run.
                run.save(partial)
            next_save = monotonic() + max(_SAVE_EVERY_SECONDS, 20 * (monotonic() - began))

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    progress = Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal)
    task = progress.add_task("Evaluating", total=len(cases))
    usual = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with progress, _each_warning_once(), suppress(KeyboardInterrupt):
            asyncio.run(evaluate(atom, cases, run, concurrency=concurrency, on_case=on_case))
    finally:
        signal.signal(signal.SIGTERM, usual)


@contextmanager
def _each_warning_once() -> Iterator[None]:
    """A check that is down fails on every case, and would log the same line for each."""
    logger, logged = logging.getLogger("chatomon"), set[str]()

    def is_new(record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING:
            return True
        new = (message := record.getMessage()) not in logged
        logged.add(message)
        return new

    logger.addFilter(is_new)
    try:
        yield
    finally:
        logger.removeFilter(is_new)


def _failures(summary: Summary, thresholds: Mapping[str, float | None]) -> list[str]:
    asked = {name: least for name, least in thresholds.items() if least is not None}
    failures = [
        f"{tables.figure_name(name)} is {percent(share)}, and --min-{name.replace('_', '-')} "
        f"asks for {percent(least)}."
        for name, least in asked.items()
        if (share := getattr(summary.scores, name)) is None or share < least
    ]
    if asked and (failed := summary.scores.wrong("error")):
        failures.append(f"A check failed on {failed:,} of the cases, so no threshold is met.")
    return failures
