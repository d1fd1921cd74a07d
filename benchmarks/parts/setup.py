"""What was measured, and on what."""

import os
import platform
import re
from datetime import date
from importlib.metadata import version
from pathlib import Path

from benchmarks import environments
from benchmarks.environments import CORE, LITELLM_VERSION, PEERS, PRESIDIO
from benchmarks.figures import table
from benchmarks.lab import Lab

OURS = CORE, "pydantic-ai-slim", "langchain", "langgraph", "agent-framework-core", "google-adk"
BENEATH = "pydantic-ai-slim", "openai-agents", "langgraph"


def machine() -> str:
    described = Path("/proc/cpuinfo")
    name = described.exists() and re.search(r"model name\s*: (.*)", described.read_text())
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return f"{name[1] if name else platform.machine()}, {os.cpu_count()} cores, {memory:.0f} GiB"


def caption(lab: Lab) -> str:
    quick = " A quick run, with few samples." if lab.quick else ""
    return f"*{date.today()}; {machine()}; load average {os.getloadavg()[0]:.1f}.{quick}*"


def setup(lab: Lab) -> str:
    rows = [["chatomon", ", ".join(f"{package} {version(package)}" for package in OURS)]]
    for peer in PEERS:
        found = environments.packages(peer)
        shown = dict.fromkeys(package for package in (peer, *BENEATH) if package in found)
        rows.append([peer, ", ".join(f"{package} {found[package]}" for package in shown)])
    rows += [
        ["Presidio", PRESIDIO.replace("==", " ")],
        ["LiteLLM's proxy", f"litellm {LITELLM_VERSION}"],
        ["Python", f"{platform.python_version()} on {platform.system()}"],
        ["Peers' network", "loopback only" if environments.isolation() else "not isolated"],
    ]
    return table(("Product", "Versions"), rows)
