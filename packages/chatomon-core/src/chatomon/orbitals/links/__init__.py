"""Lets only links to listed domains through."""

from chatomon.orbitals.links.orbital import LinksOrbital

__all__ = ["LinksOrbital"]
