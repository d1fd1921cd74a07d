"""Every use of the openai library's private members."""

from typing import Any

import httpx2
from openai._constants import OVERRIDE_CAST_TO_HEADER, RAW_RESPONSE_HEADER
from openai._models import FinalRequestOptions as Options

__all__ = ["Options", "result_of", "take_result_headers"]


def take_result_headers(headers: dict[str, Any]) -> dict[str, str]:
    """Remove the headers with which `with_raw_response` and `with_streaming_response` work.

    Returns:
        The one that the library looks for on the request of a response.
    """
    headers.pop(OVERRIDE_CAST_TO_HEADER, None)
    kind = headers.pop(RAW_RESPONSE_HEADER, None)
    return {RAW_RESPONSE_HEADER: kind} if kind else {}


def result_of(
    client: Any, response: httpx2.Response, cast_to: Any, options: Options, **streaming: Any
) -> Any:
    """What the client's `request` makes of a response. For an async client, await this."""
    cast_to = client._maybe_override_cast_to(cast_to, options)
    return client._process_response(
        cast_to=cast_to, options=options, response=response, **streaming
    )
