"""chatomon guardrails for Microsoft Agent Framework and Foundry agents."""
