"""What a test has the nucleus, its tools and the judges say."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from chatomon import _payload
from chatomon.engine.transcript import Item, ToolOutput, is_result, is_said, results_in
from chatomon.schemas import Draft, Message, Question, ToolCall
from chatomon.schemas.frozen import EMPTY

Answers = Sequence[Any] | Mapping[str, Sequence[Any]]
"""For `ctx.ask`, in order or by orbital name. Each is text, or a value to send as JSON."""


@dataclass(frozen=True)
class Call:
    """A tool call of the model, and what comes of it if it is let through."""

    name: str
    arguments: Mapping[str, Any] = EMPTY
    result: Any = "ok"
    """What the tool returns. A function is called with the arguments."""
    needs_approval: bool = False
    """If so, the turn pauses here."""
    is_reply: bool = False
    """If so, its result is the reply, and the model is not called again."""


@dataclass(frozen=True)
class Response:
    """A draft of the model. A text or a `Call` alone is short for one."""

    text: str = ""
    calls: Sequence[Call] = ()
    output: Any = None
    """Typed output: a value, or its JSON."""
    truncated: bool = False
    streamed: bool = False
    """If so, the text arrives bit by bit, and `BySentence` can cut it short."""

    def draft(self, number: int) -> Draft:
        calls = (ToolCall(c.name, c.arguments, f"{number}.{n}") for n, c in enumerate(self.calls))
        output = None if self.output is None else as_text(self.output)
        return Draft(self.text, tuple(calls), output, self.truncated, native=self)


Scripted = str | Call | Response


def as_response(scripted: Scripted) -> Response:
    if isinstance(scripted, str):
        return Response(scripted)
    return Response(calls=[scripted]) if isinstance(scripted, Call) else scripted


def as_items(history: Iterable[Message | Call]) -> Iterator[Item]:
    """A scripted history as a transcript, in which each call is followed by its result."""
    for number, step in enumerate(history):
        if isinstance(step, Call):
            yield (call := ToolCall(step.name, step.arguments, f"earlier.{number}"))
            yield ToolOutput(call.id, step.result)
        else:
            yield step


def as_history(items: Sequence[Item]) -> Iterator[Message | Call]:
    """A transcript as a scripted history. A call that has no result is left out."""
    results = results_in(items)
    for item in items:
        if is_said(item):
            yield item
        elif is_result(item):
            result = next(results)
            yield Call(result.name, dict(result.call.arguments), result.content)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else _payload.dumps(_payload.plain(value))


class OutOfScript(AssertionError):
    """The turn asked for more than the test had scripted."""


class Judges:
    """Gives scripted answers to the questions of orbitals."""

    def __init__(self, answers: Answers) -> None:
        by_name = answers if isinstance(answers, Mapping) else {}
        lists = by_name.values() if isinstance(answers, Mapping) else [answers]
        if any(isinstance(each, str | Mapping) for each in lists):
            raise TypeError("answers must be a list of answers, or a dict of such lists.")
        self._by_name = {name: deque(given) for name, given in by_name.items()}
        self._shared = deque(() if isinstance(answers, Mapping) else answers)

    def model_for(self, orbital: str) -> "_Answer | None":
        left = self._by_name.get(orbital, self._shared)
        return _Answer(as_text(left.popleft())) if left else None


@dataclass(frozen=True)
class _Answer:
    text: str

    async def ask(self, question: Question) -> Draft:
        return Draft(self.text)
