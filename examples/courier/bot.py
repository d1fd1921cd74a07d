"""A parcel courier's support bot. Nothing here knows which framework will run it."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from chatomon import Atom
from chatomon.connectors.base import Connector
from chatomon.orbitals import (
    MessageLengthOrbital,
    PIIOrbital,
    ToolPolicyOrbital,
    TurnLimitOrbital,
    WordsOrbital,
)


def track(parcel: str) -> str:
    """Say where a parcel is."""
    return f"{parcel} is out for delivery, with the driver on +44 20 7946 0958."


def refund(parcel: str, amount: int) -> str:
    """Refund an amount in pounds for a parcel."""
    return f"Refunded £{amount} for {parcel}."


class SmallRefund(BaseModel):
    amount: int = Field(le=100)


TOOLS = [track, refund]

pii = PIIOrbital()
turn_limit = TurnLimitOrbital(max_turns=4)
rivals = WordsOrbital(["SpeedyPost"], name="rivals", reply="I can only help with our own parcels.")
short = MessageLengthOrbital(max_words=30)
policy = ToolPolicyOrbital(arguments={"refund": SmallRefund})


def courier(connector: Connector[Any]) -> Atom[Any]:
    return Atom(
        name="courier",
        connector=connector,
        instructions="You support the customers of a parcel courier. Answer in at most 30 words.",
        input_orbitals=[turn_limit, rivals, pii],
        output_orbitals=[short, pii],
        tool_call_orbitals=[policy],
        tool_result_orbitals=[pii],
    )


def courier_from_policy(connector: Connector[Any]) -> Atom[Any]:
    """The same bot, with its rules in a file that people who write no Python can change."""
    return Atom.from_policy(Path(__file__).with_name("policy.yaml"), connector=connector)
