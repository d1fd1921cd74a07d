"""What becomes of a turn's report: log lines, spans, metrics, files and a readable trail."""

from chatomon.audit.jsonl import JsonLinesSink, TornLine, UnreadableLog, read_reports
from chatomon.audit.trail import trail

__all__ = ["JsonLinesSink", "TornLine", "UnreadableLog", "read_reports", "trail"]
