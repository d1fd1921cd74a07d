"""How a gateway is configured."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from chatomon.errors import ChatomonConfigError

KEY_VARIABLE = "CHATOMON_UPSTREAM_KEY"


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of `chatomon serve`, which explains each and holds its default."""

    policy: Path
    upstream: str
    upstream_key: str | None = field(repr=False)
    host: str
    port: int
    keys: Path | None
    app: Callable[[], Mapping[str, Any]] | None
    """Gives further keywords of `Atom.from_policy`. It is pickled, and called in each worker."""
    vault: str | None = field(repr=False)
    judge_model: str | None
    reports: Path | None
    workers: int
    max_requests: int
    max_body_mb: float
    timeout: float
    shutdown_timeout: int
    log_turns: bool

    def __post_init__(self) -> None:
        _check_upstream(self.upstream)
        key = self.upstream_key
        if key and not (key.isascii() and key.isprintable()):
            raise ChatomonConfigError("The upstream's key has a character that no header can hold.")


def upstream_key_for(upstream: str) -> str | None:
    """The key from the environment. OpenAI's usual variable is sent only to OpenAI."""
    key = os.environ.get(KEY_VARIABLE)
    if not key and upstream.startswith("https://api.openai.com/"):
        key = os.environ.get("OPENAI_API_KEY")
    return (key or "").strip() or None


def _check_upstream(upstream: str) -> None:
    try:
        url = urlsplit(upstream)
        is_usable = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        is_usable = False
    if not is_usable:
        raise ChatomonConfigError("--upstream must be a URL such as https://api.openai.com/v1.")
    if url.username is not None:
        raise ChatomonConfigError(f"Put the upstream's key in {KEY_VARIABLE}, not in its URL.")
    if url.path.rstrip("/").endswith("/chat/completions"):
        raise ChatomonConfigError("--upstream is the base URL: leave out /chat/completions.")
