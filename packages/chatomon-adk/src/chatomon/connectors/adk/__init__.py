"""chatomon guardrails for Google ADK apps."""
