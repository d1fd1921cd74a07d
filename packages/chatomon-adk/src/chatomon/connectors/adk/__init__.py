"""Atoms as Google ADK apps."""

from chatomon.connectors.adk.connector import ADKConnector

__all__ = ["ADKConnector"]
