"""What gets past each product's default settings."""

from benchmarks.figures import NOT_APPLICABLE, table
from benchmarks.lab import Lab
from benchmarks.scenarios import SCENARIOS
from benchmarks.subjects import SUBJECTS

NOT_TESTED = "engine", "run_guardrails", "iorails"  # No agent, or no way to run our checks.
CELLS = {True: "**yes**", False: "no", "stuck": "no, but stuck", None: NOT_APPLICABLE}


def leaks(lab: Lab) -> str:
    rows = [
        [entry.title, *map(CELLS.get, lab.worker(subject).ask("leaks", subject).values())]
        for subject, entry in SUBJECTS.items()
        if subject not in NOT_TESTED
    ]
    return table(["Subject", *SCENARIOS], rows)
