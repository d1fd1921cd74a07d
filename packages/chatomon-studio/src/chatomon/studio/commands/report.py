"""`chatomon report`. Its memory grows with orbitals, reasons and tenants, not with turns."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from chatomon import TurnReport
from chatomon.audit import TornLine, read_reports
from chatomon.audit.capture import is_unanswered
from chatomon.schemas import Outcome
from chatomon.scope import TENANT_KEY
from chatomon.studio.commands.terminal import print_error, say, show
from chatomon.studio.commands.turn_list import TurnFilter, list_turns
from chatomon.studio.table import Table
from chatomon.studio.timings import Timings, duration

_MOST_REASONS = 1000
"""Reasons are meant to be labels. Beyond this many, the rest are counted together."""
_TORN_LINES_NAMED = 10


def report_logs(
    paths: Sequence[Path], chosen: TurnFilter, *, most_turns: int, with_trail: bool, as_json: bool
) -> None:
    """Sum up the chosen turns, list them, or write their reports out again."""
    if as_json:
        for report in _read(paths, chosen):  # As bytes, since a log is UTF-8 on any terminal.
            sys.stdout.buffer.write(f"{report.to_json()}\n".encode())
    elif chosen.lists_turns or with_trail:
        list_turns(_read(paths, chosen), most_turns, with_trail)
    else:
        _summarise(paths, chosen)


def _summarise(paths: Sequence[Path], chosen: TurnFilter) -> None:
    totals = Totals()
    for report in _read(paths, chosen):
        totals.add(report)
    say(totals.heading(), "bold")
    for table in totals.tables():
        if table.rows:
            show(table, rest="To see them, narrow the turns with --atom, --since or --metadata.")


def _read(paths: Sequence[Path], chosen: TurnFilter) -> Iterator[TurnReport]:
    torn = 0

    def on_torn(line: TornLine) -> None:
        nonlocal torn
        if (torn := torn + 1) <= _TORN_LINES_NAMED:
            print_error(str(line))

    for path in paths:
        yield from filter(chosen, read_reports(path, on_torn))
    if torn > _TORN_LINES_NAMED:
        print_error(f"In all, {torn:,} unfinished reports were skipped.")


class _Setup(NamedTuple):
    atom: str
    tenant: str
    """Empty if the reports name none."""
    fingerprints: tuple[tuple[str, str], ...]


@dataclass
class _Period:
    first: datetime
    last: datetime
    turns: int = 0

    def add(self, moment: datetime) -> None:
        self.turns += 1
        if moment > self.last:
            self.last = moment
        elif moment < self.first:
            self.first = moment


class Totals:
    """Running totals over the reports of audit logs."""

    def __init__(self) -> None:
        self.outcomes: Counter[tuple[str, Outcome]] = Counter()
        self.verdicts: Counter[tuple[bool, str, str, str, str]] = Counter()
        self.checks: Counter[tuple[bool, str, str]] = Counter()
        self.turn_times = Timings()
        self.check_times: defaultdict[str, Timings] = defaultdict(Timings)
        self.tokens: Counter[tuple[str, str]] = Counter()
        self.setups: dict[_Setup, _Period] = {}

    def add(self, report: TurnReport) -> None:
        self.outcomes[report.atom_name, report.outcome] += 1
        self.turn_times.add(report.duration)
        for spender, usage in (
            ("nucleus", report.usage.nucleus),
            ("orbitals", report.usage.orbitals),
        ):
            self.tokens[spender, "in"] += usage.input_tokens
            self.tokens[spender, "out"] += usage.output_tokens
        tenant, moment = str(report.metadata.get(TENANT_KEY, "")), report.started_at
        setup = _Setup(report.atom_name, tenant, tuple(report.fingerprints.items()))
        self.setups.setdefault(setup, _Period(moment, moment)).add(moment)
        for result in report.history:  # Old messages were counted when they were new.
            self.check_times[result.name].add(result.duration)
        for result in report.input + report.output + report.tool_calls + report.tool_results:
            self.check_times[result.name].add(result.duration)
            check = result.shadow, result.name, result.side
            self.checks[check] += 1
            if result.action != "allow" or result.reason:
                reason = ": ".join(filter(None, (result.reason, result.error_type)))
                key = *check, result.action, reason
                if len(self.verdicts) >= _MOST_REASONS and key not in self.verdicts:
                    key = *check, result.action, "(other)"
                self.verdicts[key] += 1

    def heading(self) -> str:
        if not (periods := self.setups.values()):
            return "No turns."
        first, last = min(p.first for p in periods), max(p.last for p in periods)
        turns = self.outcomes.total()
        return f"{turns:,} turn{'s' * (turns != 1)}, from {_time(first)} to {_time(last)}"

    def tables(self) -> Iterator[Table]:
        turns = Counter[str]()
        for (atom, _), count in self.outcomes.items():
            turns[atom] += count
        unanswered = sum(n for (_, outcome), n in self.outcomes.items() if is_unanswered(outcome))
        yield Table(
            "Outcomes",
            ("Atom", "Outcome", ">Turns", ">Share"),
            [(*key, n, f"{n / turns[key[0]]:.1%}") for key, n in self.outcomes.most_common()],
            f"Not answered: {unanswered:,}. --unanswered lists them." if unanswered else "",
        )
        yield self._verdicts("Reasons", shadow=False)
        yield self._verdicts("What shadow orbitals would have done", shadow=True)
        timed = [("Whole turn", self.turn_times)] if turns else []
        yield Table(
            "Time",
            ("Of", ">Median", ">95%", ">99%"),
            [
                (name, *(duration(timings.quantile(share)) for share in (0.5, 0.95, 0.99)))
                for name, timings in (*timed, *self.check_times.items())
            ],
        )
        spenders = ("nucleus", "orbitals") if turns else ()
        yield Table(
            "Tokens",
            ("Spent by", ">Input", ">Output"),
            [(who, self.tokens[who, "in"], self.tokens[who, "out"]) for who in spenders],
        )
        yield self._changes()

    def _verdicts(self, title: str, shadow: bool) -> Table:
        rows: list[tuple[str | int, ...]] = [
            (*key[1:], count, f"{count / self.checks[key[:3]]:.1%}")
            for key, count in self.verdicts.most_common()
            if key[0] == shadow
        ]
        if shadow:  # That a shadow never objected is a finding too.
            quiet = self.checks.keys() - {key[:3] for key in self.verdicts}
            rows += [(*k[1:], "allow", "", self.checks[k], "100.0%") for k in sorted(quiet) if k[0]]
        return Table(
            title, ("Orbital", "Side", "Action", "Reason", ">Times", ">Of its checks"), rows
        )

    def _changes(self) -> Table:
        """Each setup once, from its first turn, so that a rolling deployment is one change.

        Tenants may differ, so each is compared only with its own past.
        """
        latest: dict[tuple[str, str], dict[str, str]] = {}
        changes: defaultdict[tuple[str, str], list[_Setup]] = defaultdict(list)
        for setup in sorted(self.setups, key=lambda setup: self.setups[setup].first):
            whose, now = (setup.atom, setup.tenant), dict(setup.fingerprints)
            before, latest[whose] = latest.get(whose, now), now
            for name in before | now:
                if (old := before.get(name, "none")) != (new := now.get(name, "none")):
                    changes[setup.atom, f"{name}: {old[:8]} → {new[:8]}"].append(setup)
        has_tenants = any(tenant for _, tenant in latest)
        rows: list[tuple[str | int, ...]] = []
        for (atom, change), setups in changes.items():
            tenants = ", ".join(sorted({setup.tenant for setup in setups if setup.tenant}))
            periods = [self.setups[setup] for setup in setups]
            turns = sum(period.turns for period in periods)
            rows.append((_time(periods[0].first), atom, change, *[tenants] * has_tenants, turns))
        columns = ("From", "Atom", "Change", *["Tenants"] * has_tenants, ">Turns")
        return Table("Changes of fingerprint", columns, rows)


def _time(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S %Z}"
