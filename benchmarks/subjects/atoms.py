"""Guards as orbitals."""

from typing import Any

from benchmarks.subjects.base import INSTRUCTIONS, POLICY, Check, Guards
from chatomon import Atom, Orbital, OrbitalContext, Verdict, orbital
from chatomon.orbitals import JudgeOrbital, PIIOrbital

JUDGEMENTS = '{"verdict": "allow"}', '{"verdict": "block"}'


def as_orbital(check: Check) -> Orbital:
    async def decide(ctx: OrbitalContext) -> Verdict:
        return Verdict.allow() if await check.passes(ctx.message) else Verdict.block()

    return orbital(decide, name=check.name)


def chains(guards: Guards) -> dict[str, Any]:
    sides: dict[str, list[Any]] = {
        side: [as_orbital(check) for check in getattr(guards, side)] for side in ("input", "output")
    }
    if guards.judge:
        sides["input"].append(JudgeOrbital(POLICY))
    pii = PIIOrbital()
    for side in guards.mask:
        sides[side].append(pii)
    return {f"{side}_orbitals": steps for side, steps in sides.items()}


def build(guards: Guards, connector: Any, **settings: Any) -> Any:
    return Atom(
        name="bot", instructions=INSTRUCTIONS, connector=connector, **chains(guards), **settings
    ).build()
