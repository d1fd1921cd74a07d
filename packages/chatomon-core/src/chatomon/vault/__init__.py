"""Reversible masking: a vault keeps the values for which `PIIOrbital` puts placeholders."""

from chatomon.vault.base import ToolFailed, Vault, VaultError
from chatomon.vault.memory import MemoryVault
from chatomon.vault.redis import RedisVault

__all__ = ["MemoryVault", "RedisVault", "ToolFailed", "Vault", "VaultError"]
