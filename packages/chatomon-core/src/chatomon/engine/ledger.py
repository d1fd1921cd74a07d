"""The tool steps of one turn: which calls may run, and which results have been checked."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from chatomon.engine import wording
from chatomon.engine.transcript import HOSTED_KEY, hosted_result
from chatomon.errors import ToolFailed
from chatomon.schemas import ToolCall, ToolResult
from chatomon.schemas.context import Part


class Passed(NamedTuple):
    """What the tool-result chain made of a text."""

    text: str
    withheld: bool = False


@dataclass(slots=True, eq=False)
class ToolStep:
    """One call, with what has been checked of the answers to it."""

    call: ToolCall
    """As orbitals saw it."""
    passed: dict[tuple[Part, str], Passed] = field(default_factory=dict)
    """What was made of each text that answered the call, and of each edit of such a text."""

    def note_passed(self, part: Part, text: str, passed: Passed) -> None:
        self.passed[part, text] = self.passed[part, passed.text] = passed


class ToolLedger:
    """An id does not identify a call: some providers give none, and some repeat them."""

    def __init__(self) -> None:
        self.results: tuple[ToolResult, ...] = ()
        """This turn's, from before a pause too, as the model reads them."""
        self.earlier_results: Sequence[ToolResult] = ()
        self._hosted: tuple[str, ...] = ()
        """The tools that the provider has run in this turn."""
        self._steps: dict[str, list[ToolStep]] = {}
        """By the id of the call, oldest first."""
        self._results: dict[ToolStep, ToolResult] = {}
        self._waiting: dict[ToolStep, None] = {}
        """The steps, in order, whose calls have passed their chain and have no result yet."""
        self._unchecked: set[ToolStep] = set()
        """The steps from before a pause that have no result, and have not passed in this run."""
        self._cleared: set[tuple[str, str]] = set()
        """The name and the arguments of each call that has passed. A tool may change the dict."""
        self._originals: dict[ToolFailed, BaseException] = {}
        """A tool's own exception, by the exception that stands in for it."""

    def resume(self, calls: Iterable[ToolCall], results: Iterable[ToolResult]) -> None:
        """Take in the steps from before a pause."""
        steps = {id(call): self._add(call) for call in calls}
        for result in results:
            step = steps.get(id(result.call)) or self._add(result.call)
            step.note_passed("text", result.content, Passed(result.content))
            self._results[step] = result
        self._unchecked |= set(steps.values()) - self._results.keys()
        self._list_results()

    def note_hosted(self, names: Iterable[str]) -> None:
        self._hosted = tuple(dict.fromkeys((*self._hosted, *names)))
        self._list_results()

    def hosted_metadata(self) -> dict[str, list[str]]:
        """To store with each reply, so that later turns know what the model has read."""
        return {HOSTED_KEY: list(self._hosted)} if self._hosted else {}

    def earlier_versions(self, calls: Sequence[ToolCall]) -> set[ToolStep]:
        """The steps that these calls replace, if a hook or a person may have edited the calls.

        Each call replaces one step at most. A step that is still unchecked comes first, so that
        the calls of a paused response are not taken for edits of each other.
        """
        found: set[ToolStep] = set()
        for call in calls:
            step = self._find(call, self._unchecked - found)
            if step is None and call.id:
                step = self._find(call, self._waiting.keys() - found)
            if step:
                found.add(step)
        return found

    def accept(self, calls: Sequence[ToolCall], replaced: Collection[ToolStep] = ()) -> None:
        """Note calls that have passed the tool-call chain, in place of the `replaced` steps."""
        for step in replaced:
            self.drop(step)
        for call in calls:
            self._waiting[self._add(call)] = None
            self._cleared.add((call.name, call.arguments_json))

    def start(self, call: ToolCall) -> ToolStep:
        """Note that a call which has passed is about to run."""
        step = self._find(call, self._waiting)
        if step and step.call == call and not self._is_unchecked(call):
            return step
        self.accept([call], self.earlier_versions([call]))
        return self._steps[call.id][-1]

    def is_cleared(self, call: ToolCall) -> bool:
        """Whether the call has passed. An equal call that has passed clears no paused call."""
        return (call.name, call.arguments_json) in self._cleared and not self._is_unchecked(call)

    def refuse(self, call: ToolCall) -> str:
        """Note that a call will not run, and return the notice that answers it."""
        if not self._is_unchecked(call) and (step := self._find(call, self._waiting)):
            self.drop(step)
        return wording.NOT_RUN

    def drop(self, step: ToolStep) -> None:
        """Note that a step waits no longer, neither for its check nor for its result."""
        self._waiting.pop(step, None)
        self._unchecked.discard(step)

    def latest(self, call_id: str) -> ToolCall | None:
        steps = self._steps.get(call_id)
        return steps[-1].call if steps else None

    def step(self, call: ToolCall) -> ToolStep:
        """The step of a call. A connector may know only the call's id, or its real values."""
        steps = self._steps_like(call)
        equal = [step for step in steps if step.call == call]
        for open_steps in self._waiting, self._unchecked:
            for step in equal or steps:
                if step in open_steps:
                    return step
        known = equal or (steps if call.id else [])
        return known[-1] if known else self._add(call)

    def others(self, besides: Collection[ToolStep]) -> tuple[ToolCall, ...]:
        """The calls that the turn has let through, apart from the steps under check."""
        waiting = (step for step in self._waiting if step not in besides)
        return tuple([step.call for step in (*self._results, *waiting)])

    def record(self, step: ToolStep, text: str) -> None:
        """Note a call's result. A second result, from a user's hook, replaces the first."""
        self.drop(step)
        self._results[step] = ToolResult(step.call, text)
        self._list_results()

    def is_waiting(self, step: ToolStep) -> bool:
        return step in self._waiting

    def stand_in(self, original: BaseException, stand_in: ToolFailed) -> None:
        """Note the exception that the framework is given in place of a tool's own."""
        self._originals[stand_in] = original

    def original(self, error: BaseException) -> BaseException:
        """The tool's own exception if `error` stands in for one, and otherwise `error`."""
        return self._originals.get(error, error) if isinstance(error, ToolFailed) else error

    def _list_results(self) -> None:
        self.results = (*map(hosted_result, self._hosted), *self._results.values())

    def _add(self, call: ToolCall) -> ToolStep:
        step = ToolStep(call)
        self._steps.setdefault(call.id, []).append(step)
        return step

    def _steps_like(self, call: ToolCall) -> list[ToolStep]:
        return [step for step in self._steps.get(call.id, ()) if call.name in ("", step.call.name)]

    def _is_unchecked(self, call: ToolCall) -> bool:
        return bool(self._unchecked and self._find(call, self._unchecked))

    def _find(self, call: ToolCall, among: Collection[ToolStep]) -> ToolStep | None:
        """The step of this very call, or else the first with its id and name."""
        steps = [step for step in self._steps_like(call) if step in among]
        return next((step for step in steps if step.call == call), next(iter(steps), None))
