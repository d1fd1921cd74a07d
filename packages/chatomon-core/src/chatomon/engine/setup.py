"""An atom's chains and settings, validated once and shared by all of its turns."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from chatomon import _validation
from chatomon.audit.capture import Capture, CaptureContent, CaptureTurns
from chatomon.engine import plan, wording
from chatomon.engine.cache import DecisionCache, Replacement
from chatomon.engine.plan import Chain
from chatomon.orbitals.base import Orbital
from chatomon.orbitals.groups import Step
from chatomon.schemas import ReplyText, Side, TurnReport
from chatomon.schemas.frozen import FrozenDict
from chatomon.scope import Keeper


class Setup:
    """The keywords are those of `Atom`.

    A tenant has a setup of its own, which shares the caches and fingerprints of its `base`.
    """

    def __init__(
        self,
        *,
        atom_name: str,
        input_orbitals: Sequence[Step] = (),
        output_orbitals: Sequence[Step] = (),
        tool_call_orbitals: Sequence[Step] = (),
        tool_result_orbitals: Sequence[Step] = (),
        refusal: ReplyText = wording.REFUSAL,
        error_reply: ReplyText = wording.ERROR_REPLY,
        placeholder: str = wording.PLACEHOLDER,
        max_retries: int = 2,
        on_turn: Callable[[TurnReport], object] | None = None,
        capture_content: CaptureContent = "none",
        capture_turns: CaptureTurns = "all",
        capture_key: str | bytes | None = None,
        redactor: Callable[[str], str] | None = None,
        report_metadata: Iterable[str] = (),
        check_history: bool = True,
        typed_refusal: Callable[[str], Any] | None = None,
        default_tenant: str | None = None,
        base: "Setup | None" = None,
    ) -> None:
        steps: dict[Side, Sequence[Step]] = {
            "input": input_orbitals,
            "output": output_orbitals,
            "tool_call": tool_call_orbitals,
            "tool_result": tool_result_orbitals,
        }
        stages = {side: plan.flatten(side, steps[side]) for side in steps}
        self.orbitals = plan.validate(stages)
        self.chains = {side: Chain(side, stages[side]) for side in stages}
        self.fingerprints: FrozenDict[str] = FrozenDict(
            {name: _fingerprint(orbital, base) for name, orbital in self.orbitals.items()}
        )
        self.atom_name = _validation.text("The atom's name", atom_name)
        self.refusal = _validation.reply("refusal", refusal)
        self.error_reply = _validation.reply("error_reply", error_reply)
        self.placeholder = _validation.text("placeholder", placeholder)
        self.max_retries = _validation.integer("max_retries", max_retries, least=0)
        _validation.function("on_turn", on_turn)
        self.on_turn = on_turn
        self.capture = Capture(capture_content, capture_key, redactor, capture_turns)
        self.report_metadata = _validation.texts("report_metadata", report_metadata)
        self.check_history = _validation.choice("check_history", check_history, (True, False))
        _validation.function("typed_refusal", typed_refusal)
        self.typed_refusal = typed_refusal
        self.default_tenant = None if default_tenant is None else _validation.tenant(default_tenant)
        self.tenants: dict[str, Setup] = {}
        """Each listed tenant's setup. If there is any, every turn must name a tenant."""
        self.decisions: DecisionCache[Replacement] = base.decisions if base else DecisionCache()
        if base:  # The keys hold the tenant, and one bound on memory serves all tenants.
            for side, chain in self.chains.items():
                chain.verdicts = base.chains[side].verdicts

        names = {check.orbital.name for c in self.chains.values() for check in c.enforced}
        enforced = [orbital for name, orbital in self.orbitals.items() if name in names]
        keepers = (getattr(orbital, "keeper", None) for orbital in enforced)
        self.keepers: list[Keeper] = [keeper for keeper in keepers if keeper]
        self.named_tools = {tool: o.name for o in enforced for tool in o.named_tools()}
        self.watched_sides = {side for side in stages if stages[side]}
        if self.watched_sides - {"input"} or self.keepers:  # Any of those has ctx.tool_results.
            self.watched_sides.add("tool_result")
        self.checks_old_texts = check_history and bool(
            self.checks_old("input") or self.checks_old("tool_result") or self.keepers
        )

    def checks_old(self, side: Side) -> bool:
        """Whether this side's texts are checked in history that a caller passes in."""
        return self.check_history and bool(self.chains[side].enforced)


def _fingerprint(orbital: Orbital, base: Setup | None) -> str:
    if base and base.orbitals.get(orbital.name) is orbital:
        return base.fingerprints[orbital.name]
    return orbital.fingerprint()
