from chatomon.conformance.suite import ConformanceSuite
from tests.harnesses.pydantic_ai import (
    PydanticAIHarness,
    PydanticAIResponsesHarness,
    PydanticAIWebHarness,
)


class TestPydanticAI(ConformanceSuite):
    harness = PydanticAIHarness


class TestPydanticAIResponses(ConformanceSuite):
    harness = PydanticAIResponsesHarness


class TestPydanticAIWeb(ConformanceSuite):
    harness = PydanticAIWebHarness
