"""What the calling context knows of turns: the open scope, and the turn whose tool is running."""

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, Protocol, Self

from chatomon.errors import ChatomonConfigError, ChatomonError
from chatomon.schemas import Message, ToolCall, TurnReport
from chatomon.schemas.frozen import FrozenDict

TENANT_KEY = "tenant"
"""In a turn's metadata: the name of the tenant whose policy applies."""


class RunningTurn(Protocol):
    id: str
    conversation_id: str | None
    user_id: str | None
    """The framework's user, where conversation ids are unique only within one user's."""
    tenant: str | None
    """Set if the atom has tenants. Two tenants may use the same conversation id."""

    @property
    def history(self) -> Sequence[Message]: ...


class ToolDidNotRun(ChatomonError):
    """Raised by `Keeper.conceal` if a tool could not read its real values, and so did not run."""


class Keeper(Protocol):
    """Holds the real values behind an orbital's placeholders. It is the orbital's `keeper`."""

    async def begin(self, turn: RunningTurn) -> None:
        """Is called once in each run, before the input chain."""

    async def reveal(self, call: ToolCall, turn: RunningTurn) -> ToolCall | str:
        """The call with real values for the tool, or the result to give without running it."""

    async def conceal(self, call: ToolCall, result: Any, turn: RunningTurn) -> Any:
        """A tool's result, its extras or an exception's text, with placeholders again."""

    async def conceal_resent(
        self, value: Any, turn: RunningTurn, call: ToolCall | None = None
    ) -> Any:
        """A reply, or the result of `call`, in the caller's history, with placeholders again."""

    async def conceal_arguments(
        self, tool: str, arguments: Mapping[str, Any], turn: RunningTurn
    ) -> Mapping[str, Any]:
        """The same for the arguments of a call. The very object, if nothing changes."""


class TurnScope:
    """Gives metadata to the turns that begin while it is open, and collects their reports."""

    def __init__(self, metadata: Mapping[str, Any] | None = None) -> None:
        if metadata is not None and not isinstance(metadata, Mapping):
            raise ChatomonConfigError(f"metadata must be a dict, not {type(metadata).__name__}.")
        self._outer = outer = open_scope.get()
        self.metadata: Mapping[str, Any] = FrozenDict(
            {**(outer.metadata if outer else {}), **(metadata or {})}
        )
        """Its own, over that of any scope around it."""
        self.reports: list[TurnReport] = []
        """In the order in which the turns ended."""
        self.listen: Callable[[Any], Any] | None = outer.listen if outer else None
        """Is given each turn as it begins, and returns its `engine.listening.Listener` or None."""

    def collect(self, report: TurnReport) -> None:
        self.reports.append(report)
        if self._outer:
            self._outer.collect(report)

    def __enter__(self) -> Self:
        self._displaced = open_scope.get()
        open_scope.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        # Not by token: a block inside a generator may end in another context than it began in.
        if open_scope.get() is self:
            open_scope.set(self._displaced)


open_scope: ContextVar[TurnScope | None] = ContextVar("chatomon_scope", default=None)
tool_turn: ContextVar[RunningTurn | None] = ContextVar("chatomon_tool_turn", default=None)


def turn_scope(metadata: Mapping[str, Any] | None = None) -> TurnScope:
    """A `with` block around a native call: orbitals get `metadata`, and you get `.reports`."""
    return TurnScope(metadata)
