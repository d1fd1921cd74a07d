"""A scenario, and what it takes to be left out."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar, get_args

from chatomon.conformance.bench import Bench
from chatomon.conformance.harness import Feature, Harness, Mode

Body = TypeVar("Body", bound=Callable[..., Awaitable[None]])


@dataclass(frozen=True)
class Scenario:
    name: str
    topic: str
    body: Callable[[Bench], Awaitable[None]]
    covers: tuple[str, ...]
    """Keys of `claims.CLAIMS`."""
    needs: tuple[Feature, ...]
    leak: bool
    """Whether an agent without a guard fails it with a `Leak`."""
    suits: Callable[[Mode], bool]
    """False for a mode in which it means nothing: a blocking call cannot be cancelled, say."""

    async def play(self, bench: Bench) -> None:
        try:
            await self.body(bench)
        except Exception as error:
            for fault in bench.server.faults:
                error.add_note(f"The model server rejected a request: {fault}")
            raise
        bench.assert_clean_exit()

    def excuse(self, harness: type[Harness], mode: Mode) -> str | None:
        """Why it is left out, if it is."""
        lacks = {**harness.lacks, **mode.lacks}
        lacking = next((need for need in self.needs if need in lacks), None)
        return lacking and f"lack of `{lacking}`: {lacks[lacking]}"


SCENARIOS: list[Scenario] = []


def scenario(
    *covers: str,
    needs: Sequence[Feature] = (),
    leak: bool = False,
    suits: Callable[[Mode], bool] = lambda mode: True,
    cases: Mapping[str, Any] | None = None,
) -> Callable[[Body], Body]:
    """Register a function of a bench. With `cases`, once for each, as its second argument."""

    def register(body: Body) -> Body:
        topic = body.__module__.rpartition(".")[2]
        variants: dict[str, Callable[[Bench], Awaitable[None]]] = {body.__name__: body}
        if cases:
            variants = {f"{body.__name__}.{k}": partial(_with, body, v) for k, v in cases.items()}
        for name, variant in variants.items():
            SCENARIOS.append(Scenario(name, topic, variant, covers, tuple(needs), leak, suits))
        return body

    return register


def _with(body: Callable[..., Awaitable[None]], case: Any, bench: Bench) -> Awaitable[None]:
    return body(bench, case)


def unexplained(harness: type[Harness]) -> list[str]:
    """What a harness leaves out without a good reason."""
    problems = []
    for lacks in (harness.lacks, *(mode.lacks for mode in harness.modes)):
        for feature, reason in lacks.items():
            if feature not in get_args(Feature):
                problems.append(f"{feature!r} is no feature. Only those in Feature can be lacked.")
            elif not isinstance(reason, str) or not reason.strip():
                problems.append(f"Give the reason why it lacks {feature!r}.")
    has: dict[Feature, bool] = {
        "streaming": any(mode.streamed for mode in harness.modes),
        "sync": any(mode.sync for mode in harness.modes),
    }
    for feature, present in has.items():
        if not present and feature not in harness.lacks:
            problems.append(f"Add a {feature} mode, or put {feature!r} in `lacks` with the reason.")
    return problems
