import threading

import pytest


@pytest.fixture
def passes(monkeypatch):
    """The thread of each pass of the encoder."""
    from chatomon.orbitals.local.encoder import Encoder

    threads, states = [], Encoder.states

    def counted(encoder, tokens):
        threads.append(threading.current_thread())
        return states(encoder, tokens)

    monkeypatch.setattr(Encoder, "states", counted)
    return threads
