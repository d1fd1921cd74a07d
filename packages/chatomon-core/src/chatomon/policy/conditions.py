"""What `when` and `unless` can ask of a turn."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Annotated, Any

from chatomon import _validation
from chatomon.errors import ChatomonConfigError
from chatomon.policy.values import MEANT_AS
from chatomon.schemas import OrbitalContext
from chatomon.settings import Configurable, Filled, Rule, Texts, has_settings, setting


@has_settings
class Condition(Configurable):
    """Holds if each of its parts holds."""

    metadata: Filled[Mapping[str, list[str]]] = setting(
        "For some keys of the turn's metadata, the values of which each must have one.",
        default=None,
    )
    tool: Texts = setting("The tools of which the call or result must be from one.", default=())
    score_above: Filled[Mapping[str, float]] = setting(
        "For some earlier orbitals, a number that the score of each must be above.", default=None
    )
    function: Annotated[Callable[[OrbitalContext], object], Rule(_validation.reply)] | None = (
        setting("A function of the context, which must return true.", default=None)
    )

    def __post_settings__(self) -> None:
        super().__post_settings__()
        self.metadata, self.score_above = self.metadata or {}, self.score_above or {}
        if not (self.metadata or self.tool or self.score_above or self.function):
            raise ChatomonConfigError("A condition needs metadata, tool, score_above or function.")
        if not all(self.metadata.values()):
            raise ChatomonConfigError("Each key in metadata needs at least one value.")

    def holds(self, ctx: OrbitalContext) -> bool | None:
        """`None` if that depends on a score which is missing, since its check failed."""
        if self.tool and (ctx.tool is None or ctx.tool.name not in self.tool):
            return False
        if not all(_is_among(ctx.metadata.get(key), v) for key, v in self.metadata.items()):
            return False
        if self.function and not self.function(ctx):
            return False
        scores = [(ctx.annotations.get(n, {}).get("score"), v) for n, v in self.score_above.items()]
        if any(score is not None and score <= least for score, least in scores):
            return False
        return None if any(score is None for score, _ in scores) else True


@dataclass(frozen=True)
class Predicate:
    """The predicate of a `When`. In doubt, the orbital runs."""

    condition: Condition
    is_unless: bool
    line: int

    def __call__(self, ctx: OrbitalContext) -> bool:
        holds = self.condition.holds(ctx)
        return holds is None or holds != self.is_unless

    def config(self) -> dict[str, Any]:
        """What the predicate asks, so that a change to it can be noticed."""
        return {"unless" if self.is_unless else "when": self.condition.config()}


def _is_among(value: object, wanted: Collection[str]) -> bool:
    """A file's values are texts. Of a list, such as a user's roles, one item is enough."""
    if isinstance(value, list | tuple | set | frozenset):
        return any(_is_among(item, wanted) for item in value)
    if isinstance(value, Enum):
        value = value.value
    if isinstance(value, bool):
        return any(each.lower() in MEANT_AS[value] for each in wanted)
    return value is not None and str(value) in wanted
