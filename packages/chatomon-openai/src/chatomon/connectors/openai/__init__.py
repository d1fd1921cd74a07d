"""Guards the Chat Completions protocol: in the OpenAI client, and in a gateway."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from chatomon.connectors.openai.connector import OpenAIConnector

__all__ = ["OpenAIConnector"]


def __getattr__(name: str) -> Any:
    """Import the connector on first use, since the gateway needs nothing of the openai library."""
    if name != "OpenAIConnector":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from chatomon.connectors.openai.connector import OpenAIConnector

    return OpenAIConnector
