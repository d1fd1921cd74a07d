from pathlib import Path
from textwrap import dedent

import pytest

from chatomon import Atom
from chatomon.connectors.function import FunctionConnector

ECHO = FunctionConnector(lambda prompt: prompt[-1].content)


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Makes an atom from a file's bytes, or from its text after the first line, `version: 1`."""
    monkeypatch.chdir(tmp_path)

    def load(content, **keywords):
        if isinstance(content, str):
            content = ("version: 1\n" + dedent(content).lstrip("\n")).encode()
        Path("policy.yaml").write_bytes(content)
        return Atom.from_policy("policy.yaml", **{"connector": ECHO, **keywords})

    return load
