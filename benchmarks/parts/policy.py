"""What one realistic policy adds to a turn, through each interface, beside the peers."""

import subprocess
from statistics import median

from benchmarks import environments
from benchmarks.environments import MODELS, POLICY_PEERS, WORKSPACE
from benchmarks.figures import MS, Estimate, table
from benchmarks.lab import Lab
from benchmarks.policy import INTERFACES, PEERS

LATE_TURN = 300
AT_ONCE = 6
MOST_OF_THE_PEERS, MOST_GROWTH = 0.2, 2

Sample = list[list[float]]
"""For the bare and the guarded turn: seconds, seconds to the first text, and model calls."""


def policy(lab: Lab) -> str:
    _require_models()
    subjects = PEERS, *INTERFACES

    def ask(subject: str, step: str, argument: object) -> object:
        worker = lab.worker_in(POLICY_PEERS if subject == PEERS else WORKSPACE)
        return worker.ask("policy", subject, step, argument)

    taken: dict[tuple[str, int], list[Sample]] = {}
    for subject in subjects:
        ask(subject, "start", str(MODELS))
    for _ in range(1 if lab.quick else 7):
        for subject in subjects:
            for turn in 1, LATE_TURN:
                taken.setdefault((subject, turn), []).append(ask(subject, "sample", turn))

    rows, peers = [], _added(taken[PEERS, 1], 0)
    for subject in subjects:
        first, late = (_added(taken[subject, turn], 0) for turn in (1, LATE_TURN))
        rows.append(
            [
                subject,
                first.show(MS),
                "" if subject == PEERS else f"{first.value / peers.value:.2f}",
                f"{late.value * MS:,.0f}",
                f"{late.value / first.value:.1f}",
                f"{median(guarded[1] for _, guarded in taken[subject, 1]) * MS:,.0f}",
                f"{_added(taken[subject, 1], 2).value:.0f}",
                f"{ask(subject, 'turns_a_second', AT_ONCE):.1f}",
            ]
        )
    header = [
        "Through",
        "Added ms",
        f"Ratio to the peers (target {MOST_OF_THE_PEERS})",
        f"Added ms at turn {LATE_TURN}",
        f"Ratio to turn 1 (target {MOST_GROWTH})",
        "First text ms",
        "Added model calls",
        "Turns a second",
    ]
    lab.close()  # The workers hold the models.
    return table(header, rows)


def _added(samples: list[Sample], figure: int) -> Estimate:
    return Estimate.of(guarded[figure] - bare[figure] for bare, guarded in samples)


def _require_models() -> None:
    for name in "toxic-bert", "en_core_web_lg":
        if not (MODELS / name).is_dir():
            raise RuntimeError(f"Put the peers' model {name} in {MODELS / name}.")
    if not (MODELS / "encoder").is_dir():
        command = environments.python(WORKSPACE), "-m", "chatomon.orbitals.local"
        subprocess.run([*command, MODELS / "encoder"], check=True)
