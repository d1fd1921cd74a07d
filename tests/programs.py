"""Programs that some tests need, and that a machine with only Python lacks."""

import os
import shutil

import pytest


def program(name):
    """Its path. Without it the test is skipped, except under .ci/run, which installs it."""
    if path := shutil.which(name):
        return path
    give_up = pytest.fail if os.environ.get("CHATOMON_REQUIRE_TOOLS") else pytest.skip
    return give_up(f"{name} is not on the PATH.")
