"""Errors as a client gets them: a status, and a body in OpenAI's shape."""

from collections.abc import Sequence
from typing import Any

Headers = Sequence[tuple[bytes, bytes]]


class HTTPError(Exception):
    """Ends a request. The message is sent to the client, and is never logged."""

    def __init__(
        self,
        status: int,
        code: str | int | None,
        message: str,
        *,
        kind: str | None = None,
        param: str | None = None,
        headers: Headers = (),
    ) -> None:
        super().__init__(message)
        self.status, self.code, self.headers = status, code, headers
        kind = kind or ("server_error" if status >= 500 else "invalid_request_error")
        self.body: dict[str, Any] = {
            "error": {"message": message, "type": kind, "param": param, "code": code}
        }


class UpstreamError(HTTPError):
    """The upstream answered with an error, or gave no usable answer."""


def too_large(limit: str) -> HTTPError:
    return HTTPError(413, "request_too_large", f"The request is over the limit of {limit}.")


def unreadable_reply(reason: str) -> UpstreamError:
    return UpstreamError(
        502, "upstream_invalid_response", f"The upstream's reply cannot be read: {reason}."
    )
