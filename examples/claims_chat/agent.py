"""An ordinary typed PydanticAI agent, and then its guard."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ValidationError
from pydantic_ai import Agent, RunContext

from chatomon import Atom, OrbitalContext, Verdict, orbital
from chatomon.connectors.pydantic_ai import PydanticAIConnector
from chatomon.orbitals import PIIOrbital, SecretsOrbital, WordsOrbital


@dataclass(frozen=True)
class Policy:
    number: str
    language: Literal["English", "German"]
    cover: int
    claims: tuple[str, ...] = ()


class Assessment(BaseModel):
    status: Literal["need_details", "ready_to_file", "refused"]
    reply: str
    estimate: int | None = None


REFUSALS = {
    "English": "Sorry, I can't help with that here.",
    "German": "Dabei kann ich hier leider nicht helfen.",
}

intake = Agent(deps_type=Policy, output_type=Assessment)


@intake.instructions
def about_the_policy(ctx: RunContext[Policy]) -> str:
    policy = ctx.deps
    return (
        f"You take home insurance claims, in {policy.language}. "
        f"Policy {policy.number} covers up to {policy.cover} euros."
    )


@intake.tool
def earlier_claims(ctx: RunContext[Policy]) -> tuple[str, ...]:
    """List the claims already made on this policy."""
    return ctx.deps.claims


@orbital
async def within_cover(ctx: OrbitalContext) -> Verdict:
    if not ctx.is_json:  # Text that the model wrote beside a tool call.
        return Verdict.allow()
    try:  # Orbitals see the model's JSON before the framework has validated it.
        estimate = Assessment.model_validate_json(ctx.message).estimate
    except ValidationError:
        return Verdict.block(guidance="Keep to the result's schema.", reason="malformed")
    if estimate and estimate > (cover := ctx.metadata["cover"]):
        return Verdict.block(guidance=f"Estimate at most {cover} euros.", reason="over_cover")
    return Verdict.allow()


def claims_agent() -> Agent[Policy, Assessment]:
    pii = PIIOrbital()
    return Atom(
        name="claims",
        connector=PydanticAIConnector.from_agent(
            intake,
            turn_metadata=lambda policy: {"language": policy.language, "cover": policy.cover},
        ),
        input_orbitals=[SecretsOrbital(), pii, WordsOrbital(["backdate", "rückdatieren"])],
        tool_result_orbitals=[pii],
        output_orbitals=[within_cover, pii],
        refusal=lambda ctx: REFUSALS[ctx.metadata["language"]],
        typed_refusal=lambda reply: Assessment(status="refused", reply=reply),
    ).build()
