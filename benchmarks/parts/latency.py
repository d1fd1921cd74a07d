"""How long the user waits, by the clock."""

from benchmarks.figures import MS, Estimate, added, bare, judged, table
from benchmarks.lab import Lab
from benchmarks.subjects import CONNECTORS, SUBJECTS

CHECK_SECONDS = 0.1
STREAMING_PEERS = "guardrails_ai", "nemo", "harness", "pii_middleware"


def parallel(lab: Lab) -> str:
    jobs = [(subject, "parallel") for subject in ("openai_agents", *CONNECTORS)]
    rows = []
    for (subject, _), pairs in lab.interleave(jobs, rounds=4, warm_up=1).items():
        row = [SUBJECTS[subject].title, f"{bare(pairs) * MS:.1f}", added(pairs).show(MS, 1)]
        ratio = Estimate.of(guarded / (unguarded + CHECK_SECONDS) for unguarded, guarded in pairs)
        cells = judged(ratio, 1.01, digits=3)
        rows.append(row + (cells if subject in CONNECTORS else cells[:1]))
    header = "Subject", "Bare ms", "Added ms", "Ratio to bare + 100 ms", "Target", "Result"
    return table(header, rows)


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
