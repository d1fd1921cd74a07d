"""The pages that hold the figures. Each part's figures stand between two marks."""

import re
from pathlib import Path

from benchmarks.environments import ROOT

PAGES = ROOT / "docs/benchmarks.md", ROOT / "docs/measurements.md"


def _find(part: str) -> tuple[Path, re.Match[str]]:
    marks = re.compile(f"<!-- figures: {part} -->(.*?)<!-- end -->", re.DOTALL)
    for page in PAGES:
        if found := marks.search(page.read_text("utf-8")):
            return page, found
    raise LookupError(f"No page has a section that starts with <!-- figures: {part} -->.")


def write(part: str, figures: str) -> None:
    page, found = _find(part)
    before, after = found.string[: found.start(1)], found.string[found.end(1) :]
    page.write_text(f"{before}\n\n{figures}\n\n{after}", "utf-8")


def rows(part: str) -> list[dict[str, str]]:
    """The rows of a part's first table, each with its cells by their headings."""
    table = re.search(r"(?:^\|.*\n)+", _find(part)[1][1], re.MULTILINE)
    header, _, *body = (line[1:-1].split("|") for line in table[0].splitlines())
    return [dict(zip(map(str.strip, header), map(str.strip, row), strict=True)) for row in body]
