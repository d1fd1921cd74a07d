"""Which of the client's requests are guarded, which pass unchanged, and which are refused.

The list names what is known to pass, so an endpoint of a later release is refused until it is read.
"""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NoReturn, TypeVar

from chatomon import ChatomonConfigError
from chatomon.connectors.openai._compat import Options

Resource = TypeVar("Resource")

WITH_WEBSOCKETS = ("beta", "live", "realtime", "responses")
"""The client's resources that can open a WebSocket, which does not go through `request`."""

_WRITES_NO_REPLY = re.compile(
    r"""
    (?: audio | containers | content_provenance_checks | embeddings | files | fine_tuning/jobs
      | fine_tuning/checkpoints | images | models | moderations | organization | projects | safety
      | skills | uploads | vaults | vector_stores | videos | webhook_endpoints
    ) (?:/.*)?
    | chat/completions/[^/]+             # The metadata of a stored completion.
    | (?:assistants|evals)(?:/[^/]+)?    # Their definitions, and not their runs.
    | responses/input_tokens
    | fine_tuning/alpha/graders/validate
    | .+/(?:cancel|hangup|reject|pause)
    """,
    re.VERBOSE,
)
_ADVICE = "Use chat.completions, or use the client that you gave to the connector, unguarded."


def is_guarded(options: Options) -> bool:
    """True for a chat completion, and False for a request that makes a model write no text.

    Raises:
        ChatomonConfigError: for any other request.
    """
    if options.method.lower() in ("get", "delete"):
        return False
    path = options.url.partition("?")[0].strip("/")
    if path == "chat/completions":
        return True
    if path == "batches" and isinstance(options.json_data, Mapping):
        body = {**options.json_data, **(options.extra_json or {})}
        path = str(body.get("endpoint")).removeprefix("/v1/")
        if not _WRITES_NO_REPLY.fullmatch(path):
            raise ChatomonConfigError(
                f"A batch for /{path} cannot be guarded: the provider answers it later, where no "
                f"check runs. {_ADVICE}"
            )
    if not _WRITES_NO_REPLY.fullmatch(path) or ".." in path.split("/"):
        raise ChatomonConfigError(
            f"/{path} cannot be guarded: a model could read and write text there, and the checks "
            f"run only on /chat/completions. {_ADVICE}"
        )
    return False


def without_websockets(resource: Resource) -> Resource:
    """Refuse `connect` on a guarded client's own resource, and on the resources below it."""
    if hasattr(resource, "connect"):
        resource.connect = _refuse_websocket
    for name, member in vars(type(resource)).items():
        if isinstance(member, cached_property) and not name.startswith("with_"):
            without_websockets(getattr(resource, name))
    return resource


def _refuse_websocket(*args: Any, **kwargs: Any) -> NoReturn:
    raise ChatomonConfigError(
        "A WebSocket connection cannot be guarded: the provider keeps its conversation, and sends "
        f"each reply before any check. {_ADVICE}"
    )
