"""Builds atoms into LangChain agents and chat models.

LangGraph saves and streams its input before any middleware runs, and a model's tokens reach
callbacks before any middleware sees them. So the gates stand further out, and further in:

- `graph` is the compiled graph, with `entry` and `resume` in front of every way into it.
- `model` is the chat model that the graph sees. It calls the real one, `bare`, unobserved.
- `tools` and `middleware` go before and after the user's own middleware.
- `marks` notes on stored messages what a later run must know.
- `standalone` is the entry and model gates in one chat model, for use without an agent.
"""

from chatomon.connectors.langchain.connector import LangChainConnector

__all__ = ["LangChainConnector"]
