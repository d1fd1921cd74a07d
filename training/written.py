"""The model-written texts in `texts/`: one a line, under a [section], with \\n for a line break."""

import random
import re
from functools import cache
from pathlib import Path


@cache
def read(name: str) -> dict[str, list[str]]:
    return sections(Path(__file__).parent / "texts" / f"{name}.txt")


def sections(path: Path) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for line in path.read_text("utf-8").splitlines():
        if line.startswith("[") and line.endswith("]") and line[1:-1].isidentifier():
            section = found.setdefault(line[1:-1], [])
        elif line and not line.startswith("# "):
            section.append(line.replace("\\n", "\n"))
    return found


def generated(section: str, per_pattern: int) -> list[str]:
    """Different texts from each pattern in a section of `grammars.txt`."""
    texts = []
    for pattern in read("grammars")[section]:
        rng = random.Random(pattern)
        parts = [part.split("|") for part in re.split(r"[{}]", pattern)]
        texts += sorted({"".join(map(rng.choice, parts)) for _ in range(per_pattern)})
    return texts
