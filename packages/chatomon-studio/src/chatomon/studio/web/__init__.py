"""The web studio: see a turn, tune the chain, save it as a test."""

from chatomon.studio.web.server import serve

__all__ = ["serve"]
