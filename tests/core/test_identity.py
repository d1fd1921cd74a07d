"""Names and fingerprints."""

import os
import subprocess
import sys

import pytest

from chatomon import Verdict, orbital
from chatomon.orbitals import MessageLengthOrbital
from tests.core.helpers import WordMask

PROGRAM = """
from chatomon import Verdict, orbital
from chatomon.orbitals import MessageLengthOrbital

@orbital
def colours(ctx):
    return Verdict.block() if ctx.message in {"red", "green", "blue", "pink"} else Verdict.allow()

limit = MessageLengthOrbital(max_words=3, reply=lambda ctx: "Too long.")
print(colours.fingerprint(), limit.fingerprint())
"""


@pytest.mark.parametrize(
    ("cls", "name"),
    [
        ("PIIOrbital", "pii"),
        ("MessageLengthOrbital", "message_length"),
        ("HTTPCheck", "http_check"),
    ],
)
def test_the_default_name_comes_from_the_class(cls, name):
    assert type(cls, (WordMask,), {})().name == name


def fingerprints(program, seed):
    env = {**os.environ, "PYTHONHASHSEED": seed}
    return subprocess.check_output([sys.executable, "-c", program], env=env, text=True).split()


def test_a_fingerprint_is_the_same_in_every_process_and_follows_the_code():
    function, limit = fingerprints(PROGRAM, "1")
    assert fingerprints("\n\n# moved down\n" + PROGRAM, "2") == [function, limit]
    changed = fingerprints(PROGRAM.replace("pink", "grey").replace("Too long", "Shorter"), "1")
    assert changed[0] != function
    assert changed[1] != limit


def test_a_fingerprint_follows_settings_and_closed_over_values():
    def at_most(limit):
        return orbital(lambda ctx: Verdict.allow(reason=str(limit)), name="n")

    assert at_most(1).fingerprint() == at_most(1).fingerprint() != at_most(2).fingerprint()
    assert (
        MessageLengthOrbital(max_words=1).fingerprint()
        != MessageLengthOrbital(max_words=2).fingerprint()
    )
