"""A report as lines for a person to read."""

from chatomon.schemas import ModelCall, OrbitalResult, TurnReport, Verdict

_SHOWN_CHARS = 200


def trail(report: TurnReport) -> str:
    """The turn's checks and model calls in order, with whatever content the report holds."""
    steps: list[OrbitalResult | ModelCall] = [*report.results, *report.model_calls]
    old = {result.chain for result in report.history}
    rows = [
        _model_call(step) if isinstance(step, ModelCall) else _result(step, step.chain in old)
        for step in sorted(steps, key=lambda step: step.started)
    ]
    widths = [max((len(row[column]) for row in rows), default=0) for column in range(3)]
    lines = ["  ".join(("", *map(str.ljust, row, widths), row[3])).rstrip() for row in rows]
    cause = report.decided_by or report.error_type
    heading = f"{report.atom_name}: {report.outcome}" + (f" ({cause})" if cause else "")
    if report.reply is not None:
        lines.append(f"  reply: {_quoted(report.reply)}")
    return "\n".join((heading, *lines))


def matched_words(result: OrbitalResult | Verdict) -> tuple[str, ...]:
    """The entries of a word list that matched. A report has them only if it holds content."""
    words = result.annotations.get("words") if result.annotations else None
    return tuple(map(str, words)) if isinstance(words, list | tuple) else ()


def _result(result: OrbitalResult, replayed: bool) -> tuple[str, str, str, str]:
    action = f"would {result.action}" if result.shadow else result.action
    texts = {"to": result.text, "guidance": result.guidance, "error": result.error}
    notes = [result.reason, result.error_type, result.tool and f"on {result.tool}"]
    notes += [f"matched {_quoted(word)}" for word in matched_words(result)]
    notes += [f"{label} {_quoted(text)}" for label, text in texts.items() if text]
    side = "history" if replayed else result.side
    return side, result.name, action, ", ".join(filter(None, notes))


def _model_call(call: ModelCall) -> tuple[str, str, str, str]:
    notes = [_quoted(text) for text in (call.text, call.output) if text]
    notes += [f"calls {tool.name} {_quoted(dict(tool.arguments))}" for tool in call.calls or ()]
    notes += ["cut off"] * call.truncated
    return "model", f"attempt {call.attempt}", "", ", ".join(notes)


def _quoted(value: object) -> str:
    shown = repr(value)  # Which also keeps control characters away from the terminal.
    return shown if len(shown) <= _SHOWN_CHARS else f"{shown[:_SHOWN_CHARS]}…"
