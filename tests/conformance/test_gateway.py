from chatomon.conformance.suite import ConformanceSuite
from tests.harnesses.gateway import GatewayHarness


class TestGateway(ConformanceSuite):
    harness = GatewayHarness
