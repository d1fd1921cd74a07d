"""Stops a hand-built graph when an orbital has stopped the turn, and stores the refusal.

The user's routers do not expect a refusal, so no edge is followed from then on. The graph goes to
one node of ours in their place. The edges of `create_agent` need none of this, since they all lead
to the model gate.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from uuid import uuid4

from langchain_core.messages import AIMessage
from langchain_core.runnables import Runnable
from langgraph.channels import NamedBarrierValue, NamedBarrierValueAfterFinish
from langgraph.constants import END
from langgraph.types import Command, Send

from chatomon.connectors.langchain import _compat
from chatomon.connectors.langchain.callbacks import without_callbacks
from chatomon.connectors.langchain.isolation import announce
from chatomon.connectors.langchain.messages import notice, waiting_calls, with_instructions
from chatomon.connectors.langchain.node_run import NodeRun, Step, call
from chatomon.connectors.langchain.own_code import run_router
from chatomon.connectors.langchain.proxy import GatedModel
from chatomon.connectors.langchain.run_state import RunState, current_run, running
from chatomon.connectors.langchain.state_updates import in_form_of, messages_in
from chatomon.engine import Nucleus, Reply, Supplied, respond
from chatomon.schemas import Draft

REFUSAL_NODE = "chatomon"
REFUSAL_CHANNEL = f"branch:to:{REFUSAL_NODE}"


class Edges(Step):
    """Takes the place of a node's writers: the first writes its update, and the rest are edges."""

    def __init__(self, writers: Sequence[Runnable[Any, Any]], joins: list[str], is_root: bool):
        self.writers, self.joins, self.is_root = writers, joins, is_root

    async def run(self, input: Any, config: Any, sync: bool) -> Any:
        run = running.get()  # `update_state` follows edges too, outside any run.
        if run and run.turn.is_refusing():
            await self._stop(run, config)
            return await call(self.writers[0], _without_goto(input), config, sync)
        for writer in self.writers:
            if run and _compat.is_conditional_edge(writer):  # A router may call a model.
                await run_router(NodeRun(run, config, may_reply=False), writer, input, sync)
            else:
                await call(writer, input, config, sync)
        if run and run.turn.is_refusing():
            await self._stop(run, config)
        return input

    async def _stop(self, run: RunState, config: Any) -> None:
        writes: list[tuple[str, Any]] = [(join, END) for join in self.joins]
        if self.is_root and not run.is_stopping:
            run.is_stopping = True
            # The reply goes with the trigger, in case another branch pauses the run first.
            writes.append((REFUSAL_CHANNEL, await _refusal(run) if run.turn.has_ended() else {}))
        config["configurable"][_compat.SEND](writes)


def _without_goto(update: Any) -> Any:
    if isinstance(update, list | tuple):
        return list(map(_without_goto, update))
    if isinstance(update, Command):
        return replace(update, goto=())
    return None if isinstance(update, Send) else update


class _EmptiedAtEnd:
    """A join that waits for a branch which was stopped would fire too early in the next turn."""

    seen: set[Any]

    def update(self, values: Sequence[Any]) -> bool:
        if END not in values:
            return bool(super().update(values))  # type: ignore[misc]
        seen, self.seen = self.seen, set()
        return bool(seen)


class _Join(_EmptiedAtEnd, NamedBarrierValue[str]): ...


class _DeferredJoin(_EmptiedAtEnd, NamedBarrierValueAfterFinish[str]): ...


def joins_in(channels: dict[str, Any]) -> dict[str, Any]:
    """The channels at which branches meet, in a form that `Edges` can empty."""
    kinds = {NamedBarrierValue: _Join, NamedBarrierValueAfterFinish: _DeferredJoin}
    joins = {name: channel for name, channel in channels.items() if type(channel) in kinds}
    return {name: kinds[type(join)](str, join.names) for name, join in joins.items()}


class RefusalNode(Step):
    """Answers the calls that will not run, and stores the refusal unless a node has stored it."""

    async def run(self, input: Any, config: Any, sync: bool) -> Any:
        run = current_run()
        turn, keys, model = run.turn, run.setup.keys, run.setup.model
        stored = messages_in(input, keys)
        if turn.is_refusing() and not turn.has_ended():  # The model is to write the refusal.
            if model:
                prompt = with_instructions(stored, run.setup.system_prompt)
                prompt = with_instructions(prompt, run.setup.guard.instructions_for(turn))
                await call(GatedModel.around(model, keys.reply_type), prompt, config, sync)
            else:
                await respond(turn, Nucleus.out_of_reach(Draft()))
        update = await _refusal(run) if turn.is_refusing() else dict(input[REFUSAL_CHANNEL])
        if not (reply := update.pop(keys.messages, None)):  # This run retries a guided refusal.
            return None
        outcome = reply.response_metadata[Reply.OUTCOME_KEY]
        if any(each.response_metadata.get(Reply.OUTCOME_KEY) == outcome for each in stored):
            return update
        if not run.refusal:  # No model call has shown it.
            await announce(config, reply, sync)
        waiting = turn.instead_of_pause(waiting_calls(stored))
        messages = [*(notice(each.value, each.name, each.call_id) for each in waiting), reply]
        if isinstance(given := input.get(keys.messages), list) and given:
            messages = [in_form_of(given[-1], each, keys.keeps_forms) for each in messages]
            messages = [*given, *messages] if keys.replaces_messages else messages
        return {**update, keys.messages: messages}


async def _refusal(run: RunState) -> dict[str, Any]:
    """The refusal as a message, and as the value of the reply's own key if there is one."""
    keys, (message, reply) = run.setup.keys, run.refusal or (None, None)
    is_prose = reply and isinstance(reply.value, str) and not reply.refused
    if reply is None or (keys.reply_type and is_prose):
        ending = Supplied(None, "json" if keys.reply_type else "text")
        reply = await without_callbacks(respond(run.turn, ending))
    if message is None:
        message = AIMessage(reply.text, id=str(uuid4()), response_metadata=dict(reply.metadata))
    update: dict[str, Any] = {keys.messages: message}
    if keys.reply and not (keys.reply_type and reply.refused):
        update[keys.reply] = reply.value if keys.reply_type else reply.text
    return update
