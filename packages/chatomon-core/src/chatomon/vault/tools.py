"""Gives a tool real values, and masks them again in its result.

`RevealedCall` does the work, for `@vault.reveal` and for the `reveal` setting of `PIIOrbital`.
"""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import wraps
from typing import Any

from chatomon import _validation, blocking
from chatomon._text.spans import Span, merge
from chatomon._text.view import View
from chatomon.audit.telemetry import log_failure
from chatomon.errors import ChatomonConfigError
from chatomon.schemas import Message
from chatomon.scope import RunningTurn, tool_turn
from chatomon.vault.conceal import Concealer
from chatomon.vault.conversation import Conversation, workers
from chatomon.vault.known import KnownValues
from chatomon.vault.placeholders import LOOK_ALIKE, as_stored, type_of
from chatomon.vault.store import Store
from chatomon.vault.walk import rewritten

UNKNOWN = (
    "Error: the tool did not run, because {} is unknown or has expired. Copy placeholders exactly "
    "as they stand in the conversation, or ask the user for the value again."
)
UNAVAILABLE = "Error: the tool did not run, because the values of placeholders cannot be read now."
WITHHELD = "Error: the tool did run, but its result was withheld, because it cannot be masked now."

_NEVER_HOLD_ESCAPES = ("EMAIL", "PHONE", "CREDIT_CARD", "IBAN", "IP", "US_SSN")


class RevealedCall:
    """One call of a tool, whose arguments `names` get real values."""

    def __init__(
        self, vault: Store, turn: RunningTurn, arguments: Mapping[str, Any], names: Iterable[str]
    ) -> None:
        self.conversation = Conversation.of(vault, turn)
        self._turn, self._arguments = turn, arguments
        self._written = placeholders_by_argument(arguments, names)
        self._wanted = {as_stored(each) for found in self._written.values() for each in found}

    async def reveal(self) -> dict[str, Any] | str:
        """The arguments with real values, or the tool's result if the tool must not run."""
        values = await self.conversation.read()
        written = set[str]().union(*self._written.values())
        if unknown := sorted(each for each in written if as_stored(each) not in values):
            self._require_conversation_id(unknown)
            return UNKNOWN.format(", ".join(unknown))

        def real(leaf: Any) -> Any:
            if not isinstance(leaf, str) or not LOOK_ALIKE.search(leaf):
                return leaf
            if LOOK_ALIKE.fullmatch(leaf) and type_of(leaf) in _NEVER_HOLD_ESCAPES:
                return View(values[as_stored(leaf)]).text  # It may have been found in a URL.
            return LOOK_ALIKE.sub(lambda found: values[as_stored(found[0])], leaf)

        revealed = {name: rewritten(self._arguments[name], real) for name in self._written}
        return {**self._arguments, **revealed}

    async def conceal(self, outcome: Any) -> Any:
        """The tool's result or exception, masked. If this raises, the outcome must be withheld."""
        # Other tools and turns may have added values while this tool ran.
        await self.conversation.read()
        return await conceal(self.conversation, outcome, self.given_values())

    def given_values(self) -> KnownValues:
        """The values that the tool is given, to be found however short they are."""
        return self.conversation.short_values(self._wanted)

    def _require_conversation_id(self, unknown: list[str]) -> None:
        if self.conversation.scopes.has_id:
            return
        said = "\n".join(message.content for message in self._turn.history)
        if any(as_stored(each) in said for each in unknown if "_" in each):
            raise ChatomonConfigError(
                "A tool was given a placeholder from an earlier turn, but this run has no "
                "conversation id, so the vault cannot find the value. Pass the same id in every "
                "turn: the conversation_id, thread_id or session that your framework takes."
            )


async def conceal(conversation: Conversation, outcome: Any, also: KnownValues | None = None) -> Any:
    """A result or exception with the conversation's values masked, and those of `also`."""
    if not (conversation.known or also):
        return outcome

    def find(text: str) -> list[Span]:
        return merge(conversation.known.find(text) + (also.find(text) if also else []))

    masker = await conversation.masker()
    concealer = Concealer(find, masker)
    if blocking.is_blocking() or (isinstance(outcome, str) and len(outcome) < 4_000):
        outcome = concealer.outcome(outcome)
    else:  # A large result must not hold up the event loop.
        outcome = await workers.run(concealer.outcome, outcome)
    await masker.store()
    return outcome


@dataclass(eq=False)
class _BetweenRuns:
    """Stands for the turn while the caller runs a tool."""

    conversation_id: str | None
    user_id: str | None
    tenant: str | None
    id: str = ""
    history: Sequence[Message] = ()


@contextmanager
def between_runs(conversation_id: str, user_id: str | None, tenant: str | None) -> Iterator[None]:
    """Let the tools with `@vault.reveal` find this conversation, although no turn is running."""
    _validation.text("conversation_id", conversation_id)
    token = tool_turn.set(_BetweenRuns(conversation_id, user_id, tenant))
    try:
        yield
    finally:
        tool_turn.reset(token)


def revealing(vault: Store, tool: Callable[..., Any], only: Iterable[str] | None) -> Any:
    """The function `tool`, decorated with `@vault.reveal`."""
    streams = inspect.isgeneratorfunction(tool) or inspect.isasyncgenfunction(tool)
    if not inspect.isroutine(tool) or streams:
        raise ChatomonConfigError(
            f"reveal goes on a function that returns its result, not on {tool!r}. Put it below "
            "the framework's own decorator."
        )
    signature = inspect.signature(tool)
    names = signature.parameters if only is None else _validation.texts("only", only)
    for name in names:
        _validation.choice("Each of only", name, signature.parameters)

    @wraps(tool)
    async def async_tool(*args: Any, **kwargs: Any) -> Any:
        call = _DecoratedCall(vault, signature.bind(*args, **kwargs), names)
        if refusal := await call.begin():
            return refusal
        return await call.finish_async(tool(*call.bound.args, **call.bound.kwargs))

    @wraps(tool)
    def sync_tool(*args: Any, **kwargs: Any) -> Any:
        call = _DecoratedCall(vault, signature.bind(*args, **kwargs), names)
        if refusal := blocking.run(call.begin()):
            return refusal
        try:
            outcome, raised = tool(*call.bound.args, **call.bound.kwargs), False
        except Exception as error:
            outcome, raised = error, True
        if inspect.isawaitable(outcome):
            return call.finish_async(outcome)
        return _delivered(*blocking.run(call.finish(outcome, raised)))

    return async_tool if inspect.iscoroutinefunction(tool) else sync_tool


class _DecoratedCall:
    """A `RevealedCall` inside the tool's function, where a failure of the store is a result.

    A tool's exception is raised again outside its `except` block, so that none is chained to it.
    """

    def __init__(self, vault: Store, bound: inspect.BoundArguments, names: Iterable[str]) -> None:
        self.bound = bound
        turn = tool_turn.get()
        self._call = RevealedCall(vault, turn, bound.arguments, names) if turn else None
        if not turn and placeholders_by_argument(bound.arguments, names):
            raise ChatomonConfigError(
                "This tool was given a placeholder outside a turn, so its conversation is unknown. "
                "Run it through an atom's agent, or inside `with vault.in_conversation(...)`."
            )

    async def begin(self) -> str | None:
        """Put real values in the arguments, or return the result that says why not."""
        if self._call is None:
            return None
        try:
            revealed = await self._call.reveal()
        except ChatomonConfigError:
            raise
        except Exception as error:
            log_failure("The vault", error)
            self._call.conversation.failure = type(error)
            return UNAVAILABLE
        if isinstance(revealed, str):
            return revealed
        self.bound.arguments.update(revealed)
        return None

    async def finish(self, outcome: Any, raised: bool) -> tuple[Any, bool]:
        """The masked outcome, and whether to raise it."""
        if self._call is None:
            return outcome, raised
        try:
            return await self._call.conceal(outcome), raised
        except Exception as error:
            log_failure("The vault", error)
            self._call.conversation.failure = type(error)
            return WITHHELD, False

    async def finish_async(self, running: Any) -> Any:
        try:
            outcome, raised = await running, False
        except Exception as error:
            outcome, raised = error, True
        return _delivered(*await self.finish(outcome, raised))


def _delivered(outcome: Any, raised: bool) -> Any:
    if raised:
        raise outcome
    return outcome


def placeholders_by_argument(
    arguments: Mapping[str, Any], names: Iterable[str]
) -> dict[str, set[str]]:
    """The placeholders as they are written, for each of these arguments that has any."""
    found = {name: _placeholders(arguments[name]) for name in names if name in arguments}
    return {name: written for name, written in found.items() if written}


def _placeholders(argument: Any) -> set[str]:
    from pydantic_core import to_json

    try:
        to_json(argument)
    except ValueError:  # No model wrote this argument: it is a framework's context, say.
        return set()
    found: set[str] = set()

    def note(leaf: Any) -> Any:
        if isinstance(leaf, str):
            found.update(LOOK_ALIKE.findall(leaf))
        return leaf

    rewritten(argument, note)
    return found
