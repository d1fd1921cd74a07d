"""How long the user waits, by the clock."""

from benchmarks.figures import MS, Estimate, table
from benchmarks.lab import Lab
from benchmarks.subjects import CONNECTORS, SUBJECTS

STREAMING_PEERS = "guardrails_ai", "nemo", "harness", "pii_middleware"


def first_text(lab: Lab) -> str:
    jobs = [(subject, "first text") for subject in (*STREAMING_PEERS, *CONNECTORS)]
    taken = {subject: found for (subject, _), found in lab.interleave(jobs, rounds=4).items()}
    waits = {subject: Estimate.of(wait for wait, _ in found) for subject, found in taken.items()}
    best = min(waits[peer] for peer in STREAMING_PEERS)
    rows = [
        [
            SUBJECTS[subject].title,
            wait.show(MS),
            Estimate.of(written for _, written in taken[subject]).show(),
            f"{wait.value / best.value:.2f}" if subject in CONNECTORS else "",
        ]
        for subject, wait in waits.items()
    ]
    header = "Subject", "First text ms", "Words written by then", "Ratio to the best peer"
    return table(header, rows)
