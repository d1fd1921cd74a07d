"""OpenTelemetry around the spans that the core makes. Without an SDK, it is not even imported."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager


def _has_sdk() -> bool:
    return "opentelemetry.context" in sys.modules  # Any SDK imports it.


@contextmanager
def continued_trace(headers: Mapping[str, str]) -> Iterator[None]:
    """Put the spans of the block under the span that the client names in its headers."""
    if not _has_sdk():
        yield
        return
    from opentelemetry import context, propagate

    token = context.attach(propagate.extract(headers))
    try:
        yield
    finally:
        context.detach(token)


def flush() -> None:
    """Export what the SDK still holds. A worker that a signal stops runs no exit handlers."""
    if _has_sdk():
        from opentelemetry import metrics, trace

        for provider in trace.get_tracer_provider(), metrics.get_meter_provider():
            if force_flush := getattr(provider, "force_flush", None):
                force_flush()
