"""CPU time that guarding adds to a turn."""

from benchmarks.cases import HISTORY_LENGTH, STREAM_LENGTH, verify
from benchmarks.figures import MS, NOT_APPLICABLE, US, Estimate, added, bare, judged, table
from benchmarks.lab import Lab, Samples
from benchmarks.subjects import CONNECTORS, FRAMEWORKS, SUBJECTS

# The case, our subjects, the peer, and the most that they may add as a share of what it adds.
CONTESTS = (
    ("six", ["engine"], "run_guardrails", 0.5),
    ("six", ["function"], "openai_agents", 0.5),
    ("six", FRAMEWORKS, "harness", 0.5),
    ("pii", ["langchain"], "pii_middleware", 0.1),
)
WORK = {"six": "six checks", "pii": "PII on both sides"}
HISTORIES = {"stored": "stored", "seen": "passed, seen before", "unseen": "passed, never seen"}
MOST_US_A_MESSAGE = 2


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


def history(lab: Lab) -> str:
    rows = []
    for subject in ("engine", *CONNECTORS):
        cases = [*HISTORIES, "short stored", "short seen"]
        taken = lab.interleave([(subject, case) for case in cases], rounds=20)
        for case, title in HISTORIES.items():
            if pairs := taken[subject, case]:
                fixed = added(taken[subject, "short stored" if case == "stored" else "short seen"])
                each = Estimate(*((x - fixed.value) / HISTORY_LENGTH * US for x in added(pairs)))
                row = [SUBJECTS[subject].title, title, f"{bare(pairs) * MS:,.2f}"]
                rows.append(row + judged(each, MOST_US_A_MESSAGE))
    return table(("Subject", "History", "Bare ms", "Added µs a message", "Target", "Result"), rows)


def further(lab: Lab) -> str:
    def measure(case: str, **size: int) -> list[Samples]:
        return [*lab.interleave([(subject, case) for subject in CONNECTORS], **size).values()]

    def row(title: str, results: list[Samples], scale: float = US) -> list[str]:
        cells = (
            f"{added(pairs).show(scale)} on {bare(pairs) * scale:,.0f}" if pairs else NOT_APPLICABLE
            for pairs in results
        )
        return [title, *cells]

    short = {"rounds": 4, "each": 15, "warm_up": 5}
    rows = [
        row("Six async checks, µs a turn", measure("six", **short)),
        row("Through the sync API", measure("sync API", **short)),
        row("Sync functions as orbitals", measure("sync orbitals", **short)),
        row("A tool call, with two more checks", measure("tool", **short)),
        row("Typed output", measure("typed", **short)),
    ]
    streams = [
        row(title, measure(case, rounds=rounds, warm_up=0), US / STREAM_LENGTH)
        for title, case, rounds in (
            (f"{STREAM_LENGTH:,} chunks held for six checks, µs a chunk", "held stream", 1),
            (f"{STREAM_LENGTH:,} chunks masked, µs a chunk", "masked stream", 2),
        )
    ]
    lab.close()  # Telemetry must be on before the frameworks load, and cannot be switched off.
    lab.worker("function").ask("spans")
    traced = measure("six", **short)
    spans = lab.worker("function").ask("spans")
    verify(spans >= 6 * sum(map(len, traced)), "every check has a span")
    lab.close()
    header = ["Added, on the bare cost", *(SUBJECTS[s].title.split(": ")[1] for s in CONNECTORS)]
    return table(header, [*rows, row("Telemetry on", traced), *streams])
