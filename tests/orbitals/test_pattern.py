import asyncio

import pytest
from hypothesis import given, settings

from chatomon import Atom, ChatomonConfigError
from chatomon.connectors.function import FunctionConnector
from chatomon.orbitals import PatternOrbital
from tests.orbitals.driving import (
    assert_streams_as_a_whole,
    chunkings,
    masked,
    streamed,
    verdict_on,
)

PLAIN = [
    r"\bT-\d+\b",
    r"ab(?: ab)?",
    r"a.*?b",
    r"(?s)a.+b",
    r"(?i)A \b",
    r"a|ab|b 1",
    r"[^ ]{2,3}\B",
]
PLAIN += [r"a*", r"(a|b )+?1", r"a\s*b"]
CONTEXTUAL = [r"^a", r"b$", r"a(?! b)", r"(?<=a b )1", r"(a|b) \1", r"a++b", r"(?x) a \  b # note"]


async def test_it_blocks_by_default_and_can_mask():
    assert (await verdict_on(PatternOrbital(r"T-\d+"), "See T-12")).reason == "pattern_found"
    assert (await verdict_on(PatternOrbital(r"T-\d+"), "See t-12")).action == "allow"
    pattern = PatternOrbital(r"T-\d+", ignore_case=True, action="mask")
    assert await masked(pattern, "See t-12, T-3.") == "See [PATTERN], [PATTERN]."


async def test_a_runaway_pattern_is_an_error_and_the_loop_goes_on():
    pattern = PatternOrbital(r"(a|aa)+\1$", timeout=0.3)
    atom = Atom(name="bot", connector=FunctionConnector(lambda _: "Hi"), input_orbitals=[pattern])
    turn, ticks = asyncio.create_task(atom.build().run("a" * 80 + "!")), 0
    while not turn.done():
        await asyncio.sleep(0)
        ticks += 1
    assert turn.result().report.input[0].error_type == "TimeoutError"
    assert ticks > 20


def test_a_runaway_pattern_ends_a_sync_stream_too():
    pattern = PatternOrbital(r"(a|aa)+[bc]", action="mask", timeout=0.1)
    assert "went wrong" in "".join(streamed(pattern, ["a" * 80, "!"]))


def test_a_stream_holds_only_what_could_become_a_match():
    pattern = PatternOrbital(r"\bcode \d+\b", action="mask")
    pieces = streamed(pattern, ["Use ", "code ", "12", "3 ", "now."])
    assert pieces == ["Use ", "[PATTERN] ", "now."]


@pytest.mark.parametrize("pattern", PLAIN + CONTEXTUAL)
@settings(max_examples=25)
@given(chunks=chunkings([*"aab  1\n", "T-", "ab", "a b "]))
def test_any_chunking_gives_the_unstreamed_reply(pattern, chunks):
    orbital = PatternOrbital(pattern, action="mask")
    assert orbital.streams == (pattern in PLAIN)
    assert_streams_as_a_whole(orbital, chunks)


@pytest.mark.parametrize("pattern", ["", "(", "a{2,1}", None])
def test_a_wrong_pattern_is_refused(pattern):
    with pytest.raises(ChatomonConfigError):
        PatternOrbital(pattern)
