"""Finds the keys and the messages in the several forms that a graph's state and updates take."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import is_dataclass, replace
from typing import Any

from langchain_core.messages import BaseMessage, convert_to_messages, convert_to_openai_messages
from langgraph.channels import BinaryOperatorAggregate, LastValue
from langgraph.types import Command, Overwrite, Send
from pydantic import BaseModel

from chatomon import ChatomonConfigError
from chatomon.connectors.langchain.messages import role_of, text_of
from chatomon.connectors.langchain.run_state import Reducers, StateKeys
from chatomon.connectors.langchain.values import Fields, fields_of, with_fields


class SentFields(dict[str, Any]):
    """The keys of a `Send`, which reach the next node without passing a reducer."""


def reducers_of(channels: Mapping[str, Any]) -> Reducers:
    replacing = frozenset(key for key, each in channels.items() if isinstance(each, LastValue))
    reduced = {k: c.operator for k, c in channels.items() if isinstance(c, BinaryOperatorAggregate)}
    converting = frozenset(key for key, each in reduced.items() if "add_messages" in repr(each))
    return Reducers(converting, replacing.union(reduced) - converting, replacing)


def holds_messages(value: Any) -> bool:
    """Whether this is a message object, or a list with one in it."""
    if isinstance(value, Overwrite):
        return holds_messages(value.value)
    return any(isinstance(item, BaseMessage) for item in items_in(value))


def items_in(value: Any) -> list[Any]:
    """A key's value as a list. A pair that begins with a text is one message: a role and a text."""
    if isinstance(value, tuple) and not (value and isinstance(value[0], str)):
        return list(value)
    return value if isinstance(value, list) else [value]


def messages_in(state: Any, keys: StateKeys) -> list[BaseMessage]:
    items = items_in(fields_of(state).get(keys.messages) or [])
    is_raw = keys.keeps_forms or (items and not isinstance(items[-1], BaseMessage))  # From a Send.
    return convert_to_messages(items) if is_raw else items


async def map_update(change: Callable[[Fields], Awaitable[Fields]], update: Any) -> Any:
    """A copy of `update`, in which each set of keys and values has gone through `change`."""
    match update:
        case None:
            return None
        case Command(goto=goto):
            values = await map_update(change, update.update)
            if goto and not isinstance(goto, str):
                targets = [goto] if isinstance(goto, Send) else goto
                sent = [await _map_target(change, target) for target in targets]
                goto = sent[0] if isinstance(goto, Send) else sent
            return replace(update, update=values, goto=goto)
        case Send():
            return await _map_target(change, update)
        case [(str(), _), *_] if len(dict(update)) == len(update):
            return list((await change(dict(update))).items())
        case [*parts] if not parts or any(isinstance(part, Command) for part in parts):
            return [await map_update(change, part) for part in parts]
    if isinstance(update, dict | BaseModel) or is_dataclass(update):
        return with_fields(update, await change(fields_of(update)))
    raise ChatomonConfigError(
        f"The messages in this {type(update).__name__} cannot be found, so they cannot be checked. "
        'Pass a dict, as in {"messages": [...]}.'
    )


async def _map_target(change: Callable[[Fields], Awaitable[Fields]], target: Any) -> Any:
    if not isinstance(target, Send):
        return target
    if (values := fields_of(sent := target.arg)) and not holds_messages(sent):
        sent = with_fields(sent, await change(SentFields(values)))
    else:
        sent = (await change(SentFields({"": sent}))).get("")
    return Send(target.node, sent, timeout=target.timeout)


async def map_items(change: Callable[[list[Any]], Awaitable[list[Any]]], value: Any) -> Any:
    """A key's value, which is a list or one item, after `change`."""
    match value:
        case list():
            return await change(value)
        case None:
            return None
        case Overwrite(value=value) | {"__overwrite__": value}:
            return Overwrite(await map_items(change, value))
        case tuple() if not value or not isinstance(value[0], str):  # It is no role and text.
            return tuple(await change(list(value)))
    changed = await change([value])
    return changed[0] if len(changed) == 1 else changed


def in_form_of(example: Any, message: BaseMessage, keeps_form: bool) -> Any:
    """The message as a dict, a pair or a text, if nodes expect that since `example` is one."""
    if not keeps_form or isinstance(example, BaseMessage):
        return message
    if isinstance(example, dict):
        return convert_to_openai_messages(message, include_id="id" in example)
    return text_of(message) if isinstance(example, str) else (role_of(message), text_of(message))
