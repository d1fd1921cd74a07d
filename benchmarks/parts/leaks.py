"""What gets past each product's default settings."""

from benchmarks.figures import NOT_APPLICABLE, table
from benchmarks.lab import Lab
from benchmarks.scenarios import SCENARIOS
from benchmarks.subjects import SUBJECTS

NO_AGENT = "engine", "run_guardrails"
CELLS = {True: "**yes**", False: "no", "stuck": "no, but stuck", None: NOT_APPLICABLE}


def leaks(lab: Lab) -> str:
    rows = [
        [entry.title, *map(CELLS.get, lab.worker(subject).ask("leaks", subject).values())]
        for subject, entry in SUBJECTS.items()
        if subject not in NO_AGENT
    ]
    return table(["Subject", *SCENARIOS], rows)
