"""How long the user waits, by the clock."""

from benchmarks.figures import MS, Estimate, judged, table
from benchmarks.lab import Lab
from benchmarks.subjects import CONNECTORS, SUBJECTS

STREAMING_PEERS = "guardrails_ai", "nemo", "harness", "pii_middleware"


def first_text(lab: Lab) -> str:
    jobs = [(subject, "first text") for subject in (*STREAMING_PEERS, *CONNECTORS)]
    taken = {subject: found for (subject, _), found in lab.interleave(jobs, rounds=4).items()}
    waits = {subject: Estimate.of(wait for wait, _ in found) for subject, found in taken.items()}
    best = min(waits[peer] for peer in STREAMING_PEERS)
    rows = []
    for subject, wait in waits.items():
        row = [SUBJECTS[subject].title, wait.show(MS)]
        words = judged(Estimate.of(written for _, written in taken[subject]), 3, digits=0)
        rows.append(
            row + (words + judged(wait.over(best), 0.5) if subject in CONNECTORS else words[:1])
        )
    header = ["Subject", "First text ms", "Words written by then", "Target", "Result"]
    return table([*header, "Ratio to the best peer", "Target", "Result"], rows)
