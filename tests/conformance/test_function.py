from chatomon.conformance.suite import ConformanceSuite
from tests.harnesses.function import FunctionHarness


class TestFunction(ConformanceSuite):
    harness = FunctionHarness
