"""Keeps a conversation on topic with a small embedding model."""

from chatomon.errors import ChatomonConfigError

try:
    from chatomon.orbitals.topic.orbital import TopicOrbital
except ModuleNotFoundError as error:
    raise ChatomonConfigError(
        f"TopicOrbital needs {error.name}. Install the extra: chatomon-core[topic]."
    ) from error

__all__ = ["TopicOrbital"]
