"""Guards as orbitals."""

from typing import Any

from pydantic import BaseModel

from benchmarks.subjects.base import INSTRUCTIONS, POLICY, Check, Guards
from chatomon import Atom, Orbital, OrbitalContext, Parallel, Verdict, orbital
from chatomon.orbitals import JudgeOrbital, PIIOrbital

JUDGEMENTS = '{"verdict": "allow"}', '{"verdict": "block"}'


class Typed(BaseModel):
    text: str


def as_orbital(check: Check, *, sync: bool) -> Orbital:
    async def awaited(ctx: OrbitalContext) -> Verdict:
        return Verdict.allow() if await check.passes(ctx.message) else Verdict.block()

    def plain(ctx: OrbitalContext) -> Verdict:
        return Verdict.allow() if check.passes_sync(ctx.message) else Verdict.block()

    return orbital(name=check.name)(plain if sync else awaited)


def chains(guards: Guards) -> dict[str, Any]:
    sides: dict[str, list[Any]] = {
        side: [as_orbital(check, sync=guards.sync) for check in getattr(guards, side)]
        for side in ("input", "output", "tool_call", "tool_result")
    }
    if guards.parallel:
        sides["input"] = [Parallel(*sides["input"])]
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
