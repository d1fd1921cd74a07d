"""The tool gate, for the two steps of a caller's tool loop that no model call follows.

The caller runs the tools, so only the caller knows when a call is about to run, and when a result
is about to be shown as the reply. It says so with a request that has the option `check`.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from chatomon.connectors.openai.protocol.calls import with_arguments
from chatomon.connectors.openai.protocol.fields import Json
from chatomon.connectors.openai.protocol.messages import TRANSLATOR, ReadMessage, result_message
from chatomon.engine import Checked, Nucleus, ToolOutput, Turn, clear_call, screen_result
from chatomon.schemas import ToolCall


class CheckedStep(NamedTuple):
    """What the gate has made of the last message of a request."""

    edit: ReadMessage | None = None
    """The message as it may be stored, if it has changed."""
    reply: str = ""
    calls_to_run: Sequence[Json] = ()
    results: Sequence[Json] = ()
    """A tool message for each call that must not run."""


async def check_calls(turn: Turn, message: ReadMessage, nucleus: Nucleus) -> CheckedStep:
    """Check the calls of an assistant's message. A refused one is stored without its arguments."""
    calls = [item for item in message.items if isinstance(item, ToolCall)]
    changes, to_run, results = {}, [], []
    for number, (native, call) in enumerate(zip(message.json["tool_calls"], calls, strict=True), 1):
        cleared = await clear_call(turn, call, nucleus.validator(call.name))
        stored = cleared.call
        if cleared.refusal is None:
            to_run.append(with_arguments(native, replace(call, arguments=cleared.arguments)))
        else:
            stored = replace(call, arguments={})
            results.append(result_message(call.id, cleared.refusal))
        if stored != call:
            changes[number] = Checked(stored, stored.arguments_json)
    edit = TRANSLATOR.write(message, changes) if changes else None
    if notices := turn.instead_of_pause(calls):
        return CheckedStep(edit, results=[result_message(n.call_id, n.value) for n in notices])
    turn.pause()
    return CheckedStep(edit, calls_to_run=to_run, results=results)


async def check_result_as_reply(turn: Turn, message: ReadMessage) -> CheckedStep:
    """Pass a tool's message through the output chain."""
    (output,) = message.items
    assert isinstance(output, ToolOutput)
    checked = await screen_result(turn, output.unknown_call(), output, is_reply=True)
    edit = TRANSLATOR.write(message, {0: checked}) if checked.changed else None
    return CheckedStep(edit, reply=checked.text)
