"""Limits on a tool's arguments, which a file writes where code would give a pydantic model."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from chatomon.errors import ChatomonConfigError
from chatomon.settings import (
    Configurable,
    PositiveInt,
    Setting,
    Text,
    Texts,
    has_settings,
    setting,
    settings_of,
)


@has_settings
class Limits(Configurable):
    """What one argument may be. A call without the argument is refused."""

    min: float | None = setting("The least number.", default=None)
    max: float | None = setting("The greatest number.", default=None)
    one_of: Texts | None = setting("The only values that are allowed.", default=None)
    max_chars: PositiveInt | None = setting("The most characters of a text.", default=None)
    pattern: Text | None = setting(
        "A regular expression, without look-around, that must match the whole text.", default=None
    )

    def __post_settings__(self) -> None:
        super().__post_settings__()
        is_number = self.min is not None or self.max is not None
        if [is_number, bool(self.one_of), bool(self.max_chars or self.pattern)].count(True) != 1:
            raise ChatomonConfigError(
                "Give min or max for a number, max_chars or pattern for a text, or else one_of."
            )
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ChatomonConfigError("min is greater than max.")
        if self.pattern:
            _require_pattern(self.pattern)

    def annotation(self) -> Any:
        from pydantic import BeforeValidator, Field

        if self.one_of:
            return Annotated[Literal[tuple(self.one_of)], BeforeValidator(_as_written)]
        if self.max_chars or self.pattern:
            whole = self.pattern and f"^(?:{self.pattern})$"
            field = Field(max_length=self.max_chars, pattern=whole)
            return Annotated[str, field, BeforeValidator(_as_written)]
        return Annotated[float, Field(ge=self.min, le=self.max, allow_inf_nan=False)]


def takes_limits(declared: Setting) -> bool:
    """Whether this is the setting `arguments` of the tool policy."""
    from chatomon.orbitals.tool_policy import ToolPolicyOrbital

    return declared is settings_of(ToolPolicyOrbital)["arguments"]


def model_of(limits: Mapping[str, Limits]) -> type:
    """A pydantic model that takes the arguments of a call if they keep to the limits."""
    from pydantic import Field, create_model

    if not limits:
        raise ChatomonConfigError("Name an argument, as in {amount: {max: 100}}.")
    # Under aliases, because an argument may have the name of an attribute of BaseModel.
    fields: dict[str, Any] = {
        f"argument_{number}": (each.annotation(), Field(alias=name))
        for number, (name, each) in enumerate(limits.items())
    }
    model: type = create_model("Arguments", **fields)
    model.limits = limits  # type: ignore[attr-defined]
    return model


def limits_of(rule: object) -> Mapping[str, Limits] | None:
    """The limits from which a tool's rule was made, if a file made it."""
    return getattr(rule, "limits", None)


def _require_pattern(pattern: str) -> None:
    from pydantic_core import SchemaError, SchemaValidator, core_schema

    try:
        SchemaValidator(core_schema.str_schema(pattern=pattern))
    except SchemaError as error:
        cause = str(error).rpartition("error: ")[2]
        raise ChatomonConfigError(f"The pattern is not valid: {cause}.") from None


def _as_written(value: object) -> object:
    """A file's values are texts, so 5 and true are compared as they are written in JSON."""
    return str(value).lower() if isinstance(value, int | float) else value
