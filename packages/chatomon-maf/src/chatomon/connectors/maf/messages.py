"""Translation between the framework's messages and ours."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, Literal, cast

import agent_framework as maf
from agent_framework import ChatResponse, Content, UsageDetails

from chatomon import engine
from chatomon.engine import Change, wording
from chatomon.schemas import Draft, Message, ToolCall, ToolResult, Usage
from chatomon.schemas.model import NO_USAGE

_ANSWERS = frozenset({"function_result", "function_approval_response", "computer_tool_result"})
_STEPS = _ANSWERS | {"function_call", "function_approval_request", "shell_tool_result"}
_NOT_THE_USER = frozenset({"assistant", "system", "developer"})
_SPEAKERS: dict[str, Literal["user", "assistant"]] = {"user": "user", "assistant": "assistant"}


def contents_of(messages: Iterable[maf.Message]) -> Iterator[Content]:
    return (content for message in messages for content in message.contents)


def copied(message: maf.Message) -> maf.Message:
    """`copy`, without its search of every base class for slots."""
    copy = object.__new__(type(message))
    vars(copy).update(vars(message))
    return copy


def holding(message: maf.Message, contents: Iterable[Content]) -> maf.Message:
    """A copy of the message with other contents."""
    message = copied(message)
    message.contents, message.raw_representation = list(contents), None
    return message


def is_users(message: maf.Message) -> bool:
    """Whether a message is the user's own. A role can be any text, so unknown ones are."""
    return message.role not in _NOT_THE_USER and not any(map(is_step, message.contents))


def is_step(content: Content) -> bool:
    return content.type in _STEPS


def has_steps(messages: Iterable[maf.Message]) -> bool:
    return not _STEPS.isdisjoint(_types_in(messages))


def _types_in(messages: Iterable[maf.Message]) -> set[str]:
    return {content.type for message in messages for content in message.contents}


def is_call(content: Content) -> bool:
    """Whether this is a call for the application to run, and not for the provider."""
    return content.type == "function_call" and not (content.informational_only or content.hosted)


def answered_id(content: Content) -> str | None:
    """The id of the call that a result or an approval answers."""
    return (content.function_call or content).call_id if content.type in _ANSWERS else None


def steps_apart(message: maf.Message) -> list[maf.Message]:
    """The message, or if it has words of the user beside tool steps, the steps and the words."""
    steps = [c for c in message.contents if c.type in _STEPS]
    if message.role in _NOT_THE_USER or len(steps) in (0, len(message.contents)):
        return [message]
    words = maf.Message("user", [c for c in message.contents if c.type not in _STEPS])
    return [holding(message, steps), words]


def read_message(message: maf.Message) -> Message | None:
    role, contents = message.role, message.contents
    only_text = len(contents) == 1 and contents[0].type == "text" and contents[0].text
    if only_text and role in _SPEAKERS:  # Nearly every message of a long history.
        return Message(_SPEAKERS[role], only_text)
    if role == "assistant":
        text = "\n".join(c.text for c in contents if c.type == "text" and c.text)
        return Message("assistant", text) if text else None
    if not is_users(message):
        return None
    return Message(
        "user",
        "\n".join(c.text for c in contents if c.text is not None),
        tuple(c.media_type or c.type for c in contents if c.text is None),
    )


def read_messages(messages: Iterable[maf.Message]) -> Iterator[Message]:
    return filter(None, map(read_message, messages))


def write_message(message: Message) -> maf.Message:
    return maf.Message(message.role, [message.content])


def changed(message: maf.Message, change: Change) -> maf.Message:
    if change.withheld:
        return maf.Message("user", [change.text], message_id=message.message_id)
    text = [Content.from_text(change.text)] if change.text else []
    return holding(message, text + [c for c in message.contents if c.text is None])


def read_call(content: Content) -> ToolCall:
    return engine.read_call(content.name or "", content.arguments, content.call_id)


def read_steps(messages: Sequence[maf.Message]) -> tuple[list[ToolResult], dict[str, ToolCall]]:
    """Since the user's last message: the calls that have a result, and by id those that wait."""
    start = next((n for n in range(len(messages), 0, -1) if is_users(messages[n - 1])), 0)
    finished: list[ToolResult] = []
    waiting: dict[str, ToolCall] = {}
    for content in contents_of(messages[start:]):
        if is_call(content):
            call = read_call(content)
            waiting[call.id] = call
        elif content.type == "function_result" and content.call_id in waiting:
            finished.append(ToolResult(waiting.pop(content.call_id), result_text(content)))
    return finished, waiting


def result_text(result: Content) -> str:
    if result.items:
        return "\n".join(item.text for item in result.items if item.text)
    return "" if result.result is None else str(result.result)


def paired(messages: Sequence[maf.Message]) -> Sequence[maf.Message]:
    """The messages as providers accept them: each call followed at once by its result."""
    if "function_call" not in _types_in(messages):
        return messages
    places: list[list[maf.Message]] = []
    place_of_call: dict[str | None, int] = {}
    for position, message in enumerate(messages):
        if message.role == "assistant":
            places.append([message])
            place_of_call.update((call_id, position) for call_id, _ in _calls_in(message))
            continue
        places.append([])
        for part in steps_apart(message):
            targets = [place_of_call.get(c.call_id, position) for c in part.contents]
            for target in dict.fromkeys(targets):
                moved = [c for c, to in zip(part.contents, targets, strict=True) if to == target]
                places[target].append(part if len(moved) == len(targets) else holding(part, moved))
    for position, call_ids in engine.unanswered(messages, _calls_in, _results_in).items():
        notices = [Content.from_function_result(i, result=wording.INTERRUPTED) for i in call_ids]
        places[position].append(maf.Message("tool", notices))
    ordered = list(chain.from_iterable(places))
    return messages if ordered == messages else ordered


def _calls_in(message: maf.Message) -> list[tuple[str, str]]:
    return [(c.call_id, c.call_id) for c in message.contents if c.call_id and is_call(c)]


def _results_in(message: maf.Message) -> list[str]:
    return [c.call_id for c in message.contents if c.call_id and c.type.endswith("_result")]


def read_draft(response: ChatResponse[Any]) -> Draft:
    contents = list(contents_of(response.messages))
    return Draft(
        text="".join(c.text for c in contents if c.type == "text" and c.text),
        calls=tuple(read_call(c) for c in contents if is_call(c)),
        truncated=response.finish_reason == "length",
        usage=_read_usage(response.usage_details),
        native=response,
        more=any(c.type not in ("text", "text_reasoning") and not is_call(c) for c in contents),
    )


def _read_usage(details: UsageDetails | None) -> Usage:
    if not details:
        return NO_USAGE
    counts = {name: count for name, count in details.items() if isinstance(count, int)}
    return Usage(counts.pop("input_token_count", 0), counts.pop("output_token_count", 0), counts)


def write_usage(usage: Usage) -> UsageDetails | None:
    if usage is NO_USAGE:
        return None
    totals = {"input_token_count": usage.input_tokens, "output_token_count": usage.output_tokens}
    return cast(UsageDetails, {**usage.details, **totals})
