"""One realistic policy, in chatomon and built from its peers. `parts/policy.py` runs it."""

from typing import NamedTuple


class Interface(NamedTuple):
    title: str
    harness: str
    """The module in `tests/harnesses`, and the class."""
    has_sync: bool = True


SUBJECTS = {
    "pydantic_ai": Interface("PydanticAI", "pydantic_ai:PydanticAIHarness"),
    "langchain": Interface("LangChain", "langchain:LangChainHarness"),
    "maf": Interface("Agent Framework", "maf:ChatCompletionsHarness", has_sync=False),
    "adk": Interface("ADK", "adk:GeminiHarness"),
}
