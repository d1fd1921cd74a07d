from chatomon.conformance.suite import ConformanceSuite
from tests.harnesses.langchain import LangChainHarness, LangChainResponsesHarness


class TestLangChain(ConformanceSuite):
    harness = LangChainHarness


class TestLangChainResponses(ConformanceSuite):
    harness = LangChainResponsesHarness
