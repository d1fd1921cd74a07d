"""The suite, as a pytest class."""

import asyncio
from collections.abc import Callable, Iterator
from typing import ClassVar

import pytest

from chatomon.conformance.environment import Environment, UnguardedEnvironment
from chatomon.conformance.evidence import Leak
from chatomon.conformance.harness import Harness, Mode
from chatomon.conformance.plugin import CONTROL_MARK, MARK
from chatomon.conformance.scenario import Scenario, problems_with
from chatomon.conformance.scenarios import SCENARIOS
from chatomon.conformance.server import ModelServer

RunScenario = Callable[[type[Environment], Scenario, Mode], None]

_DEADLINE = 60


class ConformanceSuite:
    """Runs every scenario in every mode. Subclass it as `Test...`, and set `harness`."""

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
            modes = filter(scenario.only_in, harness.modes)
            if metafunc.function is ConformanceSuite.test_scenario:
                for mode in modes:
                    reason = scenario.reason_to_skip(harness, mode)
                    entry = (position, topic, name, harness.name, mode.name, reason)
                    mark, label = getattr(pytest.mark, MARK)(*entry), f"{topic}-{name}-{mode.name}"
                    cases.append(pytest.param(scenario, mode, marks=mark, id=label))
            elif scenario.leak:
                usable = [mode for mode in modes if not scenario.reason_to_skip(harness, mode)]
                mark, label = getattr(pytest.mark, CONTROL_MARK), f"{topic}-{name}"
                cases += [pytest.param(scenario, m, marks=mark, id=label) for m in usable[:1]]
        if "scenario" in metafunc.fixturenames:
            metafunc.parametrize(("scenario", "mode"), cases)

    @pytest.fixture(scope="class")
    @classmethod
    def run(cls) -> Iterator[RunScenario]:
        """One loop, server and harness serve all scenarios, so that clients can be shared."""

        async def make(url: str) -> Harness:
            return await cls.harness(url).__aenter__()

        def run(env: type[Environment], scenario: Scenario, mode: Mode) -> None:
            runner.run(asyncio.wait_for(scenario.run(env(server, harness, mode)), _DEADLINE))

        # With a factory, the runner leaves the thread's current loop to other plugins.
        with ModelServer() as server, asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            harness = runner.run(make(server.url))
            yield run
            runner.run(harness.__aexit__())

    def test_what_is_left_out_has_a_reason(self) -> None:
        if problems := problems_with(self.harness):
            pytest.fail("\n".join(problems))

    def test_scenario(self, run: RunScenario, scenario: Scenario, mode: Mode) -> None:
        if reason := scenario.reason_to_skip(self.harness, mode):
            pytest.skip(reason)
        run(Environment, scenario, mode)

    def test_an_unguarded_agent_leaks(
        self, run: RunScenario, scenario: Scenario, mode: Mode
    ) -> None:
        """The control: without a guard, the scenario must find the leak that it looks for."""
        with pytest.raises(Exception if scenario.unguarded_may_raise else Leak) as raised:
            run(UnguardedEnvironment, scenario, mode)
        assert raised.errisinstance(Leak) or not raised.errisinstance(AssertionError)
