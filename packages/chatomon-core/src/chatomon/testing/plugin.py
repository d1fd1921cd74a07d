"""The pytest plugin: tests marked `calls_model` are skipped unless `--call-models` is given."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--call-models", action="store_true", help="also run the tests that are marked calls_model"
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "calls_model: reaches a real model or service; runs only with --call-models"
    )


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if not config.getoption("--call-models"):
        for item in items:
            if item.get_closest_marker("calls_model"):
                item.add_marker(pytest.mark.skip(reason="calls a model; pass --call-models"))
