from chatomon.conformance.suite import ConformanceSuite
from tests.harnesses.adk import GeminiHarness, OpenAIHarness, ResponsesHarness


class TestGemini(ConformanceSuite):
    harness = GeminiHarness


class TestOpenAI(ConformanceSuite):
    harness = OpenAIHarness


class TestResponses(ConformanceSuite):
    harness = ResponsesHarness
