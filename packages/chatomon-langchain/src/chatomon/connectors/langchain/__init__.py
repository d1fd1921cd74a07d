"""chatomon guardrails for LangChain agents, graphs and chat models."""
