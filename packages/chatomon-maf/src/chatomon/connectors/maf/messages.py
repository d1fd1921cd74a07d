"""Translation between the framework's messages and the engine's items."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from itertools import chain, repeat
from typing import Any, Literal

import agent_framework as maf
from agent_framework import Content

from chatomon.connectors.maf.extras import hosted_tools, is_call
from chatomon.engine import Checked, Instruction, Item, ToolOutput, Translator, read_call
from chatomon.schemas import Message, ToolCall

_ANSWERS = frozenset({"function_result", "function_approval_response", "computer_tool_result"})
_STEPS = _ANSWERS | {"function_call", "function_approval_request", "shell_tool_result"}
_NOT_THE_USER = frozenset({"assistant", "system", "developer"})
_SPEAKERS: dict[str, Literal["user", "assistant"]] = {"user": "user", "assistant": "assistant"}
_METADATA = "chatomon"


class MAFTranslator(Translator[maf.Message]):
    """A message holds its words, then its calls and results. Words beside a step are a note."""

    def read(self, message: maf.Message) -> Sequence[Item]:
        role, contents = message.role, message.contents
        if role in _SPEAKERS and len(contents) == 1 and contents[0].type == "text":
            return (Message(_SPEAKERS[role], contents[0].text or ""),)  # Most of a long history.
        steps: list[Item] = [
            read_tool_call(c) if is_call(c) else read_result(c)
            for c in contents
            if is_call(c) or c.type == "function_result"
        ]
        words = [c for c in contents if c.type not in _STEPS]
        if contents and not words:
            return steps
        if role in _NOT_THE_USER:
            text = "\n".join(c.text for c in words if c.type == "text" and c.text)
            return Message("assistant", text) if role == "assistant" else Instruction(text), *steps
        text = "\n".join(c.text for c in words if c.text is not None)
        if is_from_user(message):
            attachments = tuple(c.media_type or c.type for c in words if c.text is None)
            return (Message("user", text, attachments),)
        return ToolOutput(next(iter(answered_ids(message)), ""), text, is_note=True), *steps

    def write(self, message: maf.Message, changes: Mapping[int, Checked]) -> maf.Message:
        contents = list(message.contents)
        results = iter([n for n, c in enumerate(contents) if c.type == "function_result"])
        calls = iter([n for n, c in enumerate(contents) if is_call(c)])
        words = None
        for position, item in enumerate(self.read(message)):
            change = changes.get(position)
            if isinstance(item, ToolOutput) and not item.is_note:
                place = next(results)
                contents[place] = (
                    write_result(contents[place], change) if change else contents[place]
                )
            elif isinstance(item, ToolCall):
                place = next(calls)
                if change:
                    contents[place] = with_arguments(contents[place], change.text)
            else:
                words = words or change
        if words is None:
            return with_contents(message, contents)
        if words.withheld and is_from_user(message):
            return maf.Message("user", [words.text], message_id=message.message_id)
        text = [Content.from_text(words.text)] if words.text else []
        kept = [c for c in contents if c.type in _STEPS or (c.text is None and not words.withheld)]
        return with_contents(message, text + kept)

    def hosted_tools(self, message: maf.Message) -> Iterable[str]:
        return hosted_tools(message.contents) if message.role == "assistant" else ()

    def cites(self, message: maf.Message) -> bool:
        return message.role == "assistant" and any(c.annotations for c in message.contents)

    def metadata(self, message: maf.Message) -> Mapping[str, Any]:
        return message.additional_properties


TRANSLATOR = MAFTranslator()


def contents_of(messages: Iterable[maf.Message]) -> Iterator[Content]:
    return (content for message in messages for content in message.contents)


def with_contents(message: maf.Message, contents: Iterable[Content]) -> maf.Message:
    """A copy of the message with other contents, and without the provider's raw form."""
    message = copy(message)
    message.contents, message.raw_representation = list(contents), None
    return message


def with_arguments(content: Content, arguments: str) -> Content:
    """A copy of a call, or of an approval with its own copy of the call, with other arguments."""
    content = copy(content)
    content.raw_representation = None
    if content.function_call:
        content.function_call = with_arguments(content.function_call, arguments)
    else:
        content.arguments = arguments
    return content


def write_message(message: Message) -> maf.Message:
    return maf.Message(message.role, [message.content])


def write_notices(notices: Iterable[ToolOutput]) -> maf.Message:
    """A message that answers calls which will get no result of their own."""
    results = [Content.from_function_result(n.call_id, result=n.value) for n in notices]
    return maf.Message("tool", results)


def is_from_user(message: maf.Message) -> bool:
    """Whether a message is the user's own. A role can be any text, so unknown roles count."""
    return message.role not in _NOT_THE_USER and all(c.type not in _STEPS for c in message.contents)


def read_tool_call(content: Content) -> ToolCall:
    return read_call(content.name or "", content.arguments, content.call_id)


def answered_ids(message: maf.Message) -> list[str]:
    """The ids of the calls that a message's results and approvals answer."""
    return [(c.function_call or c).call_id or "" for c in message.contents if c.type in _ANSWERS]


def steps_apart(message: maf.Message) -> list[maf.Message]:
    """The message, or if it has words of the user beside tool steps, the steps and the words."""
    steps = [c for c in message.contents if c.type in _STEPS]
    if message.role in _NOT_THE_USER or len(steps) in (0, len(message.contents)):
        return [message]
    words = maf.Message("user", [c for c in message.contents if c.type not in _STEPS])
    return [with_contents(message, steps), words]


def read_result(result: Content) -> ToolOutput:
    """Its extras are a dict for the result itself, then a dict for each of its items."""
    items = result.items or [Content.from_text(str(result.result or ""))]
    extras = list(map(_extras_of, (result, *items)))
    return ToolOutput(
        result.call_id or "",
        "\n".join(item.text for item in items if item.text),
        media=[item for item in items if item.text is None],
        extras=extras if any(extras) else None,
        metadata=items[0].additional_properties.get(_METADATA),
    )


def _extras_of(content: Content) -> dict[str, Any]:
    extras = {
        "properties": {k: v for k, v in content.additional_properties.items() if k != _METADATA},
        "annotations": content.annotations,
        "link": content.type == "uri" and content.uri,
    }
    return {name: value for name, value in extras.items() if value}


def write_result(result: Content, checked: Checked) -> Content:
    """A copy of the result with one text item. Middleware can add metadata only to an item."""
    result, *items = parts = [copy(part) for part in (result, *(result.items or ()))]
    for part, extras in zip(parts, checked.extras or repeat({}), strict=False):
        part.additional_properties = dict(extras.get("properties", {}))
        part.annotations, part.raw_representation = extras.get("annotations"), None
        if part.type == "uri":
            part.uri = extras.get("link")
    text = next((item for item in items if item.type == "text"), Content.from_text(""))
    text.text = result.result = checked.text
    if checked.metadata:
        text.additional_properties[_METADATA] = dict(checked.metadata)
    media = [item for item in items if item.text is None and (item.type != "uri" or item.uri)]
    result.items = [text, *(() if checked.withheld else media)]
    result.exception = result.exception and checked.text
    return result


def paired(messages: Sequence[maf.Message]) -> Sequence[maf.Message]:
    """The messages as providers accept them: each call followed at once by its result."""
    if _is_paired(messages):
        return messages
    places: list[list[maf.Message]] = [[] for _ in messages]
    place_of_call: dict[str | None, int] = {}
    for position, message in enumerate(messages):
        if message.role == "assistant":
            places[position].append(message)
            place_of_call.update((c.call_id, position) for c in message.contents if is_call(c))
            continue
        for part in steps_apart(message):
            targets = [place_of_call.get(c.call_id, position) for c in part.contents]
            for target in dict.fromkeys(targets):
                moved = [c for c, to in zip(part.contents, targets, strict=True) if to == target]
                is_whole = len(moved) == len(targets)
                places[target].append(part if is_whole else with_contents(part, moved))
    for position, notices in TRANSLATOR.open_calls(messages).items():
        places[position].append(write_notices(notices))
    return list(chain.from_iterable(places))


def _is_paired(messages: Sequence[maf.Message]) -> bool:
    """A quick look that spares nearly every request the work of `paired`."""
    waiting: set[str | None] = set()
    for message in messages:
        for content in message.contents:
            if content.type == "function_call" and is_call(content):
                waiting.add(content.call_id)
            elif content.type == "function_result" and message.role == "tool":
                waiting.discard(content.call_id)
            elif waiting and message.role != "assistant":
                return False
    return not waiting
