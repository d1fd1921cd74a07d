"""`chatomon serve`. The gateway itself is in the package chatomon-openai."""

from functools import partial
from typing import Any

from chatomon.errors import ChatomonError
from chatomon.studio.target import load_keywords


def run_gateway(*, upstream: str, app: str | None, **options: Any) -> None:
    """Serve until a signal comes. The options are the fields of the gateway's `Settings`."""
    try:
        from chatomon.connectors.openai.gateway.server import serve
        from chatomon.connectors.openai.gateway.settings import Settings, upstream_key_for
    except ModuleNotFoundError as error:
        raise ChatomonError(
            f"Install chatomon-openai[gateway] to run the gateway. {error.name} is missing."
        ) from None
    settings = Settings(
        upstream=upstream,
        upstream_key=upstream_key_for(upstream),
        app=partial(load_keywords, app) if app else None,
        **options,
    )
    serve(settings, lambda url: print(f"The gateway is at {url}\nCtrl-C stops it.", flush=True))
