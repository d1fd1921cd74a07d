"""The neutral chat: one way to talk to the agent of any connector."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import aclosing
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from chatomon.engine.transcript import Item, NeutralTranslator, Translator, is_said
from chatomon.errors import ChatomonConfigError
from chatomon.schemas import Message, ToolCall, TurnReport
from chatomon.scope import turn_scope


@dataclass(frozen=True, slots=True)
class Attachment:
    media_type: str
    data: bytes


Parts = Sequence[str | Attachment]
"""One user message."""


@dataclass(frozen=True, slots=True)
class Approval:
    """A person's decision on a call that paused the run."""

    call: ToolCall
    approved: bool = True
    arguments: Mapping[str, Any] | None = None
    """Other arguments to run it with."""
    note: str | None = None
    """For the model, with a denial."""


@dataclass(frozen=True, slots=True)
class Finished:
    """How a native run ended."""

    text: str
    """The last reply, as the user saw it. For typed output, its JSON."""
    output: Any = None
    """The typed output, if the agent has one."""
    pending: tuple[ToolCall, ...] = ()
    """The calls that wait for approval."""


@dataclass(frozen=True, slots=True)
class Answer:
    """The fields of `Finished`, with the run's report."""

    text: str
    output: Any
    pending: tuple[ToolCall, ...]
    report: TurnReport


@dataclass(frozen=True, slots=True)
class Snapshot:
    """All that a chat had stored at one moment, tool steps included."""

    items: tuple[Item, ...] = ()
    native: Sequence[Any] = ()
    """The framework's own messages."""
    source: "type[Chat] | None" = None
    """The class of chat that can take `native` back."""

    @property
    def messages(self) -> list[Message]:
        """What the user and the assistant said."""
        return list(filter(is_said, self.items))


class Chat(ABC):
    """A conversation with a built agent, kept where its framework keeps conversations.

    A connector implements `run` and `history`. If it stores tool steps, it implements
    `native_history` in place of `history`, and stores `opening` before the first run.
    """

    answer: Answer | None = None
    """Of the last run, once it has ended well."""
    report: TurnReport | None = None
    """Of the last run, however it ended."""
    on_event: Callable[[object], None] | None = None
    """Is shown every native event and result that the framework gives its caller."""

    def __init__(self, conversation_id: str | None = None) -> None:
        self.conversation_id = conversation_id or secrets.token_hex(16)
        self.opening: list[Any] = []
        """The framework's messages with which the conversation begins."""

    async def send(
        self, *given: str | Parts | Approval, metadata: Mapping[str, Any] | None = None
    ) -> Answer:
        """Run a turn on one or more messages, or resume a paused one with its approvals."""
        async for _ in self._turn(given, metadata, streamed=False):
            pass
        assert self.answer
        return self.answer

    def stream(
        self, *given: str | Parts | Approval, metadata: Mapping[str, Any] | None = None
    ) -> AsyncGenerator[str, None]:
        """`send`, yielding text as the user would see it. Afterwards, read `answer`."""
        return self._turn(given, metadata, streamed=True)

    async def history(self) -> list[Message]:
        """The messages that are stored."""
        if type(self).native_history is Chat.native_history:
            raise NotImplementedError(f"{type(self).__name__} needs history or native_history.")
        return (await self.snapshot()).messages

    @abstractmethod
    def run(
        self, messages: Sequence[Parts], approvals: Sequence[Approval], *, streamed: bool
    ) -> AsyncGenerator[str | Finished, None]:
        """Run the native agent once. Yield its text if `streamed`, and last of all `Finished`."""

    async def native_history(self) -> tuple[Translator[Any], Sequence[Any]]:
        """The translator of the framework's messages, and those that are stored."""
        return NeutralTranslator(), await self.history()

    def open_with(self, native: list[Any]) -> None:
        """Begin with these messages from `native_history`, in place of the given history."""
        self.opening = native

    async def snapshot(self) -> Snapshot:
        translator, native = await self.native_history()
        return Snapshot(tuple(translator.items(native)), tuple(native), type(self))

    def restore(self, snapshot: Snapshot) -> None:
        """Give a new chat, opened with the snapshot's `messages`, the snapshot's tool steps too.

        A chat of another framework keeps only the messages.
        """
        if snapshot.source is type(self):
            self.open_with(deepcopy(list(snapshot.native)))

    def observe(self, event: object) -> None:
        if self.on_event:
            self.on_event(event)

    async def _turn(
        self,
        given: Sequence[str | Parts | Approval],
        metadata: Mapping[str, Any] | None,
        streamed: bool,
    ) -> AsyncGenerator[str, None]:
        if not given:
            raise ChatomonConfigError("Send at least one message or approval.")
        approvals = [item for item in given if isinstance(item, Approval)]
        messages = [[m] if isinstance(m, str) else m for m in given if not isinstance(m, Approval)]
        self.answer = self.report = finished = None
        scope = turn_scope(metadata)
        try:
            async with aclosing(self.run(messages, approvals, streamed=streamed)) as run:
                while True:
                    with scope:  # Only for the step: the consumer's turns are not ours.
                        piece = await anext(run, None)
                    if piece is None:
                        break
                    if isinstance(piece, Finished):
                        finished = piece
                    elif piece:
                        yield piece
        finally:
            # A guarded agent inside a tool reports too, and earlier.
            self.report = scope.reports[-1] if scope.reports else None
        if finished is None or self.report is None:
            raise ChatomonConfigError("The run gave no report. Open chats on agents from build().")
        self.answer = Answer(finished.text, finished.output, finished.pending, self.report)
