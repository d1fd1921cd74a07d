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
    given = error.body
    body = _usual_fields(given)
    error.request = request = httpx2.Request(error.request.method, error.request.url)
    if isinstance(error, APIStatusError):
        status = error.status_code
        if is_rewrite and status in (400, 422):
            labels = only(given, _LABELS) if isinstance(given, dict) else {}
            body = {"message": _REWRITE_REFUSED, **labels}
        if body != given or _has_fields_beside_error(error.response, given):
            said = body.get("message") if isinstance(body, dict) else None
            error.message = f"Error code: {status} - {said or body}"
            error.args = (error.message,)
        headers = [
            pair for pair in error.response.headers.raw if pair[0].lower() not in BODY_HEADERS
        ]
        headers.append((b"content-type", b"application/json"))
        text = json.dumps({"error": body})
        error.response = httpx2.Response(status, headers=headers, text=text, request=request)
    error.body = body
    # The errors of httpx have the provider's own request and response.
    error.__context__ = None
    if isinstance(cause := error.__cause__, httpx2.RequestError):
        cause.request = request


def _usual_fields(body: object) -> object:
    match body:
        case dict():
            return only(body, _SAFE_FIELDS)
        case [{"error": wrapped}, *_]:  # The client unwraps an error only outside an array.
            return [{"error": _usual_fields(wrapped)}]
        case list():
            return [_usual_fields(each) for each in body]
    return body


def _has_fields_beside_error(response: httpx2.Response, body: object) -> bool:
    """They are not in the error's body, but older clients quote them in its message."""
    try:
        return response.json() not in (body, {"error": body})
    except (ValueError, httpx2.ResponseNotRead):
        return False
