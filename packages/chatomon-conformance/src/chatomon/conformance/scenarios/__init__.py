"""The scenarios, a module for each topic. None of them knows a framework."""

from importlib import import_module

import pytest

from chatomon.conformance.scenario import SCENARIOS

__all__ = ["SCENARIOS"]

_TOPICS = (
    "input",
    "messages",
    "history",
    "output",
    "tool_calls",
    "tool_results",
    "tool_errors",
    "caller_results",
    "approvals",
    "middleware",
    "typed",
    "streaming",
    "errors",
    "interruptions",
    "reports",
    "outcome",
    "context",
    "telemetry",
    "groups",
    "judges",
    "limits",
    "concurrency",
    "personal_data",
    "vault",
    "odd_text",
    "unchanged",
    "steering",
    "stop_reasons",
    "provider_storage",
    "side_data",
    "hosted_tools",
    "mcp",
)

for _topic in _TOPICS:
    pytest.register_assert_rewrite(f"{__name__}.{_topic}")
    import_module(f"{__name__}.{_topic}")
