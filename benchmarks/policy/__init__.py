"""One realistic policy, in chatomon and built from its peers. `parts/policy.py` runs it."""

INTERFACES = {
    "PydanticAI": "pydantic_ai.PydanticAIHarness",
    "PydanticAI, sync": "pydantic_ai.PydanticAIHarness",
    "LangChain": "langchain.LangChainHarness",
    "LangChain, sync": "langchain.LangChainHarness",
    "Agent Framework": "maf.ChatCompletionsHarness",
    "ADK": "adk.GeminiHarness",
    "ADK, sync": "adk.GeminiHarness",
    "OpenAI client": "openai_client.AsyncClientHarness",
    "OpenAI client, sync": "openai_client.SyncClientHarness",
    "Gateway": "gateway.GatewayHarness",
}
"""Each with its class in `tests/harnesses`."""
PEERS = "The peers, in PydanticAI"
