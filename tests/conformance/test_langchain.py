from chatomon.conformance.suite import ConformanceSuite
from tests.harnesses import langchain, langchain_graph


class TestLangChain(ConformanceSuite):
    harness = langchain.LangChainHarness


class TestLangChainGraph(ConformanceSuite):
    harness = langchain_graph.LangChainGraphHarness


class TestLangChainResponses(ConformanceSuite):
    harness = langchain.LangChainResponsesHarness


class TestLangChainAnthropic(ConformanceSuite):
    harness = langchain.LangChainAnthropicHarness


class TestLangChainBedrock(ConformanceSuite):
    harness = langchain.LangChainBedrockHarness


class TestLangChainGemini(ConformanceSuite):
    harness = langchain.LangChainGeminiHarness
