"""The gate before storage, for a list of messages that a caller gives."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from langchain_core.messages import BaseMessage, ToolMessage

from chatomon import engine, payload
from chatomon.connectors.langchain import messages as native
from chatomon.engine import Turn, wording
from chatomon.schemas import History, Message, ToolCall

M = TypeVar("M", bound=BaseMessage)
Screen = Callable[[Turn, ToolCall, Any], Awaitable[Any]]

_MEDIA = frozenset({"image", "image_url", "audio", "input_audio", "video", "file", "document"})


async def admit(
    turn: Turn, given: list[BaseMessage], stored: Sequence[BaseMessage] = ()
) -> list[BaseMessage]:
    """The messages as they may be stored and read. Those after the last reply are new."""
    fresh = first_new(given)
    known: dict[str | None, BaseMessage] = {}
    if stored and any(message.id for message in given):
        # A message with a stored id overwrites that one, so history may come twice.
        known = {message.id: message for message in stored if message.id}
        resent = {message.id for message in given[:fresh]}
        stored = [message for message in stored if message.id not in resent]
    positions: list[int] = []
    passed: list[Message] = []
    new: list[Message] = []
    for position, message in enumerate(given):
        if read := native.read(message):
            positions.append(position)
            (passed if position < fresh else new).append(read)
    changes = await engine.admit(
        turn,
        stored=History(partial(native.conversation, stored)) if stored else (),
        passed=passed,
        new=new,
        steps=() if new else native.steps_of_turn([*stored, *given[:fresh]]),
    )
    admitted = list(given)
    for index, change in changes.items():
        position = positions[index]
        admitted[position] = message = native.changed(given[position], change)
        if change.withheld and message.id in known:
            if position < fresh:
                admitted[position] = known[message.id]
            else:
                message.id = None
    for position in range(fresh, len(given)):
        if isinstance(result := given[position], ToolMessage):
            call = native.call_answered_by(result, [*stored, *given])
            admitted[position] = await screened(turn, call, result)
    return admitted


def first_new(messages: Sequence[BaseMessage]) -> int:
    position = len(messages)
    while position and native.role_of(messages[position - 1]) != "assistant":
        position -= 1
    return position


async def screened(
    turn: Turn, call: ToolCall, message: M, screen: Screen = engine.screen_result
) -> M:
    """A tool's message as the model may read it: the same object, if nothing had to change."""
    blocks = message.content if isinstance(message.content, list) else ()
    plain = all(isinstance(b, str) or "text" in b or b.get("type") in _MEDIA for b in blocks)
    result = native.text_of(message) if plain else blocks
    allowed = await screen(turn, call, result)
    if allowed is result:
        return message
    if plain and allowed not in (wording.RESULT_WITHHELD, wording.NOTE_WITHHELD):
        content = native.with_text(message.content, allowed)
    else:
        content = allowed if isinstance(allowed, str) else payload.dumps(allowed)
    return with_content(message, content)


def with_content(message: M, content: Any) -> M:
    """A tool's artifact is the result in another form, so it goes when the result changes."""
    dropped = {"artifact": None} if isinstance(message, ToolMessage) else {}
    return message.model_copy(update={"content": content, **dropped})
