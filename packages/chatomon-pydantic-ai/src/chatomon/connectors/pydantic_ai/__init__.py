"""chatomon guardrails for PydanticAI agents."""
