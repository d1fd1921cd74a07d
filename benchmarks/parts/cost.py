"""CPU time that guarding adds to a turn."""

from benchmarks.cases import STREAM_LENGTH
from benchmarks.figures import US, added, bare, judged, table
from benchmarks.lab import Lab
from benchmarks.subjects import CONNECTORS, FRAMEWORKS, SUBJECTS

# The case, our subjects, the peer, and the most that they may add as a share of what it adds.
CONTESTS = (
    ("six", ["engine"], "run_guardrails", 0.5),
    ("six", ["function"], "openai_agents", 0.5),
    ("six", FRAMEWORKS, "harness", 0.5),
    ("six", ["openai_client"], "guardrails_client", 0.5),
    ("six", ["openai_client"], "iorails", 0.5),
    ("pii", ["langchain"], "pii_middleware", 0.1),
)
WORK = {"six": "six checks", "pii": "PII on both sides"}


def turn(lab: Lab) -> str:
    rows = []
    for case, ours, peer, most in CONTESTS:
        jobs = [(subject, case) for subject in (peer, *ours)]
        taken = lab.interleave(jobs, rounds=20, each=15, warm_up=20)
        for (subject, _), pairs in taken.items():
            cost = added(pairs)
            row = [WORK[case], SUBJECTS[subject].title, f"{bare(pairs) * US:,.0f}", cost.show(US)]
            if subject != peer:
                row += judged(cost.over(added(taken[peer, case])), most)
            rows.append(row)
    header = "Work", "Subject", "Bare µs", "Added µs", "Ratio to the peer", "Target", "Result"
    return table(header, rows)


def stream(lab: Lab) -> str:
    jobs = [(subject, "masked stream") for subject in CONNECTORS]
    each = US / STREAM_LENGTH
    rows = [
        [SUBJECTS[subject].title, f"{bare(pairs) * each:,.0f}", added(pairs).show(each)]
        for (subject, _), pairs in lab.interleave(jobs, rounds=4).items()
    ]
    return table(("Subject", "Bare µs a chunk", "Added µs a chunk"), rows)
