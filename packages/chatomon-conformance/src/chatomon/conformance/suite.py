"""The suite, as a pytest class."""

import asyncio
from collections.abc import Callable, Iterator
from typing import ClassVar

import pytest

from chatomon.conformance.bench import Bench, Leak, UnguardedBench
from chatomon.conformance.harness import Harness, Mode
from chatomon.conformance.plugin import MARK
from chatomon.conformance.scenario import Scenario, unexplained
from chatomon.conformance.scenarios import SCENARIOS
from chatomon.conformance.server import ModelServer

Play = Callable[[type[Bench], Scenario, Mode], None]

_DEADLINE = 60


class ConformanceSuite:
    """Runs every scenario in every mode. A subclass, named as pytest asks, sets `harness`."""

    harness: ClassVar[type[Harness]]

    def __init_subclass__(cls) -> None:
        for name in vars(ConformanceSuite).keys() & vars(cls).keys():
            if not name.startswith("_"):
                raise TypeError(
                    f"{cls.__name__} replaces {name}. To leave scenarios out, put the feature that "
                    "the framework lacks in the harness's `lacks`, with the reason."
                )

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        harness, cases = self.harness, []
        for position, scenario in enumerate(SCENARIOS):
            topic, name = scenario.topic, scenario.name
            modes = filter(scenario.suits, harness.modes)
            if metafunc.function is ConformanceSuite.test_scenario:
                for mode in modes:
                    excuse = scenario.excuse(harness, mode)
                    played = (position, topic, name, harness.name, mode.name, excuse)
                    mark, label = getattr(pytest.mark, MARK)(*played), f"{topic}-{name}-{mode.name}"
                    cases.append(pytest.param(scenario, mode, marks=mark, id=label))
            elif scenario.leak:
                playable = [mode for mode in modes if not scenario.excuse(harness, mode)]
                cases += [pytest.param(scenario, m, id=f"{topic}-{name}") for m in playable[:1]]
        if "scenario" in metafunc.fixturenames:
            metafunc.parametrize(("scenario", "mode"), cases)

    @pytest.fixture(scope="class")
    @classmethod
    def play(cls) -> Iterator[Play]:
        """One loop, server and harness serve all scenarios, so that clients can be shared."""

        async def make(url: str) -> Harness:
            return await cls.harness(url).__aenter__()

        def play(bench: type[Bench], scenario: Scenario, mode: Mode) -> None:
            runner.run(asyncio.wait_for(scenario.play(bench(server, harness, mode)), _DEADLINE))

        # With a factory, the runner leaves the thread's current loop to other plugins.
        with ModelServer() as server, asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            harness = runner.run(make(server.url))
            yield play
            runner.run(harness.aclose())

    def test_what_is_left_out_has_a_reason(self) -> None:
        if problems := unexplained(self.harness):
            pytest.fail("\n".join(problems))

    def test_scenario(self, play: Play, scenario: Scenario, mode: Mode) -> None:
        if excuse := scenario.excuse(self.harness, mode):
            pytest.skip(excuse)
        play(Bench, scenario, mode)

    def test_an_unguarded_agent_leaks(self, play: Play, scenario: Scenario, mode: Mode) -> None:
        """Through this harness, the scenario does see the leak that it is there to catch."""
        with pytest.raises(Leak):
            play(UnguardedBench, scenario, mode)
