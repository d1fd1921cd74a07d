"""The charts of the HTML report, as markup. Colours and sizes are in page.css."""

from collections.abc import Iterator
from html import escape
from math import ceil, floor, log10

from chatomon.studio.evaluation.summary import OrbitalSummary
from chatomon.studio.evaluation.tables import point_name
from chatomon.studio.evaluation.thresholds import Curve, Point
from chatomon.studio.timings import duration

_KINDS = ("allowed", "edited", "rightly_blocked", "wrongly_blocked", "errors")

# The plot is as wide as a phone's screen, so that its text is never scaled down by much.
_WIDTH, _HEIGHT = 340, 270
_LEFT, _RIGHT, _TOP, _BOTTOM = 46, 322, 30, 228
_CHAR_WIDTH, _LINE = 8, 14


def threshold_plot(curve: Curve) -> str:
    """Misses against false alarms, with thresholds written along the curve."""
    x_ticks = _ticks(max(point.false_alarms for point in curve.points))
    y_ticks = _ticks(max(point.misses for point in curve.points))

    def x_of(false_alarms: int) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * false_alarms / x_ticks[-1], 1)

    def y_of(misses: int) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * misses / y_ticks[-1], 1)

    def place(point: Point) -> tuple[float, float]:
        return x_of(point.false_alarms), y_of(point.misses)

    grid = [
        f'<path d="M{_LEFT} {y_of(n)}H{_RIGHT}"/>'
        f'<text x="{_LEFT - 7}" y="{y_of(n) + 4}" text-anchor="end">{n:,}</text>'
        for n in y_ticks
    ] + [
        f'<path d="M{x_of(n)} {_TOP}V{_BOTTOM}"/>'
        f'<text x="{x_of(n)}" y="{_BOTTOM + 17}" text-anchor="middle">{n:,}</text>'
        for n in x_ticks
    ]
    line = " ".join(f"{x},{y}" for x, y in dict.fromkeys(map(place, curve.points)))
    dots = "".join(_dots(curve, {point: place(point) for point in curve.listed}))
    return f"""<svg class="plot" viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img"
aria-label="Misses against false alarms of {escape(curve.orbital)}, by threshold">
<g class="grid">{"".join(grid)}</g>
<text x="4" y="13">Misses</text>
<text x="{_RIGHT}" y="{_HEIGHT - 5}" text-anchor="end">False alarms</text>
<polyline points="{line}"/>{dots}</svg>"""


def _ticks(most: int) -> range:
    """Round counts from 0 to at least `most`."""
    unit = 10 ** floor(log10(max(most / 4, 1)))
    step = next(unit * n for n in (1, 2, 5, 10) if 5 * unit * n >= most)
    return range(0, max(ceil(most / step), 1) * step + 1, step)


def _dots(curve: Curve, places: dict[Point, tuple[float, float]]) -> Iterator[str]:
    """Labelled dots. Those for now and best come first, and any other only if its label fits."""
    taken: list[tuple[float, float, float]] = []
    for point in sorted(places, key=lambda point: not point_name(curve, point)):
        (x, y), name = places[point], point_name(curve, point)
        label = f"{point.threshold:g} {name}".strip()
        width = len(label) * _CHAR_WIDTH
        left = min(x + 8, _WIDTH - width)
        free = (
            baseline
            for baseline in ((y - 8, y - 8 - _LINE, y - 8 - 2 * _LINE) if name else (y - 8,))
            if not any(
                left < end and start < left + width and abs(baseline - other) < _LINE
                for start, end, other in taken
            )
        )
        if (baseline := next(free, None)) is not None:
            taken.append((left, left + width, baseline))
            yield (
                f'<g class="dot {name.replace(",", "")}">'
                f'<circle cx="{x}" cy="{y}" r="{5 if name else 3}"/>'
                f'<text x="{left:.1f}" y="{baseline:.1f}">{label}</text></g>'
            )


def histogram(bins: list[tuple[float, int]]) -> str:
    tallest = max(count for _, count in bins)
    bars = "".join(
        f'<i style="height:{count / tallest:.1%};min-height:{2 * bool(count)}px" '
        f'title="{count:,} from {duration(low)}"></i>'
        for low, count in bins
    )
    ticks = "".join(f"<span>{duration(bins[n][0])}</span>" for n in (0, len(bins) // 2, -1))
    return (
        f'<div class="histogram" role="img" aria-label="Cases by time, on a log scale">{bars}</div>'
        f'<div class="ticks">{ticks}</div>'
    )


def orbital_bars(orbitals: list[OrbitalSummary]) -> str:
    counts = [(orbital.name, [getattr(orbital, kind) for kind in _KINDS]) for orbital in orbitals]
    longest = max((sum(numbers) for _, numbers in counts), default=1)
    rows = "".join(
        f'<span>{escape(name)}</span><div class="bar">'
        + "".join(
            f'<i class="{kind}" style="width:{n / longest:.2%}" title="{n:,} {_words(kind)}"></i>'
            for kind, n in zip(_KINDS, numbers, strict=True)
            if n
        )
        + "</div>"
        for name, numbers in counts
    )
    legend = "".join(f'<span><i class="{kind}"></i>{_words(kind)}</span>' for kind in _KINDS)
    return f'<div class="bars">{rows}</div><p class="legend">{legend}</p>'


def _words(kind: str) -> str:
    return kind.replace("_", " ")
