"""Each product behind one interface, so that every case is written once.

A subject's module is imported only in its own environment, and defines a `Subject`.
"""

from typing import NamedTuple

from benchmarks.environments import WORKSPACE


class Entry(NamedTuple):
    title: str
    environment: str


SUBJECTS = {
    "engine": Entry("chatomon: Engine", WORKSPACE),
    "function": Entry("chatomon: FunctionConnector", WORKSPACE),
    "pydantic_ai": Entry("chatomon: PydanticAI", WORKSPACE),
    "langchain": Entry("chatomon: LangChain", WORKSPACE),
    "maf": Entry("chatomon: Agent Framework", WORKSPACE),
    "adk": Entry("chatomon: ADK", WORKSPACE),
    "openai_client": Entry("chatomon: OpenAI client", WORKSPACE),
    "openai_agents": Entry("openai-agents", "openai-agents"),
    "run_guardrails": Entry("openai-guardrails: run_guardrails", "openai-guardrails"),
    "guardrails_client": Entry("openai-guardrails: client", "openai-guardrails"),
    "guardrails_agent": Entry("openai-guardrails: GuardrailAgent", "openai-guardrails"),
    "harness": Entry("pydantic-ai-harness", "pydantic-ai-harness"),
    "shields": Entry("pydantic-ai-shields", "pydantic-ai-shields"),
    "pii_middleware": Entry("LangChain's PIIMiddleware", "langchain"),
    "guardrails_ai": Entry("guardrails-ai", "guardrails-ai"),
    "nemo": Entry("NeMo Guardrails", "nemoguardrails"),
    "iorails": Entry("NeMo Guardrails: IORails", "nemoguardrails"),
}
FRAMEWORKS = ("pydantic_ai", "langchain", "maf", "adk")
CONNECTORS = ("function", *FRAMEWORKS, "openai_client")
