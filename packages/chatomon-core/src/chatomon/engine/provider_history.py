"""The options under which a provider keeps a conversation on its own side.

Whatever is sent under one of them is read again in later turns, so it must never be a rejected
draft, guidance, or an orbital's question.
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from chatomon.errors import ChatomonConfigError

_SETTING = re.compile(
    r"(?:(?:openai|anthropic|google|xai)_)?(?:use_)?"
    r"(?:(?:conversation|thread)(?:_id)?|threads|previous_(?:response|interaction|message)_id"
    r"|interactions_api|background|continuation_token)"
)
_NESTED = frozenset({"extra_body", "model_kwargs", "extra_request_args"})
"""Options whose own keys go into the request."""


@lru_cache(maxsize=1024)
def _is_setting(name: str) -> bool:
    return _SETTING.fullmatch(name) is not None


def setting_in(*layers: Mapping[str, Any] | None) -> str | None:
    """The name of the first such option that is switched on."""
    for options in layers:
        for name, value in (options or {}).items():
            if name in _NESTED and isinstance(value, Mapping):
                if found := setting_in(value):
                    return found
            elif _is_setting(name) and value:
                return name
    return None


def without_provider_history(options: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of a model's options for an orbital's question, which must join no conversation."""
    return {
        name: without_provider_history(value)
        if name in _NESTED and isinstance(value, Mapping)
        else value
        for name, value in options.items()
        if not _is_setting(name)
    }


def refusal(setting: str) -> ChatomonConfigError:
    return ChatomonConfigError(
        f"The option {setting!r} cannot be guarded: the provider would keep the conversation, and "
        "with it rejected drafts and guidance. Leave the option out, and keep the history in the "
        "framework's own store."
    )
