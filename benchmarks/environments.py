"""One Python environment for each peer, outside the checkout, and a quiet way to run in it."""

import os
import subprocess
import sys
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("CHATOMON_BENCHMARK_CACHE", Path.home() / ".cache/chatomon-benchmarks"))
MODELS = CACHE / "models"

WORKSPACE = "workspace"  # The environment that runs this command.
CORE = "chatomon-core"  # The core alone, as a user installs it.
DETECTORS = "detectors"  # The core, Presidio and LangChain, for pii.py.
AGENT_DOJO = "agent-dojo"  # The core and AgentDojo, for agent_dojo.py.
POLICY_PEERS = "policy-peers"  # The harness with the peers' detectors, and our model server.
LITELLM = "litellm"  # LiteLLM's proxy, for the gateway's part.
PEERS = {
    "openai-agents": "0.30.0",
    "openai-guardrails": "0.3.6",
    "pydantic-ai-harness": "0.81.0",
    "pydantic-ai-shields": "0.3.4",
    "langchain": "1.7.1",
    "guardrails-ai": "0.11.0",
    "nemoguardrails": "0.24.1",
}
PRESIDIO = "presidio-analyzer==2.2.366"
STACKONE = "stackone-defender[onnx]==0.9.4"
LITELLM_VERSION = "1.108.36"

QUIET = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_MODE": "PRODUCTION",
    "NEMO_GUARDRAILS_NO_USAGE_STATS": "1",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "OTEL_SDK_DISABLED": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "TLDEXTRACT_PUBLIC_SUFFIX_LIST_URLS": "",
}


def uv(*arguments: str | Path) -> None:
    subprocess.run(["uv", "--quiet", *arguments], check=True, cwd=CACHE)


def install(name: str, *requirements: str | Path) -> Path:
    """The interpreter of an environment with these requirements, made on first use.

    The core's is made anew in each run, from the checkout as it is.
    """
    folder = CACHE / f"{name}-{sys.implementation.cache_tag}"
    interpreter, done = folder / "bin/python", folder / "installed"
    wanted = " ".join(map(str, requirements))
    if name == CORE or not done.exists() or done.read_text() != wanted:
        print(f"Installing {name}", file=sys.stderr)
        CACHE.mkdir(parents=True, exist_ok=True)
        uv("venv", "--clear", "--python", sys.executable, folder)
        options = "--python", interpreter, "--compile-bytecode"
        uv("pip", "install", *options, *requirements)
        done.write_text(wanted)
    return interpreter


@cache
def python(name: str) -> Path:
    if name == WORKSPACE:
        return Path(sys.executable)
    core = ROOT / "packages" / CORE
    if name == CORE:
        return install(CORE, "--refresh-package", CORE, core)
    if name == DETECTORS:
        return install(DETECTORS, PRESIDIO, f"langchain=={PEERS['langchain']}", "--editable", core)
    if name == POLICY_PEERS:
        harness = f"pydantic-ai-harness=={PEERS['pydantic-ai-harness']}", "pydantic-ai-slim[openai]"
        server = "--editable", core, "--editable", ROOT / "packages/chatomon-conformance"
        return install(POLICY_PEERS, *harness, PRESIDIO, STACKONE, "tokenizers<1", *server)
    if name == AGENT_DOJO:
        return install(AGENT_DOJO, "agentdojo==0.1.35", "--editable", core)
    if name == LITELLM:
        return install(f"{name}-{LITELLM_VERSION}", f"litellm[proxy]=={LITELLM_VERSION}")
    return install(f"{name}-{PEERS[name]}", f"{name}=={PEERS[name]}")


def site_packages(name: str) -> Path:
    (folder,) = python(name).parent.parent.glob("lib/*/site-packages")
    return folder


def packages(name: str) -> dict[str, str]:
    """The version of everything in an environment."""
    found = distributions(path=[str(site_packages(name))])
    return {package.name.replace("_", "-"): package.version for package in found}


@cache
def isolation() -> tuple[str, ...]:
    """A prefix that gives a command a network of its own with only loopback, if the system can."""
    prefix = ("unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh")
    try:
        subprocess.run([*prefix, "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        return ()
    return prefix


def variables() -> dict[str, str]:
    """A clean environment: no key, proxy or home folder of the user's reaches a peer."""
    home = CACHE / "home"
    home.mkdir(parents=True, exist_ok=True)
    (home / ".guardrailsrc").write_text("enable_metrics=false\nuse_remote_inferencing=false\n")
    return QUIET | {"PATH": os.environ["PATH"], "HOME": str(home), "PYTHONUTF8": "1"}
