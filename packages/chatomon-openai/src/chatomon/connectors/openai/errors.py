"""Takes unchecked text out of the errors that the client raises for a provider.

A provider may put what the model wrote into an error, as Groq does in `failed_generation`. And the
request for a rewrite holds the rejected draft, which the provider may quote.
"""

import json

import httpx2
from openai import APIError, APIStatusError

from chatomon.connectors.openai.protocol.fields import only

BODY_HEADERS = b"content-type", b"content-length", b"content-encoding", b"transfer-encoding"
_LABELS = ("type", "param", "code")
_SAFE_FIELDS = (*_LABELS, "message", "detail")
_REWRITE_REFUSED = "The provider refused the request for a rewritten reply."


def remove_drafts(error: APIError, is_rewrite: bool) -> None:
    """Leave the error only its usual fields. It is changed in place, so that its class stays."""
    given = body = error.body
    if isinstance(given, dict):
        body = only(given, _SAFE_FIELDS)
    error.request = request = httpx2.Request(error.request.method, error.request.url)
    if isinstance(error, APIStatusError):
        status = error.status_code
        if is_rewrite and status in (400, 422):
            labels = only(given, _LABELS) if isinstance(given, dict) else {}
            body = {"message": _REWRITE_REFUSED, **labels}
        headers = [
            pair for pair in error.response.headers.raw if pair[0].lower() not in BODY_HEADERS
        ]
        headers.append((b"content-type", b"application/json"))
        text = json.dumps({"error": body})
        error.response = httpx2.Response(status, headers=headers, text=text, request=request)
        if isinstance(body, dict) and body != given:
            error.message = f"Error code: {status} - {body.get('message') or body}"
            error.args = (error.message,)
    error.body = body
    # The errors of httpx have the provider's own request and response.
    error.__context__ = None
    if isinstance(cause := error.__cause__, httpx2.RequestError):
        cause.request = request
