"""Which tools the model may call, with what, and how often."""

import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Annotated, Any

from pydantic import BaseModel, ValidationError

from chatomon import _payload, _validation
from chatomon.errors import ChatomonConfigError
from chatomon.orbitals.base import Orbital
from chatomon.schemas import OrbitalContext, ToolCall, Verdict
from chatomon.schemas.frozen import FrozenDict
from chatomon.settings import (
    Filled,
    PositiveInt,
    Reply,
    Rule,
    Texts,
    has_settings,
    setting,
)

ArgumentRule = type[BaseModel] | Callable[[Mapping[str, Any]], object]


def _argument_rules(name: str, rules: Any) -> Mapping[str, ArgumentRule]:
    if not isinstance(rules, Mapping):
        raise ChatomonConfigError(f'{name} must map tools to rules, such as {{"refund": Refund}}.')
    for tool, rule in rules.items():
        _validation.text(f"Each tool in {name}", tool)
        usable = issubclass(rule, BaseModel) if isinstance(rule, type) else callable(rule)
        if not usable or inspect.iscoroutinefunction(rule):
            raise ChatomonConfigError(
                f"The rule for {tool!r} must be a pydantic model or a plain function of the "
                f"arguments, not {rule!r}. For a rule that waits, write an @orbital."
            )
    return rules


@has_settings
class ToolPolicyOrbital(Orbital):
    """Refuses a tool call that breaks the policy, and tells the model why."""

    sides = frozenset({"tool_call"})
    calls_model = False

    allow: Texts | None = setting(
        "The only tools that may be called. By default, all may be.", default=None
    )
    arguments: Filled[Annotated[Mapping[str, ArgumentRule], Rule(_argument_rules)]] = setting(
        "For each tool, a pydantic model that its arguments must fit, or a quick function that "
        "takes the arguments and returns whether they may be used.",
        default=None,
    )
    max_calls: PositiveInt | None = setting(
        "The most calls in one turn, of all tools together.", default=None
    )
    reply: Reply | None = setting(
        "A refused call ends the turn with these words. By default the model tries again.",
        default=None,
    )

    def __post_settings__(self) -> None:
        super().__post_settings__()
        self.arguments = FrozenDict(self.arguments or {})
        if self.allow is None and not self.arguments and self.max_calls is None:
            raise ChatomonConfigError("ToolPolicyOrbital needs allow, arguments or max_calls.")
        if self.allow is not None:
            self.allow = tuple(sorted(self.allow))
            if unlisted := self.arguments.keys() - self.allow:
                raise ChatomonConfigError(
                    f"arguments has a rule for {min(unlisted)!r}, which is not in allow. Add it "
                    "there, or correct the name."
                )

    def named_tools(self) -> Collection[str]:
        # Not `allow`: a misspelt name there fails safe, as the real tool is then refused. So one
        # list can serve several agents that each have only some of its tools.
        return tuple(self.arguments)

    async def check(self, ctx: OrbitalContext) -> Verdict:
        if ctx.tool is None:
            raise ChatomonConfigError("ToolPolicyOrbital checks tool calls: ctx.tool must be set.")
        name = ctx.tool.name
        if self.allow is not None and name not in self.allow:
            permitted = ", ".join(self.allow) or "none"
            return self._refuse(ctx, "tool_not_allowed", f"The tools allowed are: {permitted}.")
        if self.max_calls is not None and len(ctx.tool_calls) >= self.max_calls:
            why = f"The limit of tool calls in one turn is {self.max_calls}."
            return self._refuse(ctx, "too_many_tool_calls", why)
        if name in self.arguments and (fault := _argument_fault(self.arguments[name], ctx.tool)):
            return self._refuse(ctx, "tool_arguments_refused", f"The arguments of {name} {fault}.")
        return Verdict.allow()

    def _refuse(self, ctx: OrbitalContext, reason: str, why: str) -> Verdict:
        if self.reply is not None:
            return Verdict.block(_validation.render(self.reply, ctx), reason=reason)
        return Verdict.block(guidance=f"A call was refused and did not run. {why}", reason=reason)


def _argument_fault(rule: ArgumentRule, call: ToolCall) -> str | None:
    """What is wrong with the arguments, as the end of "The arguments of the tool ..."."""
    if not call.is_parsed:  # A framework may repair the JSON, and run what no rule has seen.
        return "are not a valid JSON object"
    if isinstance(rule, type) and issubclass(rule, BaseModel):
        try:  # As JSON, so that a strict model takes dates and enums as a model must write them.
            rule.model_validate_json(_payload.render(dict(call.arguments))[0])
        except ValidationError as error:
            problems = _payload.dumps([[list(e["loc"]), e["msg"]] for e in error.errors()[:5]])
            return f"have these faults, as JSON pairs of place and fault: {problems}"
        return None
    passed = rule(call.arguments)  # type: ignore[call-arg]
    if inspect.isawaitable(passed) or isinstance(passed, str | Verdict):  # These are always true.
        raise ChatomonConfigError(f"A rule must return True or False, not {type(passed).__name__}.")
    return None if passed else "are outside the policy"
