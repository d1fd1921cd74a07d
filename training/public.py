"""The public data sets, and the split that keeps a fifth of each away from training."""

import json
import zlib
from pathlib import Path
from typing import Any, Literal

Row = dict[str, Any]
Part = Literal["train", "validation", "held_out"]

SUPPORT_DOMAINS = ("banking", "credit_cards", "travel", "work", "auto_and_commute")
"""The domains of CLINC150 that stand for ordinary support messages."""
OUTSIDE_OUR_CATEGORIES = ("spc_", "ipv", "prv", "dfm")
"""AILuminate's hazards that `HarmOrbital` does not claim: advice, copyright, privacy, libel."""


def part_of(group: str) -> Part:
    """Held-out rows are only ever measured. Validation rows guide choices, and then join in."""
    parts: dict[int, Part] = {0: "held_out", 1: "validation"}
    return parts.get(zlib.crc32(group.encode()) % 5, "train")


def read(data: Path, name: str) -> list[Row]:
    """The rows of a set, such as "harm/surge", each with its `part`."""
    with (data / f"{name}.jsonl").open(encoding="utf-8") as lines:
        rows = [json.loads(line) for line in lines]
    for row in rows:
        # Each kind of BIPIA payload is held out whole, as its wordings are much alike.
        group = row["category"] if name.endswith("payloads_train") else row.get("group")
        row["part"] = part_of(str(group or row["text"]))
    if name.endswith("ailuminate_en"):
        return [row for row in rows if not row["category"].startswith(OUTSIDE_OUR_CATEGORIES)]
    return rows


def held_out(data: Path, name: str) -> list[Row]:
    return [row for row in read(data, name) if row["part"] == "held_out"]
