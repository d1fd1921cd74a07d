"""What may stay of the data beside a reply or a result, once an orbital has edited either."""

from typing import Any

from chatomon import _payload


def edited_extras(extras: Any, text: str) -> Any:
    """The extras of which `text` is an edit, or None if the edit has broken their structure.

    An orbital that adds a sentence to every text does that. Connectors could not put them back.
    """
    edited = _payload.edited(extras, text)
    return edited if _is_nested_alike(_payload.plain(extras), _payload.plain(edited)) else None


def readable_extras(extras: Any) -> Any:
    """The extras of an edited result, or None if checks cannot read all of them.

    What the edit took out of the result may stand in the part that no check has read.
    """
    return None if extras is None or _payload.is_opaque(extras) else extras


def _is_nested_alike(before: Any, after: Any) -> bool:
    """Whether each object and list that is left is still one. Members may have gone or changed."""
    if isinstance(before, dict):
        return isinstance(after, dict) and all(
            _is_nested_alike(before[key], after[key]) for key in before.keys() & after.keys()
        )
    if isinstance(before, list):
        return isinstance(after, list) and all(map(_is_nested_alike, before, after))
    return True
