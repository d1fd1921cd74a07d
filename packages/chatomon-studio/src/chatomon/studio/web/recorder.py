"""Listens at the gates, and notes each model call and each tool of a run as it happens."""

from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager
from dataclasses import dataclass, replace

from chatomon.engine import Aside, Item, Nucleus, Request
from chatomon.schemas import Draft, ToolCall
from chatomon.studio.paragraphs import ReplyListener
from chatomon.studio.web.failures import Failure


@dataclass(eq=False)
class SentRequest:
    """One call to the model. Times are seconds since the run's turn began."""

    started: float
    attempt: int
    prepared: tuple[Item, ...] | None
    """What the framework prepared, or `None` if the connector does not say."""
    request: Request
    """What the gate added."""
    draft: Draft
    """The response, or as much of its text as has come."""
    is_whole: bool = False
    is_supplied: bool = False
    """Whether the draft came from outside the gate, so that its request is not known."""
    failure: Failure | None = None
    ended: float | None = None


@dataclass(eq=False)
class ToolRun:
    """One call that was cleared to run. Without a result or a failure, its outcome is unknown."""

    started: float
    call: ToolCall
    result: str | None = None
    """Before any check. For a tool that raised, the exception's message."""
    failure: Failure | None = None
    ended: float | None = None


class Recorder(ReplyListener):
    """The `Listener` of one run of an atom."""

    def __init__(self, atom_name: str) -> None:
        super().__init__(atom_name)
        self.requests: list[SentRequest] = []
        self.tools: list[ToolRun] = []

    def wrap_model(self, nucleus: Nucleus) -> "_RecordedModel":
        super().wrap_model(nucleus)
        return _RecordedModel(self, nucleus)

    @contextmanager
    def sending(self, nucleus: Nucleus, request: Request) -> Iterator[SentRequest]:
        items = nucleus.prepared_items()
        prepared = None if items is None else tuple(items)
        sent = SentRequest(self._now(), self._turn.attempt, prepared, request, Draft())
        self.requests.append(sent)
        try:
            yield sent
        except Exception as error:
            sent.failure = Failure.of(error)
            raise
        finally:
            sent.ended = self._now()

    def on_supplied(self, draft: Draft) -> None:
        super().on_supplied(draft)
        now, draft = self._now(), replace(draft, native=None)
        sent = SentRequest(now, self._turn.attempt, None, Request(), draft, ended=now)
        sent.is_whole = sent.is_supplied = True
        self.requests.append(sent)

    def on_tool_start(self, call: ToolCall) -> None:
        super().on_tool_start(call)
        if not any(run.call == call for run in self._unfinished_tools()):
            self.tools.append(ToolRun(self._now(), call))

    def on_tool_error(self, call: ToolCall, error: BaseException) -> None:
        run = self._finish(call)
        run.failure = run.failure or Failure.of(error)

    def on_tool_result(self, call: ToolCall, text: str) -> None:
        run = self._finish(call)
        run.result = text if run.result is None else run.result

    def forget_paused(self, pending: tuple[ToolCall, ...]) -> None:
        """Some frameworks ask for an approval only after the gate has cleared the call."""
        waiting = {(call.id, call.name) for call in pending}
        self.tools = [
            run for run in self.tools if run.ended or (run.call.id, run.call.name) not in waiting
        ]

    def waiting_for(self) -> str:
        """What the run is waiting for now, in words."""
        if names := dict.fromkeys(run.call.name for run in self._unfinished_tools()):
            return f"the tool{'s' * (len(names) > 1)} {', '.join(names)}"
        return "the model" if any(sent.ended is None for sent in self.requests) else "the checks"

    def _now(self) -> float:
        return self._turn.journal.elapsed()

    def _unfinished_tools(self) -> list[ToolRun]:
        return [run for run in self.tools if run.ended is None]

    def _finish(self, call: ToolCall) -> ToolRun:
        """The run of a call that has been answered. A hook may answer one that never started."""
        run = next((run for run in reversed(self.tools) if run.call == call), None)
        if run is None:
            self.tools.append(run := ToolRun(self._now(), call))
        run.ended = run.ended or self._now()
        # A call is cleared again, under the same id, if a hook has changed its arguments.
        self.tools = [
            other
            for other in self.tools
            if other.ended or other.started > run.started or not _share_id(other.call, call)
        ]
        return run


def _share_id(one: ToolCall, other: ToolCall) -> bool:
    return bool(one.id) and (one.id, one.name) == (other.id, other.name)


@dataclass(frozen=True)
class _RecordedModel:
    recorder: Recorder
    nucleus: Nucleus

    async def call(self, request: Request) -> Draft:
        with self.recorder.sending(self.nucleus, request) as sent:
            draft = await self.nucleus.call(request)
            sent.draft, sent.is_whole = replace(draft, native=None), True
        return draft

    async def stream(self, request: Request) -> AsyncGenerator[str | Aside | Draft, None]:
        texts: list[str] = []
        with self.recorder.sending(self.nucleus, request) as sent:
            try:
                async with aclosing(self.nucleus.stream(request)) as pieces:
                    async for piece in pieces:
                        if isinstance(piece, Draft):
                            sent.draft, sent.is_whole = replace(piece, native=None), True
                        elif isinstance(piece, str):
                            texts.append(piece)
                        yield piece
            finally:
                if not sent.is_whole:
                    sent.draft = Draft("".join(texts))
