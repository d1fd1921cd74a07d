"""Importing this installs the OpenTelemetry SDK, with an exporter that only counts."""

import os
from collections.abc import Sequence

from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExporter, SpanExportResult


class Counter(SpanExporter):
    checks = 0

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        self.checks += sum(span.name.startswith("chatomon.orbital") for span in spans)
        return SpanExportResult.SUCCESS


os.environ.pop("OTEL_SDK_DISABLED", None)
_counter, _tracing = Counter(), TracerProvider()
_tracing.add_span_processor(SimpleSpanProcessor(_counter))
trace.set_tracer_provider(_tracing)
metrics.set_meter_provider(MeterProvider([InMemoryMetricReader()]))


def exported() -> int:
    return _counter.checks
