"""A shop's assistant, whose tools all come from an MCP server."""

from typing import Any

from chatomon import Atom
from chatomon.connectors.base import Connector
from chatomon.orbitals import InjectionOrbital, PIIOrbital, ProvenanceOrbital, ToolPolicyOrbital
from chatomon.vault import MemoryVault

pii = PIIOrbital(vault=MemoryVault(), reveal={"send_receipt": ["to"]})
policy = ToolPolicyOrbital(
    allow=["read_ticket", "refund", "send_receipt"],
    arguments={"refund": lambda arguments: arguments["amount"] <= 100},
)
provenance = ProvenanceOrbital(arguments={"send_receipt": ["to"]})
injection = InjectionOrbital()


def assistant(connector: Connector[Any]) -> Atom[Any]:
    return Atom(
        name="shop",
        connector=connector,
        instructions="Help with orders. Pass placeholders to tools exactly as they stand.",
        input_orbitals=[pii],
        tool_call_orbitals=[policy, provenance],
        tool_result_orbitals=[injection, pii],
    )
