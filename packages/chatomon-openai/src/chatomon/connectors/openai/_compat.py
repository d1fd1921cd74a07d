"""Every use of the openai library's private members."""

from typing import Any

import httpx2
from openai._constants import OVERRIDE_CAST_TO_HEADER, RAW_RESPONSE_HEADER
from openai._models import FinalRequestOptions as Options

__all__ = ["RESULT_HEADERS", "Options", "result_of"]

RESULT_HEADERS = (RAW_RESPONSE_HEADER, OVERRIDE_CAST_TO_HEADER)
"""With these, `with_raw_response` and `with_streaming_response` ask for their kinds of result."""


def result_of(
    client: Any, response: httpx2.Response, cast_to: Any, options: Options, **streaming: Any
) -> Any:
    """What the client's `request` makes of a response. For an async client, await this."""
    cast_to = client._maybe_override_cast_to(cast_to, options)
    return client._process_response(
        cast_to=cast_to, options=options, response=response, **streaming
    )
