"""The base class of checks, and the decorator that makes one from a function."""

import inspect
import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Iterable
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, overload

from chatomon._fingerprint import describe, digest
from chatomon._threads import Workers
from chatomon.errors import ChatomonConfigError
from chatomon.schemas import SIDES, ErrorPolicy, OrbitalContext, Side, Verdict
from chatomon.settings import (
    Configurable,
    Filled,
    Rule,
    Seconds,
    Text,
    Texts,
    has_settings,
    setting,
)

CheckFunction = Callable[[OrbitalContext], Verdict | Awaitable[Verdict]]

_WORD_BOUNDARY = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


@has_settings
class Orbital(Configurable, ABC):
    """A check. Subclass it with `check` and `calls_model`, or put `@orbital` on a function.

    One instance serves many turns at once, so an orbital must keep nothing about a turn on itself.
    """

    name: Filled[Text] = setting("The orbital's name in reports and annotations.", default=None)
    reads: Texts = setting(
        "The orbitals whose annotations this one needs. They must run earlier.", default=()
    )
    timeout: Seconds = setting("Seconds after which a check counts as an error.", default=30.0)
    on_error: ErrorPolicy = setting(
        'Whether an error ends the turn ("block") or lets the text pass ("allow").', default="block"
    )

    sides: ClassVar[frozenset[Side]] = frozenset(SIDES)
    """The sides on which the orbital can be used."""

    if TYPE_CHECKING:
        calls_model = False
        """Whether the check reaches a model or any remote service. Every subclass must set it."""

    edits = False
    """Whether the orbital is set up to edit text, which a member of a `Parallel` may not do."""

    piecewise = False
    """Whether the text after a settled point is checked the same without the text before it.

    If so, a stream hands each piece to `settled` and `check` once, not the whole reply so far.
    """

    lookbehind = 0
    """How many characters before a piece a `piecewise` check needs, as `ctx.preceding`."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        for claim in ("piecewise", "settled", "needs_no_check"):
            if _was_made_for_another_check(cls, claim):
                setattr(cls, claim, vars(Orbital)[claim])

    def __post_settings__(self) -> None:
        super().__post_settings__()
        if not isinstance(getattr(self, "calls_model", None), bool):
            raise ChatomonConfigError(
                f"{type(self).__name__} must say whether its check reaches a model or any remote "
                "service. Add this line to the class, with True if it does:\n\n"
                "    calls_model = False"
            )
        self.name = self.name or self.default_name()

    @classmethod
    def default_name(cls) -> str:
        """The class's name in snake case, without "Orbital"."""
        stem = cls.__name__.lstrip("_").removesuffix("Orbital") or "orbital"
        return _WORD_BOUNDARY.sub("_", stem).lower()

    @abstractmethod
    async def check(self, ctx: OrbitalContext) -> Verdict: ...

    def settled(self, text: str) -> int:
        """The length of the start of a streamed reply whose verdict no later text can change."""
        return 0

    def needs_no_check(self, piece: str, preceding: str = "") -> bool:
        """Whether `check` is sure to allow this piece of a stream, with this `ctx.preceding`.

        This only saves time. The whole reply is checked in any case.
        """
        return False

    def context_after(self, preceding: str, piece: str) -> str:
        """In a stream, the `ctx.preceding` of the piece after this piece. See `lookbehind`."""
        return (preceding + piece)[-self.lookbehind :]

    @property
    def streams(self) -> bool:
        """Whether the orbital can settle any text before the draft is whole."""
        return type(self).settled is not Orbital.settled and "check" not in vars(self)

    def advice(self, side: Side, max_tokens: int | None) -> str | None:
        """A warning for `build()` to give about using the orbital on this side, or `None`."""
        return None

    def named_tools(self) -> Collection[str]:
        """The tools on which the orbital's settings put a rule.

        A rule under a misspelt name would guard nothing, so each must be a tool of the agent.
        """
        return ()

    def fingerprint(self) -> str:
        """A hash of `config()`, by which reports show that a check has changed."""
        try:
            return digest(self.config())
        except TypeError as error:
            raise ChatomonConfigError(
                f"config() of the orbital {self.name!r} must be JSON-serialisable: {error}."
            ) from error

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {getattr(self, 'name', '')!r}>"


def _was_made_for_another_check(cls: type[Orbital], claim: str) -> bool:
    """Whether `cls` inherits the attribute `claim` from a class that has a different `check`.

    `settled` and the like are promises about one `check`. Another `check`, from a subclass or
    a mixin, may block text that the first would let a stream release.
    """
    claimant = next(base for base in cls.__mro__ if claim in vars(base))
    checkers = [base for base in cls.__mro__ if _is_concrete(vars(base).get("check"))]
    if claimant is Orbital or not checkers:
        return False
    if len(checkers) > 1 and cls.__mro__.index(checkers[0]) < cls.__mro__.index(claimant):
        return True
    # A claimant without a check, such as a mixin, speaks of the first check that it was joined to.
    heirs = (base for base in reversed(cls.__mro__) if claimant in base.__mro__)
    checks = (inspect.getattr_static(heir, "check", None) for heir in heirs)
    return next(filter(_is_concrete, checks), None) is not vars(checkers[0])["check"]


def _is_concrete(method: object) -> bool:
    return method is not None and not getattr(method, "__isabstractmethod__", False)


def _check_function(_: str, function: Any) -> Any:
    if not callable(function) or inspect.isclass(function):
        raise ChatomonConfigError(
            f"@orbital goes on a function, not on {function!r}. Its settings are keywords."
        )
    return function


@has_settings
class FunctionOrbital(Orbital):
    """The orbital that `@orbital` makes from a function."""

    function: Annotated[CheckFunction, Rule(_check_function)] = setting(
        "The check: a function from a context to a verdict.", kw_only=False, in_config=False
    )
    calls_model: bool = setting(
        "Whether the function reaches a model or any remote service.",
        default=False,
        in_config=False,
    )

    def __post_settings__(self) -> None:
        self.name = self.name or getattr(self.function, "__name__", type(self.function).__name__)
        super().__post_settings__()
        self.__doc__ = self.function.__doc__
        self._workers = Workers()
        if inspect.iscoroutinefunction(self.function):
            self.check = self.function  # type: ignore[assignment]

    async def check(self, ctx: OrbitalContext) -> Verdict:
        verdict = await self._workers.run(self.function, ctx)
        return await verdict if inspect.isawaitable(verdict) else verdict

    def config(self) -> dict[str, Any]:
        return {**super().config(), **describe(self.function)}


@overload
def orbital(
    function: CheckFunction,
    /,
    *,
    name: str | None = None,
    reads: Iterable[str] = (),
    timeout: float = 30.0,
    on_error: ErrorPolicy = "block",
    calls_model: bool = False,
) -> Orbital: ...
@overload
def orbital(
    *,
    name: str | None = None,
    reads: Iterable[str] = (),
    timeout: float = 30.0,
    on_error: ErrorPolicy = "block",
    calls_model: bool = False,
) -> Callable[[CheckFunction], Orbital]: ...
def orbital(
    function: CheckFunction | None = None, /, **options: Any
) -> Orbital | Callable[[CheckFunction], Orbital]:
    """Make an orbital of a function from a context to a verdict. A sync one runs in a thread."""
    if function is None:
        return lambda function: FunctionOrbital(function, **options)
    return FunctionOrbital(function, **options)
