"""The state of the current run, which the gates inside a graph share."""

import asyncio
from collections.abc import Awaitable
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

from langchain_core.messages import AIMessage

from chatomon import ChatomonConfigError
from chatomon.connectors.base import Guard
from chatomon.connectors.langchain.inner_model import Asker, Model
from chatomon.engine import Reply, Turn
from chatomon.schemas import ToolCall

T = TypeVar("T")

NOT_THE_GUARDED_GRAPH = (
    "A part of a guarded agent cannot run by itself, since its input would not be checked. Run the "
    "graph that build() returned, not its nodes or a graph compiled from its builder."
)
_GRACE_SECONDS = 0.5


class Reducers(NamedTuple):
    """What the state of one graph does with the values that nodes write, by key."""

    converting: frozenset[str] = frozenset()
    """The keys with `add_messages`, which makes messages of dicts, pairs and texts."""
    keeping: frozenset[str] = frozenset()
    """The keys that store values in the form in which they are written."""
    replacing: frozenset[str] = frozenset()
    """The keys that have no reducer."""


@dataclass(frozen=True, slots=True)
class StateKeys:
    """Where a graph's state holds the conversation."""

    messages: str = "messages"
    input: str | None = None
    """The key of the user's text, if the caller does not give it as a message."""
    reply: str | None = None
    """The key of the reply, if a node writes it as a text or as typed output."""
    unchecked: frozenset[str] = frozenset()
    """The keys whose notes pass no check."""
    reply_type: Any = None
    """The type of that reply. None for a text."""
    keeps_forms: bool = False
    """Whether the state keeps dicts, pairs and texts, which `add_messages` makes into messages."""
    replaces_messages: bool = False
    """Whether the messages have no reducer, so that an update must hold all of them."""

    def within(self, reducers: Reducers) -> "StateKeys":
        """The keys in a graph that has these reducers. A subgraph may use the usual name."""
        known = reducers.converting | reducers.keeping
        key = "messages" if self.messages not in known and "messages" in known else self.messages
        if key not in known:
            return self
        keeps, replaces = key in reducers.keeping, key in reducers.replacing
        return replace(self, messages=key, keeps_forms=keeps, replaces_messages=replaces)


class Refusal(NamedTuple):
    """The last reply of a turn that an orbital has stopped, as the model gate has given it."""

    message: AIMessage
    reply: Reply


@dataclass(slots=True)
class RunState:
    setup: "AgentSetup"
    turn: Turn
    answered: set[str] = field(default_factory=set)
    """The ids of waiting calls whose answer is checked already, such as an approver's note."""
    refusals: dict[str, str] = field(default_factory=dict)
    """The notice for each waiting call whose arguments from an approver were blocked, by id."""
    remarks: list[str] = field(default_factory=list)
    """The texts of a resume that have passed the tool-result chain, and not the input chain."""
    asked: list[Any] = field(default_factory=list)
    """The user's text and answers to an interrupt, as the input chain has left them."""
    passed: list[tuple[str, list[ToolCall]]] = field(default_factory=list)
    """The text and the calls of each response that has been accepted."""
    refusal: Refusal | None = None
    refusal_ids: list[str] = field(default_factory=list)
    """The id of each model call that has ended in the refusal. Parallel branches make several."""
    is_stopping: bool = False
    """Whether the graph has been sent to the node that stores the refusal."""
    tasks: dict[asyncio.Task[Any], bool] = field(default_factory=dict)
    """Each task in which a gate is at work, and whether a tool runs in that task."""

    def note_response(self, message: AIMessage, reply: Reply) -> None:
        """Note what the model gate has given."""
        self.answered.clear()  # Some providers reuse the ids of calls.
        self.refusals.clear()
        self.passed.append((reply.text, list(reply.calls)))
        is_guided = self.turn.is_refusing() and not self.turn.has_ended()
        if not self.refusal and (reply.draft is None or is_guided):
            self.refusal = Refusal(message, reply)

    def refusal_id(self, proposed: str) -> str:
        """The one id under which the refusal is streamed and stored: the first that is proposed."""
        self.refusal_ids.append(proposed)
        return self.refusal_ids[0]

    async def tracked(self, work: Awaitable[T], is_tool: bool = False) -> T:
        """Await `work`, which is cancelled if the run ends first."""
        task = asyncio.current_task()
        assert task
        self.tasks[task] = is_tool
        try:
            return await work
        finally:
            self.tasks.pop(task, None)

    def cancel_tasks(self) -> None:
        """LangGraph leaves its tasks running when anyio cancels it, as on a client's disconnect."""
        for task, is_tool in self.tasks.items():
            if not is_tool:
                task.cancel()
            task.get_loop().call_later(_GRACE_SECONDS, self._cancel_late, task, is_tool)

    def _cancel_late(self, task: asyncio.Task[Any], is_tool: bool) -> None:
        """A model's task is cancelled until it ends: Python 3.11's `wait_for` can swallow that.

        A tool is cancelled only once, since a second cancellation would stop its clean-up.
        """
        if not (is_tool and task.cancelling()):
            task.cancel()
        if not is_tool and task in self.tasks:
            task.get_loop().call_later(_GRACE_SECONDS, self._cancel_late, task, is_tool)


@dataclass(frozen=True, slots=True)
class AgentSetup:
    """What all runs of one agent share."""

    guard: Guard
    model: Model | None
    """What orbitals ask, and what writes a guided refusal. A graph's may be unknown."""
    keys: StateKeys = StateKeys()
    is_hand_built: bool = False
    system_prompt: str | None = None
    """The agent's own fixed system text, which the atom's instructions follow."""
    tools_vary: bool = True
    """Whether one model call may be offered other tools than the next."""

    def start_run(self, conversation_id: str | None, context: Any, sync: bool) -> RunState:
        connector: Any = self.guard.connector
        asker = connector.inner and Asker(connector.inner, sync)
        system = "\n\n".join(filter(None, (self.system_prompt, self.guard.instructions)))
        turn = self.guard.start_turn(conversation_id, context, asker, instructions=system)
        return RunState(self, turn)


running: ContextVar[RunState | None] = ContextVar("chatomon_langchain_run", default=None)


def current_run() -> RunState:
    if (run := running.get()) is None:
        raise ChatomonConfigError(NOT_THE_GUARDED_GRAPH)
    return run
