"""A small agent over any function from messages to text, for use without a framework."""

from chatomon.connectors.function.agent import FunctionAgent, Result, Session
from chatomon.connectors.function.connector import FunctionConnector
from chatomon.connectors.function.model import Prompt

__all__ = ["FunctionAgent", "FunctionConnector", "Prompt", "Result", "Session"]
