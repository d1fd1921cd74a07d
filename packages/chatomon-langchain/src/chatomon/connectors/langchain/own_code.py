"""Runs the user's own code, and checks all that leaves it: a node, an edge's router, a `@task`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, wraps
from inspect import iscoroutinefunction
from typing import Any

from langchain_core.runnables import Runnable
from langgraph.config import get_config
from langgraph.errors import ParentCommand
from langgraph.types import Send

from chatomon import blocking
from chatomon.connectors.langchain import _compat
from chatomon.connectors.langchain.isolation import announce, with_settings
from chatomon.connectors.langchain.node_run import NodeRun, Step, TurnEnded
from chatomon.connectors.langchain.node_writes import NodeWrites
from chatomon.connectors.langchain.run_state import Reducers
from chatomon.connectors.langchain.values import with_edits
from chatomon.connectors.langchain.writes import Writes

Code = Runnable[Any, Any]


async def run_node(node: NodeRun, gate: Writes, code: Code, state: Any, sync: bool) -> Any:
    """The code's update, as it may be stored and shown."""
    write, pushed = node.config["configurable"][_compat.SEND], list[tuple[str, Any]]()

    def hold_messages(writes: list[tuple[str, Any]]) -> None:
        """`push_message` writes to the state while the node is still running."""
        pushed.extend(each for each in writes if gate.has_messages(*each))
        write([each for each in writes if not gate.has_messages(*each)])

    handover = None
    try:
        update = await _call(node, code, state, hold_messages, gate.state, sync)
    except ParentCommand as raised:  # An unmarked graph hands control back, with an update.
        update, handover = raised.args[0], raised
    for each in pushed:
        write(await gate.check([each]))
    update = await gate.check(update)
    if isinstance(gate, NodeWrites) and node.is_hidden and node.notes.drafts:
        for reply in gate.replies:
            await announce(node.config, reply, sync)
    if handover:
        raise ParentCommand(update)
    return update


async def run_router(node: NodeRun, edge: Code, update: Any, sync: bool) -> None:
    """Follow a conditional edge, whose function may call a model and put its text in a `Send`."""
    held, notes = list[tuple[str, Any]](), node.notes
    await _call(node, edge, update, held.extend, {}, sync)
    edits = await notes.edits_for([sent.arg for _, sent in held if isinstance(sent, Send)])
    for position, (channel, sent) in enumerate(held):
        if isinstance(sent, Send):
            checked = with_edits(sent.arg, edits)
            held[position] = channel, Send(sent.node, checked, timeout=sent.timeout)
    if not notes.is_rejected:
        node.config["configurable"][_compat.SEND](held)


async def _call(
    node: NodeRun, code: Code, input: Any, write: Callable[..., None], state: Any, sync: bool
) -> Any:
    """What the code returns, or None if a verdict has stopped it. `write` gets what it writes."""
    settings = {_compat.SEND: write}
    if node.is_hidden:
        settings[_compat.CALL] = partial(_start_task, node, state)
    work = node.call(code, input, with_settings(node.config, settings), sync)
    try:
        try:
            return await (work if sync else node.run.tracked(work, is_tool=True))
        except* TurnEnded:
            pass
    except ParentCommand:
        raise
    except Exception as raised:  # An interrupt's question and an error's text are stored too.
        await node.notes.write_back(node.working_copy)
        if edits := await node.notes.edits_for([raised.args, vars(raised)]):
            raised.args = with_edits(raised.args, edits)
            vars(raised).update(with_edits(vars(raised), edits))
        if not node.notes.is_rejected:
            raise
    return None


def _start_task(caller: NodeRun, state: Any, function: Any, arguments: Any, **options: Any) -> Any:
    """Start a `@task` as a node of its own, since LangGraph saves and streams its result.

    LangGraph would stream its arguments too, so it is not given them.
    """
    args, keywords = arguments

    async def run(sync: bool, **injected: Any) -> Any:
        node = caller.for_task(get_config())
        gate = NodeWrites(node, state, Reducers())
        result = await run_node(node, gate, _Task(function, args, keywords), injected, sync)
        if "" not in (result or ()):
            raise TurnEnded
        node.reply_ids.update((reply.text, reply.id) for reply in gate.replies)
        return result[""]

    async def run_async(**injected: Any) -> Any:
        return await run(False, **injected)

    def run_sync(**injected: Any) -> Any:
        return blocking.run(run(True, **injected))

    if policy := options.get("cache_policy"):
        key = partial(policy.key_func, *args, **keywords)
        options["cache_policy"] = replace(policy, key_func=key)
    options["callbacks"] = caller.config["callbacks"]
    is_async = iscoroutinefunction(function) or iscoroutinefunction(function.__call__)
    gated = wraps(function)(run_async if is_async else run_sync)
    return caller.config["configurable"][_compat.CALL](gated, ((), {}), **options)


class _Task(Step):
    """A task's function, with its result in the form of an update."""

    def __init__(self, function: Any, args: Any, keywords: dict[str, Any]) -> None:
        self.function, self.args, self.keywords = function, args, keywords

    async def run(self, input: Any, config: Any, sync: bool) -> Any:
        """`input` has what LangGraph injects by name. The config in it is not the hidden one."""
        injected = {**input, "config": config} if "config" in input else input
        return {"": await blocking.resolved(self.function(*self.args, **injected | self.keywords))}
