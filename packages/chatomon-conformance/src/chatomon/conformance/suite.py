"""The suite, as a pytest class."""

import asyncio
from collections.abc import Callable, Iterator
from typing import ClassVar

import pytest

from chatomon.conformance.bench import Bench
from chatomon.conformance.harness import Harness, Mode
from chatomon.conformance.scenario import Scenario, unexplained
from chatomon.conformance.scenarios import SCENARIOS
from chatomon.conformance.server import ModelServer

Play = Callable[[Scenario, Mode], None]

_DEADLINE = 60


class ConformanceSuite:
    """Runs every scenario in every mode. Bind it in a test module:

    class TestMine(ConformanceSuite):
        harness = MyHarness
    """

    harness: ClassVar[type[Harness]]

    def __init_subclass__(cls) -> None:
        if replaced := [
            name for name in vars(ConformanceSuite) if name[0] != "_" and name in vars(cls)
        ]:
            raise TypeError(
                f"{cls.__name__} replaces {replaced[0]}. To leave scenarios out, put the feature "
                "that the framework lacks in the harness's `lacks`, with the reason."
            )

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if "scenario" in metafunc.fixturenames:
            pairs = [(s, mode) for s in SCENARIOS for mode in self.harness.modes if s.suits(mode)]
            ids = [f"{s.topic}-{s.name}-{mode.name}" for s, mode in pairs]
            metafunc.parametrize(("scenario", "mode"), pairs, ids=ids)

    @pytest.fixture(scope="class")
    @classmethod
    def rig(cls) -> Iterator[tuple[asyncio.Runner, ModelServer, Harness]]:
        """One loop, server and harness for all scenarios, so that clients can be shared."""

        async def make(url: str) -> Harness:
            return await cls.harness(url).__aenter__()

        # With a factory, the runner leaves the thread's current loop to other plugins.
        with ModelServer() as server, asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            harness = runner.run(make(server.url))
            yield runner, server, harness
            runner.run(harness.aclose())

    def test_what_is_left_out_has_a_reason(self) -> None:
        if problems := unexplained(self.harness):
            pytest.fail("\n".join(problems))

    def test_scenario(
        self, rig: tuple[asyncio.Runner, ModelServer, Harness], scenario: Scenario, mode: Mode
    ) -> None:
        if excuse := scenario.excuse(self.harness, mode):
            pytest.skip(excuse)
        runner, server, harness = rig
        runner.run(asyncio.wait_for(scenario.play(Bench(server, harness, mode)), _DEADLINE))
