"""`chatomon report`: which turns to read, and the list of those that were not answered."""

import heapq
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import get_args

from chatomon import TurnReport, _payload
from chatomon.audit.capture import is_unanswered
from chatomon.audit.trail import matched_words, trail
from chatomon.errors import ChatomonError
from chatomon.schemas import OrbitalResult, Outcome
from chatomon.studio.commands.terminal import say

_UNITS = {"m": timedelta(minutes=1), "h": timedelta(hours=1), "d": timedelta(days=1)}
_MOST_CHARS = 300


@dataclass(frozen=True, kw_only=True)
class TurnFilter:
    """A turn must meet every condition that is set, by having any one of the condition's values."""

    unanswered: bool = False
    outcomes: Sequence[str] = ()
    orbitals: Sequence[str] = ()
    reasons: Sequence[str] = ()
    ids: Sequence[str] = ()
    """Of a conversation, or of a turn."""
    atoms: Sequence[str] = ()
    metadata: Sequence[str] = ()
    """Each as `key=value`."""
    since: datetime | None = None
    until: datetime | None = None
    _wanted: dict[str, set[str]] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        for outcome in set(self.outcomes).difference(get_args(Outcome)):
            choices = ", ".join(get_args(Outcome))
            raise ChatomonError(f"--outcome must be one of {choices}, not {outcome!r}.")
        for key, equals, value in (pair.partition("=") for pair in self.metadata):
            if not equals:
                raise ChatomonError(
                    f"--metadata takes KEY=VALUE, such as tenant=acme, not {key!r}."
                )
            self._wanted.setdefault(key, set()).add(value)

    @property
    def lists_turns(self) -> bool:
        """Whether single turns are asked for. The other conditions only narrow the totals."""
        return bool(self.unanswered or self.outcomes or self.orbitals or self.reasons or self.ids)

    def __call__(self, report: TurnReport) -> bool:
        return (
            (not self.unanswered or is_unanswered(report.outcome))
            and (not self.outcomes or report.outcome in self.outcomes)
            and (not self.orbitals or report.decided_by in self.orbitals)
            and (not self.atoms or report.atom_name in self.atoms)
            and (not self.ids or report.conversation_id in self.ids or report.turn_id in self.ids)
            and (not self.since or report.started_at >= self.since)
            and (not self.until or report.started_at < self.until)
            and (not self.reasons or any(reason in self.reasons for reason in _reasons(report)))
            and all(
                key in report.metadata and _payload.to_text(report.metadata[key]) in values
                for key, values in self._wanted.items()
            )
        )


def moment(option: str, text: str | None) -> datetime | None:
    """A time in ISO 8601, in UTC unless it says otherwise, or an age such as `2h`."""
    if text is None:
        return None
    try:
        if text[-1:] in _UNITS:
            return datetime.now(UTC) - float(text[:-1]) * _UNITS[text[-1]]
        given = datetime.fromisoformat(text)
    except (ValueError, OverflowError):
        raise ChatomonError(
            f"{option} takes a time such as 2027-01-31 or 2027-01-31T14:00, or an age such as "
            f"30m, 2h or 7d, not {text!r}."
        ) from None
    return given if given.tzinfo else given.replace(tzinfo=UTC)


def list_turns(reports: Iterable[TurnReport], most: int, with_trail: bool) -> None:
    """Print the latest turns, oldest first. Only those are held in memory."""
    latest: list[tuple[datetime, int, TurnReport]] = []
    total = 0
    for total, report in enumerate(reports, 1):
        push = heapq.heappush if len(latest) < most else heapq.heappushpop
        push(latest, (report.started_at, total, report))
    shown = [report for *_, report in sorted(latest)]
    for report in shown:
        _print_turn(report, with_trail)
    if total > most:
        say(f"These are the latest {most:,} of {total:,} turns. --show {total} lists all.", "bold")
    else:
        say(f"{total:,} turn{'s' * (total != 1)}." if total else "No turn matches.", "bold")
    if shown and not any(report.message or _text(report) for report in shown):
        say(
            'These reports hold no text. Give the atom capture_content="full" and '
            'capture_turns="unanswered" to keep the text of turns that are not answered.',
            "dim",
        )


def _print_turn(report: TurnReport, with_trail: bool) -> None:
    by = f" by {report.decided_by}" if report.decided_by else ""
    why = f" ({', '.join(reasons)})" if (reasons := _reasons(report)) else ""
    say(f"{report.started_at:%Y-%m-%d %H:%M:%S %Z}  {report.outcome}{by}{why}", "bold")
    facts = [("atom", report.atom_name), ("turn", report.turn_id)]
    facts += [("conversation", report.conversation_id)] if report.conversation_id else []
    facts += [(key, _payload.to_text(value)) for key, value in report.metadata.items()]
    say("".join(f"  {key}={value}" for key, value in facts).replace("\n", " "), "dim")
    if (result := _deciding(report)) and result.message is not None:
        matched = "".join(f", matched {word!r}" for word in matched_words(result))
        say(f"  {result.side}{matched}: {_quoted(result.message)}")
    if report.message is not None and not (result and result.side == "input"):
        say(f"  user: {_quoted(report.message)}")
    if with_trail:
        say(trail(report).partition("\n")[2])
    say("")


def _quoted(text: str) -> str:
    if len(text) <= _MOST_CHARS:
        return repr(text)
    return f"{text[:_MOST_CHARS]!r}… (--json has all {len(text):,} characters)"


def _deciding(report: TurnReport) -> OrbitalResult | None:
    """The last verdict with which the orbital behind the outcome stopped a text."""
    stops = (r for r in reversed(report.results) if r.action in ("block", "respond"))
    return next((r for r in stops if r.name == report.decided_by and not r.shadow), None)


def _text(report: TurnReport) -> str | None:
    return result.message if (result := _deciding(report)) else None


def _reasons(report: TurnReport) -> list[str]:
    """The deciding verdict's reason, and the type of any exception behind the outcome."""
    result = _deciding(report)
    found = (result.reason, result.error_type) if result else ()
    return [reason for reason in (*found, report.error_type) if reason]
