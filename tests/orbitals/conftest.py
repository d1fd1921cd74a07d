import threading

import pytest


@pytest.fixture
def passes(monkeypatch):
    """The thread on which each sentence has passed the encoder."""
    from chatomon.orbitals.local.encoder import Encoder

    threads, states = [], Encoder.states

    def counted(encoder, sentences):
        threads.extend([threading.current_thread()] * len(sentences))
        return states(encoder, sentences)

    monkeypatch.setattr(Encoder, "states", counted)
    return threads
