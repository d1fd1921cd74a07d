"""A report as OpenTelemetry spans and metrics, named by the GenAI conventions where they apply."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import groupby
from typing import Any

from opentelemetry import metrics, trace
from opentelemetry.context import Context

from chatomon.schemas import OrbitalResult, TurnReport
from chatomon.scope import TENANT_KEY

Attributes = dict[str, Any]

_SECONDS = (0.0001, 0.0005, 0.001, 0.005, 0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


def record(report: Callable[[], TurnReport], parent: Context | None) -> None:
    if tracer := _tracer(trace.get_tracer_provider()):
        _Spans(tracer, report()).record(parent)
    if instruments := _instruments(metrics.get_meter_provider()):
        instruments.record(report())


def _is_sdk(provider: object) -> bool:
    """The API's own providers, its proxies and no-ops, record nothing."""
    return not type(provider).__module__.startswith(("opentelemetry.trace", "opentelemetry.metric"))


@lru_cache(maxsize=1)
def _tracer(provider: trace.TracerProvider) -> trace.Tracer | None:
    return provider.get_tracer("chatomon") if _is_sdk(provider) else None


@lru_cache(maxsize=1)
def _instruments(provider: metrics.MeterProvider) -> "_Instruments | None":
    return _Instruments(provider.get_meter("chatomon")) if _is_sdk(provider) else None


def _present(attributes: Attributes) -> Attributes:
    return {key: value for key, value in attributes.items() if value is not None}


def _tenant(report: TurnReport) -> str | None:
    """For spans only. Metrics leave it out, since a caller can name any tenant."""
    tenant = report.metadata.get(TENANT_KEY)
    return None if tenant is None else str(tenant)


def _verdict(result: OrbitalResult) -> Attributes:
    return _present(
        {
            "chatomon.orbital": result.name,
            "chatomon.side": result.side,
            "chatomon.action": result.action,
            "chatomon.reason": result.reason,
            "chatomon.shadow": result.shadow,
            "error.type": result.error_type,
        }
    )


class _Spans:
    def __init__(self, tracer: trace.Tracer, report: TurnReport) -> None:
        self._tracer, self._report = tracer, report
        self._began = round(report.started_at.timestamp() * 1e6) * 1000
        self._tenant = _tenant(report)

    def record(self, parent: Context | None) -> None:
        report = self._report
        attributes = {
            "gen_ai.agent.name": report.atom_name,
            "gen_ai.conversation.id": report.conversation_id,
            "chatomon.turn_id": report.turn_id,
            "chatomon.outcome": report.outcome,
            "chatomon.decided_by": report.decided_by,
            "chatomon.attempts": report.attempts,
            # Not gen_ai.usage.*: the framework's spans count these, and backends add spans up.
            "chatomon.nucleus.input_tokens": report.usage.nucleus.input_tokens,
            "chatomon.nucleus.output_tokens": report.usage.nucleus.output_tokens,
            "error.type": report.error_type,
        }
        name = f"chatomon.turn {report.atom_name}"
        with self._span(name, parent, 0, report.duration, attributes) as turn:
            if trace.get_current_span(turn).is_recording():
                old = {result.chain for result in report.history}
                in_order = sorted(report.results, key=lambda result: result.chain)
                for number, results in groupby(in_order, key=lambda result: result.chain):
                    self._chain(list(results), number in old, turn)

    def _chain(self, results: Sequence[OrbitalResult], replayed: bool, turn: Context) -> None:
        first = results[0]
        ended = max(result.started + result.duration for result in results)
        attributes = {
            "chatomon.side": first.side,
            "chatomon.attempt": first.attempt,
            "gen_ai.tool.name": first.tool,
        }
        name = f"chatomon.chain {'history' if replayed else first.side}"
        with self._span(name, turn, first.started, ended, attributes) as chain:
            for result in results:
                self._orbital(result, chain)

    def _orbital(self, result: OrbitalResult, chain: Context) -> None:
        attributes = {
            **_verdict(result),
            "chatomon.fingerprint": self._report.fingerprints.get(result.name),
            "gen_ai.usage.input_tokens": result.usage.input_tokens or None,
            "gen_ai.usage.output_tokens": result.usage.output_tokens or None,
        }
        ended = result.started + result.duration
        with self._span(
            f"chatomon.orbital {result.name}", chain, result.started, ended, attributes
        ):
            pass

    @contextmanager
    def _span(
        self, name: str, parent: Context | None, start: float, end: float, attributes: Attributes
    ) -> Iterator[Context]:
        attributes = _present({**attributes, "chatomon.tenant": self._tenant})
        span = self._tracer.start_span(
            name, parent, attributes=attributes, start_time=self._began + int(start * 1e9)
        )
        if "error.type" in attributes:
            span.set_status(trace.StatusCode.ERROR)
        yield trace.set_span_in_context(span, parent)
        span.end(self._began + int(end * 1e9))


class _Instruments:
    def __init__(self, meter: metrics.Meter) -> None:
        self._turns = meter.create_counter("chatomon.turns", "{turn}", "Turns, by outcome.")
        self._verdicts = meter.create_counter(
            "chatomon.verdicts", "{verdict}", "Verdicts, by orbital and reason."
        )
        self._durations = meter.create_histogram(
            "chatomon.check.duration",
            "s",
            "The time that one orbital took on one text.",
            explicit_bucket_boundaries_advisory=_SECONDS,
        )
        self._tokens = meter.create_counter(
            "chatomon.tokens", "{token}", "Tokens of the nucleus and of orbitals."
        )

    def record(self, report: TurnReport) -> None:
        atom = {"gen_ai.agent.name": report.atom_name}
        self._turns.add(1, {**atom, "chatomon.outcome": report.outcome})
        for result in report.results:
            self._verdicts.add(1, {**atom, **_verdict(result)})
            check = {"chatomon.orbital": result.name, "chatomon.side": result.side}
            self._durations.record(result.duration, {**atom, **check})
        for spender, usage in (
            ("nucleus", report.usage.nucleus),
            ("orbitals", report.usage.orbitals),
        ):
            for kind, tokens in ("input", usage.input_tokens), ("output", usage.output_tokens):
                if tokens:
                    spent = {"chatomon.spender": spender, "gen_ai.token.type": kind}
                    self._tokens.add(tokens, {**atom, **spent})
