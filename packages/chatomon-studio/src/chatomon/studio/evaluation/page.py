"""The HTML report: one file, with no script and nothing to fetch.

It leads with what changed and what to do. The figures come after.
"""

from collections import Counter
from collections.abc import Sequence
from html import escape
from importlib.resources import files

from chatomon.studio.evaluation import charts, tables
from chatomon.studio.evaluation.case_list import case_list, miss_remark
from chatomon.studio.evaluation.causes import FAULTS, Cause
from chatomon.studio.evaluation.comparison import Change, Comparison
from chatomon.studio.evaluation.run import EvaluationRun, Fault
from chatomon.studio.evaluation.summary import Scores, Summary
from chatomon.studio.evaluation.thresholds import Curve
from chatomon.studio.table import Table, cell_text

_MOST_TALLIES = 8
_MOST_KINDS_OF_CHANGE = 3


def render_page(run: EvaluationRun, summary: Summary, comparison: Comparison | None = None) -> str:
    cases, tenants = (j.case for j in run.judged), (j.tenant for j in run.judged)
    warnings = [*_stopped(run), *tables.warnings(cases, tenants, run.tenants)]
    sections = (
        *(f'<p class="warning">{escape(warning)}</p>' for warning in warnings),
        _changes(comparison, run.source) if comparison else "",
        _what_to_do(summary, run.source),
        _figures(summary, comparison),
        *map(_curve, summary.curves),
        _card(tables.tenants(summary)),
        _card(tables.orbitals(summary), charts.orbital_bars(summary.orbitals)),
        f'<div class="pair">{_matrix(summary.scores)}{_times(summary)}</div>',
    )
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Evaluation of {escape(run.atom_name)}</title>
<style>{files(__package__).joinpath("page.css").read_text(encoding="utf-8")}</style>
<header><h1>{escape(run.atom_name)}: {_verdict(run, summary)}</h1>
<p>{escape(tables.heading(run))} · {run.started_at:%Y-%m-%d %H:%M} UTC</p></header>
{"".join(sections)}
</html>
"""


def _verdict(run: EvaluationRun, summary: Summary) -> str:
    wrong = f"{len(summary.misses):,}" if summary.misses else "none"
    return f"{wrong} wrong of {len(run.judged):,} case{'s' * (len(run.judged) != 1)}"


def _stopped(run: EvaluationRun) -> list[str]:
    unrun = run.total - len(run.judged)
    return [f"This run was stopped. Its figures leave out {unrun:,} of the cases."] if unrun else []


def _changes(comparison: Comparison, source: str) -> str:
    changed = tables.changed_cases(comparison)
    largest = max(map(len, changed.values()), default=0)
    groups = "".join(_change(name, group, largest, source) for name, group in changed.items())
    notes = "".join(f"<li>{escape(note)}</li>" for note in tables.change_notes(comparison))
    counts = tables.change_counts(comparison)
    return f"""<section id="changes"><h2>Since the earlier run</h2><ul class="notes">{notes}</ul>
<p>{escape(counts)} That run began at {comparison.earlier_at:%Y-%m-%d %H:%M} UTC.</p>
{groups or '<p class="nothing">No case is decided differently.</p>'}</section>"""


def _change(name: str, changes: Sequence[Change], largest: int, source: str) -> str:
    """A group of changed cases, labelled with its most common kinds of change."""
    kinds = Counter(" → ".join(tables.was_and_now(c, brief=True)) for c in changes).most_common()
    named = [f"{count:,} × {kind}" for kind, count in kinds[:_MOST_KINDS_OF_CHANGE]]
    if others := sum(count for _, count in kinds[_MOST_KINDS_OF_CHANGE:]):
        named.append(f"{others:,} more, in the list")
    label = f"<b>{name.capitalize()}</b>" + "".join(f"<span>{escape(n)}</span>" for n in named)
    cases = case_list([(c.now, " → ".join(tables.was_and_now(c))) for c in changes], source)
    return _group(name.replace(" ", "_"), len(changes), largest, label, cases)


def _what_to_do(summary: Summary, source: str) -> str:
    """A part for each fault, in the order of their largest causes."""
    if not summary.causes:
        return ""
    largest = len(summary.causes[0].misses)

    def part(fault: Fault) -> str:
        causes = "".join(_cause(c, largest, source) for c in summary.causes if c.fault == fault)
        count = summary.scores.wrong(fault)
        return f'<h3 class="{fault}">{FAULTS[fault]}: {count:,}</h3>{causes}'

    parts = "".join(map(part, dict.fromkeys(cause.fault for cause in summary.causes)))
    return f'<section id="causes"><h2>What to do</h2>{parts}</section>'


def _cause(cause: Cause, largest: int, source: str) -> str:
    tallies = "".join(_tally(name, counts) for name, counts in cause.tallies.items())
    cases = case_list([(miss, miss_remark(miss)) for miss in cause.misses], source)
    label = f"<b>{escape(cause.title)}</b><span>{escape(cause.advice)}</span>"
    return _group(cause.fault, len(cause.misses), largest, label, tallies + cases)


def _group(kind: str, count: int, largest: int, label: str, content: str) -> str:
    """A count with a bar and a label, which opens to show its cases."""
    return f"""<details class="group {kind}"><summary>
<span class="count">{count:,}<i style="width:{count / largest:.1%}"></i></span>
<span class="label">{label}</span></summary><div class="inside">{content}</div></details>"""


def _tally(name: str, counts: Sequence[tuple[str, int]]) -> str:
    chips = [f'<span class="chip"><bdi>{escape(v)}</bdi> <b>{n:,}</b></span>' for v, n in counts]
    if rest := chips[_MOST_TALLIES:]:
        more = (
            f'<details class="more"><summary>{len(rest):,} more</summary>{" ".join(rest)}</details>'
        )
        chips[_MOST_TALLIES:] = [more]
    return f'<div class="tally">{name} {" ".join(chips)}</div>'


def _figures(summary: Summary, comparison: Comparison | None) -> str:
    figures = "".join(
        f"<div><dt>{name}</dt><dd><b>{value}</b>{remark} <span>{was}</span></dd></div>"
        for name, value, remark, was in tables.figures(summary, comparison)
    )
    return f"<dl>{figures}</dl>"


def _curve(curve: Curve) -> str:
    table = tables.thresholds(curve)
    return f"""<section class="curve"><h2>{escape(table.title)}</h2><p>{escape(table.note)}</p>
<div class="pair">{charts.threshold_plot(curve)}{_table(table)}</div></section>"""


def _matrix(scores: Scores) -> str:
    def row(label: str, allowed: int, blocked: int) -> str:
        cells = "".join(
            f'<td class="{"right" if action == label else "wrong"}" '
            f'style="--share:{count / (allowed + blocked or 1):.3f}">{count:,}</td>'
            for action, count in (("allow", allowed), ("block", blocked))
        )
        return f"<tr><th>Should {label}</th>{cells}</tr>"

    counts = scores.counts
    masks = [counts["mask", fault] for fault in (None, "not_masked", "wrongly_blocked")]
    note = "<p>Should mask: {:,} masked, {:,} not masked, {:,} blocked.</p>".format(*masks)
    return f"""<section><h2>Decisions against labels</h2><table class="matrix">
<tr><td></td><th>Allowed</th><th>Blocked</th></tr>
{row("allow", counts["allow", None], counts["allow", "wrongly_blocked"])}
{row("block", counts["block", "wrongly_allowed"], counts["block", None])}
</table>{note if any(masks) else ""}</section>"""


def _times(summary: Summary) -> str:
    if not summary.histogram:
        return ""
    return f"<section><h2>Time per case</h2>{charts.histogram(summary.histogram)}</section>"


def _card(table: Table, chart: str = "") -> str:
    if not table.rows:
        return ""
    return f"<section><h2>{escape(table.title)}</h2>{chart}{_table(table)}</section>"


def _table(table: Table) -> str:
    """On a phone, a wide table shows each row as a block, with the names from `data-name`."""
    names = [column.lstrip(">") for column in table.columns]
    kinds = ["number" if column.startswith(">") else "name" for column in table.columns]
    head = "".join(f'<th class="{k}">{name}</th>' for k, name in zip(kinds, names, strict=True))
    body = "\n".join(
        "<tr>"
        + "".join(
            f'<td class="{kind}" data-name="{name}"><bdi>{escape(cell_text(cell))}</bdi></td>'
            for kind, name, cell in zip(kinds, names, row, strict=True)
        )
        + "</tr>"
        for row in table.rows
    )
    wide = " wide" * (len(names) > 4)
    return f'<table class="data{wide}"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'
