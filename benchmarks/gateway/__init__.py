"""The gateway beside LiteLLM's proxy, and under many streams at once."""
