"""Draws the headline comparisons from the figures on the page, so that the two cannot differ."""

from collections.abc import Iterator

from benchmarks import page
from benchmarks.environments import ROOT

CHART = ROOT / "docs/images/benchmarks.svg"
TITLE = "chatomon as a share of the best peer. Less is better."

# A title, the part, and a text that the part's rows must hold.
COMPARISONS = (
    ("Time that a realistic policy adds", "policy", ""),
    ("Wait for a masked stream's first text", "first-text", ""),
    ("Time that the gateway adds", "gateway", ""),
    ("Cold start", "footprint", ""),
    ("Masking personal data in LangChain", "turn", "PII"),
    ("Six checks that do nothing", "turn", "six checks"),
)
LEFT, BARS, TOP, ROW = 290, 360, 58, 32
"""In pixels: the width of the titles, that of the longest bar, and the rows' start and height."""

STYLE = """text { font: 14px system-ui, sans-serif; fill: #1f2430 }
.title { font-weight: 600; font-size: 15px } .note { fill: #5b6472; font-size: 12px }
line { stroke: #5b6472; stroke-dasharray: 3 3 }"""


def _ratios(part: str, text: str) -> Iterator[float]:
    for row in page.rows(part):
        cell = next(cell for heading, cell in row.items() if heading.startswith("Ratio"))
        if cell and text in " ".join(row.values()):
            yield float(cell.split()[0])


def _bar(y: int, length: float, colour: str) -> str:
    return f'<rect x="{LEFT}" y="{y + 5}" width="{length:.0f}" height="19" fill="{colour}"/>'


def draw() -> str:
    found = [(title, sorted(_ratios(part, text))) for title, part, text in COMPARISONS]
    scale = BARS / max(1, *(ratios[-1] for _, ratios in found))
    width, bottom, peer = LEFT + BARS + 110, TOP + ROW * len(found), LEFT + scale
    shapes = [
        f'<rect width="{width}" height="{bottom + 34}" rx="6" fill="#fff"/>',
        f'<text class="title" x="16" y="26">{TITLE}</text>',
        f'<line x1="{peer:.0f}" x2="{peer:.0f}" y1="{TOP - 4}" y2="{bottom}"/>',
        f'<text class="note" x="{peer:.0f}" y="{TOP - 9}" text-anchor="middle">the peer</text>',
        f'<text class="note" x="16" y="{bottom + 20}">'
        "The pale part of a bar runs from our cheapest interface to our dearest.</text>",
    ]
    for number, (title, ratios) in enumerate(found):
        least, most, y = ratios[0], ratios[-1], TOP + ROW * number
        label = " to ".join(dict.fromkeys(f"{ratio:.2f}" for ratio in (least, most)))
        shapes += [
            f'<text x="16" y="{y + 19}">{title}</text>',
            _bar(y, most * scale, "#a9c1f0"),
            _bar(y, least * scale, "#2f5fc4"),
            f'<text x="{LEFT + most * scale + 8:.0f}" y="{y + 19}">{label}</text>',
        ]
    size = f'viewBox="0 0 {width} {bottom + 34}" width="{width}"'
    body = "\n".join(shapes)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size}>\n<style>{STYLE}</style>\n{body}\n</svg>\n'
    )
