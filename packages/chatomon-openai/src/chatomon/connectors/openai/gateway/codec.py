"""Reads and writes JSON with pydantic's codec, which is several times as fast as the standard one.

The standard one takes over for what pydantic's refuses: a lone surrogate, which JavaScript sends
for a text that was cut inside an emoji, a byte order mark, and deep nesting.
"""

import json
from typing import Any

from pydantic_core import from_json, to_json


def decode(data: bytes | bytearray) -> Any:
    try:
        return from_json(data, cache_strings="keys")  # A cached value would outlive its request.
    except ValueError:
        return json.loads(data)


def encode(value: object) -> bytes:
    try:
        return to_json(value)
    except ValueError:
        return json.dumps(value, separators=(",", ":")).encode()
