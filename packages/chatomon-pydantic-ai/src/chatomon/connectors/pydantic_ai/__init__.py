"""Builds atoms into PydanticAI agents."""

from chatomon.connectors.pydantic_ai.connector import PydanticAIConnector

__all__ = ["PydanticAIConnector"]
