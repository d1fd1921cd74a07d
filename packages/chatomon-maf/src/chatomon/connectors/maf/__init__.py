"""Guarded agents of Microsoft Agent Framework, and of Foundry.

The framework runs agent middleware, then context providers, then a loop of chat and function
middleware. `run` is the outermost of these and `model` and `tools` are the innermost, so all of
the user's own lie between them and see only what has been checked.
"""

from chatomon.connectors.maf.connector import MAFConnector, MAFFoundryConnector

__all__ = ["MAFConnector", "MAFFoundryConnector"]
