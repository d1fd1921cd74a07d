from chatomon.conformance.suite import ConformanceSuite
from tests.harnesses import openai_client


class TestAsyncOpenAI(ConformanceSuite):
    harness = openai_client.AsyncClientHarness


class TestOpenAI(ConformanceSuite):
    harness = openai_client.SyncClientHarness
