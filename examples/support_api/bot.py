"""One guarded LangGraph agent that serves every tenant."""

from typing import Any

from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.tools import ToolRuntime
from langchain_core.language_models import BaseChatModel
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph.state import CompiledStateGraph
from pydantic import BaseModel, Field

from chatomon import Atom, BySentence, OrbitalContext
from chatomon.connectors.langchain import LangChainConnector
from chatomon.orbitals import (
    InvisibleTextOrbital,
    JudgeOrbital,
    LinksOrbital,
    MessageLengthOrbital,
    PIIOrbital,
    ToolPolicyOrbital,
)
from chatomon.orbitals.judge import scope
from chatomon.vault import Vault
from examples.support_api import shop
from examples.support_api.shop import Tenant, User

Bot = CompiledStateGraph[Any, Any, Any, Any]

INSTRUCTIONS = """\
You support a shop's customers, in their language. Look up its rules with search_help.
Copy placeholders such as [EMAIL_kqzvtbnmrx] exactly, in replies and in tool calls."""


class SmallRefund(BaseModel):
    amount: float = Field(gt=0, le=200)


def tenant(ctx: OrbitalContext) -> Tenant:
    return shop.TENANTS[ctx.metadata["tenant"]]


def support_bot(model: BaseChatModel, checkpointer: BaseCheckpointSaver[Any], vault: Vault) -> Bot:
    def search_help(query: str, runtime: ToolRuntime[User]) -> str:
        """Search the shop's help articles by keyword."""
        return "\n".join(shop.search(runtime.context.tenant, query)) or "Nothing found."

    @vault.reveal(only=["email"])
    def refund(order: str, amount: float, email: str, runtime: ToolRuntime[User]) -> str:
        """Refund an order, and email the receipt."""
        key = f"{runtime.config['configurable']['thread_id']}/{runtime.tool_call_id}"
        shop.refund(key, runtime.context, order, amount, email)
        return f"Refunded. The receipt went to {email}."

    invisible, pii = InvisibleTextOrbital(), PIIOrbital(vault=vault)
    return Atom(
        name="support",
        instructions=INSTRUCTIONS,
        connector=LangChainConnector(
            model,
            tools=[search_help, refund],
            middleware=[
                HumanInTheLoopMiddleware({"refund": {"allowed_decisions": ["approve", "reject"]}})
            ],
            checkpointer=checkpointer,
            context_schema=User,
            turn_metadata=lambda user: {"tenant": user.tenant},
        ),
        input_orbitals=[
            MessageLengthOrbital(max_chars=4000, reply=lambda ctx: tenant(ctx).refusal),
            invisible,
            pii,  # Before the judge, which then reads placeholders.
            JudgeOrbital(scope("a shop's orders, returns and refunds")),
        ],
        # Without BySentence, each reply would be held until its tool calls were known.
        tool_call_orbitals=[
            BySentence(ToolPolicyOrbital(arguments={"refund": SmallRefund}, max_calls=5))
        ],
        tool_result_orbitals=[invisible, pii],
        output_orbitals=[LinksOrbital(allow=lambda ctx: tenant(ctx).domains)],
        refusal=lambda ctx: tenant(ctx).refusal,
        error_reply=lambda ctx: tenant(ctx).outage,
    ).build()
